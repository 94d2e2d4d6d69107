// Finds the inputs of a lazy graph whose memory its results may take.

#include "compiler/api/Graph.h"

#include <algorithm>

namespace solder::detail {

using trace::Op;

bool Graph::isFromCast(const Entry &part) const {
  auto passesOnItsLast = [](const Entry &entry) {
    // Every dtype holds padding of 0.
    const bool addsNumber =
        entry.attributes && entry.attributes->value != trace::Attributes().value;
    return trace::familyOf(entry.op) == trace::Family::view && !addsNumber &&
           (entry.args.size() == 1 || trace::isUpdate(entry.op));
  };
  const Entry *at = &part;
  while (passesOnItsLast(*at))
    at = &entries[at->args.back()];
  return at->op == Op::astype;
}

int Graph::inputUpdatedBy(int position) const {
  const Entry *at = &entries[position];
  const DType dtype = at->value->dtype;
  if (!trace::isUpdate(at->op))
    return -1;
  for (; trace::isUpdate(at->op); at = &entries[at->args[0]]) {
    // Memory would round a part that is still to be kept in f32. A scatter rounds it anyway.
    const bool isView = trace::familyOf(at->op) == trace::Family::view;
    if (isView && isNarrowFloat(dtype) && !isFromCast(entries[at->args[1]]))
      return -1;
  }
  const bool isRead = at->op == Op::input && at->input >= 0;
  return isRead && at->value->dtype == dtype && inputList[at->input].stored->dtype == dtype
             ? at->input
             : -1;
}

std::vector<StoredRef> Graph::deadBuffers() const {
  // The references to each input that will go with the graph: its own, and those of dying reads.
  std::vector<long> dying(inputList.size(), 1);
  bool isPointwise = rootPositions.size() == 1;
  for (const Entry &entry : entries) {
    isPointwise &= trace::familyOf(entry.op) < trace::Family::view;
    if (entry.holdsInput && !entry.isNeededLater)
      ++dying[entry.input];
  }
  // Taking one counts as a reference, so no other root can.
  auto take = [&](int input, const Value &result) -> StoredRef {
    const StoredRef &stored = inputList[input].stored;
    const bool isFree =
        stored && stored.use_count() == dying[input] && stored->owner.use_count() == 1 &&
        stored->isWhole && stored->dtype == result.dtype &&
        hasSizes(result.shape(), stored->shape()) &&
        stored->allocation->mayBeReusedIn(Access::state(currentStream(*stored->device)));
    return isFree ? stored : nullptr;
  };
  std::vector<StoredRef> buffers;
  for (int position : rootPositions) {
    const Value &result = *entries[position].value;
    const int updated = inputUpdatedBy(position);
    StoredRef &buffer = buffers.emplace_back(updated < 0 ? nullptr : take(updated, result));
    for (int input = 0; isPointwise && !buffer && input < std::ssize(inputList); ++input)
      buffer = take(input, result);
  }
  return buffers;
}

} // namespace solder::detail
