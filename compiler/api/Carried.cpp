// Finds the state of a lazy loop, as in
//
//   for (...) { state = step(state); print(sum(state)); }
//
// A value that is held but not evaluated gets a generation: one more than that of any value behind
// it that was held at an earlier evaluation. Ordinary temporaries stay in the first.

#include "compiler/api/Graph.h"

#include <algorithm>

namespace solder::detail {
namespace {

int64_t elementsOf(const Value &value) { return Formula::product(value.shape()).constantTerm(); }

} // namespace

/// Storing all of such a value could report a bad index that the program discards.
std::vector<bool> Graph::findMayHideFaults() const {
  // Whether some root gets elements of it that no `where` picks among, and whether it gets all.
  std::vector<bool> isSeen(entries.size()), isSeenWhole(entries.size());
  for (size_t at = entries.size(); at-- > 0;) {
    const Entry &user = entries[at];
    for (size_t i = 0; i < user.args.size(); ++i) {
      if (!(isSeen[at] || user.isRoot) || trace::isAlternative(user.op, i) ||
          elementsOf(*user.value) == 0)
        continue;
      isSeen[user.args[i]] = true;
      if (trace::isReduction(user.op) || trace::isOrdering(user.op) ||
          ((isSeenWhole[at] || user.isRoot) && trace::usesAll(user.op, i)))
        isSeenWhole[user.args[i]] = true;
    }
  }
  std::vector<bool> mayHaveFaults, mayHide;
  for (const Entry &entry : entries) {
    mayHaveFaults.push_back(
        trace::familyOf(entry.op) == trace::Family::gather ||
        (!trace::isOrdering(entry.op) &&
         std::ranges::any_of(entry.args, [&](int arg) { return bool(mayHaveFaults[arg]); })));
    mayHide.push_back(mayHaveFaults.back() && !isSeenWhole[mayHide.size()]);
  }
  return mayHide;
}

std::vector<ValueRef> Graph::keepCarried() {
  constexpr int kSureGeneration = 3;
  /// What was held earlier, at or behind a value: its highest generation and its most elements.
  struct Past {
    int generation = 0;
    int64_t elements = 0;
    bool isStored = false;
  };
  std::pmr::vector<Past> pasts(&memory);
  pasts.reserve(entries.size());
  int64_t largestRead = 0;
  for (const Input &input : inputList)
    largestRead = std::max(largestRead, input.stored ? input.stored->elements() : 0);

  std::vector<bool> mayHideFaults;
  std::vector<ValueRef> carried;
  for (Entry &entry : entries) {
    Value &value = *entry.value;
    const auto position = int(pasts.size());
    Past behind;
    for (int arg : entry.args)
      behind = {std::max(behind.generation, pasts[arg].generation),
                std::max(behind.elements, pasts[arg].elements)};
    const int earlier = value.generation;
    Past &own =
        pasts.emplace_back(Past{std::max(behind.generation, earlier),
                                std::max(behind.elements, earlier ? elementsOf(value) : 0)});
    const bool isView = trace::familyOf(entry.op) == trace::Family::view && entry.args.size() == 1;
    own.isStored = entry.input >= 0 || entry.isRoot || (isView && pasts[entry.args[0]].isStored);
    if (entry.otherHolders <= 0 || own.isStored || value.isWeak || entry.args.empty() ||
        entry.isInCombiner)
      continue;

    const int generation = std::min(behind.generation + 1, kSureGeneration);
    value.generation = uint8_t(std::max(generation, earlier));
    // A held broadcast, such as all pairwise distances, may be too large for memory.
    const int64_t half = elementsOf(value) / 2;
    if (generation == 1 || half > behind.elements ||
        (generation < kSureGeneration && half > largestRead))
      continue;
    if (mayHideFaults.empty())
      mayHideFaults = findMayHideFaults();
    if (mayHideFaults[position])
      continue;
    own.isStored = true;
    rootPositions.push_back(position);
    carried.push_back(entry.value);
  }
  carriedCount = carried.size();
  for (int position : std::span(rootPositions).last(carriedCount))
    entries[position].isRoot = true;
  if (!carried.empty())
    markNeededLater();
  return carried;
}

} // namespace solder::detail
