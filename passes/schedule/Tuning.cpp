// What the autotuner needs: a key for alike fusions, and schedules to try on them.

#include "passes/schedule/Scheduler.h"

#include <llvm/ADT/StringExtras.h>

#include <set>

using namespace mlir;
using namespace solder::expr;

namespace solder::schedule {
namespace {

/// The least `low * base^k` at or above `x`, but at most `high`.
int64_t roundUp(int64_t x, int64_t base, int64_t low, int64_t high) {
  while (low < x && low < high)
    low *= base;
  return low;
}

std::string namesOf(auto types) {
  std::set<std::string> names;
  for (Type type : types) {
    std::string name;
    llvm::raw_string_ostream(name) << type;
    names.insert(name);
  }
  return llvm::join(names, "+");
}

} // namespace

std::string Scheduler::tuningKey() const {
  SmallVector<Type> read, written;
  for (const Access &access : traits->accesses)
    (access.isWrite ? written : read).push_back(BufferOp(access.buffer).getType().getElementType());
  auto folded =
      llvm::map_range(traits->folds, [](FoldOp fold) { return fold.getValue().getType(); });
  bool isElementwise = traits->isElementwise();
  int64_t axis = sizes.hint(isElementwise ? traits->rows : traits->columns);
  bool isContiguous = isElementwise ? !traits->transposedAxis() : isContiguousAlongRow();
  int64_t vectorized = isContiguous ? axis : sizes.hint(traits->rows);

  std::string key;
  llvm::raw_string_ostream(key)
      << "in:" << namesOf(read) << " out:" << namesOf(written) << " acc:" << namesOf(folded)
      << " vector:" << std::gcd<int64_t>(vectorized, traits->vector)
      << " contiguous:" << isContiguous << " length:" << roundUp(axis, 2, 16, 4096)
      << " outputs:" << roundUp(sizes.hint(traits->rows), 4, 1, 16384) << " reads:" << read.size()
      << " writes:" << written.size() << " ops:"
      << FusionOp(traits->fusion).getBody()->getOperations().size()
      // Where a long row can wait depends on its length, and on whether it has to.
      << " long:" << roundUp(llvm::divideCeilSigned(axis, 4096), 2, 1, 1024)
      << " passes:" << traits->phases;
  return key;
}

SmallVector<std::string> Scheduler::candidates(const Schedule &chosen) const {
  SmallVector<std::string> texts = {chosen.str()};
  auto vary = [&](auto change) {
    Schedule other = chosen;
    change(other);
    if (other.blockThreads() <= 1024 && other.blockThreads() >= 32 && other.unroll > 0 &&
        !llvm::is_contained(texts, other.str()))
      texts.push_back(other.str());
  };
  for (auto scale : {+[](int x) { return x * 2; }, +[](int x) { return x / 2; }}) {
    vary([&](Schedule &s) { s.groups = scale(s.groups); });
    if (chosen.keep != Schedule::Keep::registers)
      vary([&](Schedule &s) { s.unroll = scale(s.unroll); });
    if (traits->isElementwise() || settings.batchInvariant)
      continue;
    vary([&](Schedule &s) { s.threads = scale(s.threads); });
    vary([&](Schedule &s) { s.threads = scale(s.threads), s.groups = s.groups * 2 / scale(2); });
    vary([&](Schedule &s) { s.parts = std::max(scale(s.parts), 1); });
  }
  if (settings.batchInvariant)
    texts.truncate(1);
  if (traits->isElementwise() || settings.batchInvariant)
    return texts;
  for (auto keep : {Schedule::Keep::registers, Schedule::Keep::shared, Schedule::Keep::none})
    vary([&](Schedule &s) { s.keep = keep; });
  vary([](Schedule &s) { s.parts = 0, s.join = Schedule::Join::grid, s.resident = 2; });
  texts.push_back("unfused");
  return texts;
}

} // namespace solder::schedule
