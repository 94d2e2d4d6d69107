#include "passes/emit/Tuples.h"
#include "passes/gpu/Lanes.h"
#include "passes/gpu/scan/Schedule.h"

using namespace mlir;
using namespace solder::expr;

namespace solder::gpu {
namespace {

using Lanes = ScanSchedule::Lanes;

/// Each digit has a thread of its own.
constexpr int kLeastDigitThreads = 256;
/// With fewer, a look-back would take many steps.
constexpr int kLeastLookBack = 8;

int64_t padded(int64_t bytes) { return int64_t(llvm::alignTo(bytes, kMaxAccessBytes)); }

int64_t bytesFor(TypeRange members, int64_t count) {
  return llvm::sum_of(llvm::map_range(members, [&](Type x) { return padded(count * bytesOf(x)); }));
}

int scannedWords(const Traits &traits) {
  int words = 0;
  for (PrefixOp prefix : traits.prefixes)
    words += llvm::sum_of(llvm::map_range(prefix.getResultTypes(), wordsIn));
  return words;
}

/// A sorted row is exactly one tile.
void fitSort(ScanSchedule &legal, const Problem &problem) {
  constexpr int kMostPoints = 32, kMostThreads = 512;
  const bool isByDigit = ArrangeOp(problem.traits->arrangements.front()).getDigit().has_value();
  int length = ceilPow2(lengthBucket(problem.traits->columns, problem.sizes));
  length = std::max(length, isByDigit ? kLeastDigitThreads : 1);
  const int least = std::max(isByDigit ? kLeastDigitThreads : 1, length / kMostPoints);
  legal.threads = std::clamp(legal.threads, least, std::max(least, std::min(length, kMostThreads)));
  legal.columns = isByDigit ? 1 : std::min(legal.columns, length / legal.threads);
  legal.unroll = length / legal.threads / legal.columns;
  legal.groups =
      isByDigit ? 1 : std::min<int>(legal.groups, std::max(SortOp::kLongest / length, int64_t(1)));
  legal.groups = std::clamp(legal.groups, std::max(kWarpSize / legal.threads, 1),
                            kMostThreads / legal.threads);
}

/// False if nothing is left to give up.
bool shrink(ScanSchedule &legal, bool isSorted) {
  if (legal.rows > 1)
    legal.rows /= 2;
  else if (legal.groups > 1 && legal.blockThreads() > kWarpSize)
    legal.groups /= 2;
  else if (!isSorted && legal.sharingWarps() > 1)
    legal.threads /= 2;
  else
    return false;
  legal.groups = std::max(legal.groups, kWarpSize / legal.threads);
  return true;
}

} // namespace

int lookBackLevels(const Traits &traits, const ScanSchedule &schedule, Sizes &sizes) {
  int levels = 1;
  for (int64_t reach = int64_t(schedule.tileColumns()) * schedule.threads;
       !sizes.atMost(traits.columns, reach); reach *= schedule.threads)
    ++levels;
  return levels;
}

int64_t sharedBytesOf(const Traits &traits, const ScanSchedule &schedule, Sizes &sizes) {
  const int64_t slots = int64_t(schedule.sharingWarps()) * schedule.groups * schedule.rows;
  const int meetings =
      schedule.parts == 0 ? 1 + lookBackLevels(traits, schedule, sizes) : 2 * traits.phases;
  int64_t bytes = schedule.parts == 0 ? kMaxAccessBytes : 0;
  if (schedule.sharingWarps() > 1) {
    for (PrefixOp prefix : traits.prefixes)
      bytes += meetings * bytesFor(prefix.getResultTypes(), slots);
    // A fold has a slot for each warp, and one for the result.
    bytes += 2 * (slots * traits.stateBytes + 4 * kMaxAccessBytes * std::ssize(traits.folds));
  }
  if (schedule.parts > 1) {
    const int64_t copies = int64_t(schedule.parts) * schedule.groups * schedule.rows;
    bytes += copies * (traits.stateBytes + 4 * scannedWords(traits)) +
             kMaxAccessBytes * (4 * std::ssize(traits.folds) + std::ssize(traits.prefixes));
  }
  for (ArrangeOp sort : traits.arrangements) {
    bytes += bytesFor(sort.getOperandTypes(),
                      int64_t(schedule.groups) * (schedule.tileColumns() + schedule.threads));
    if (std::optional<ArrayRef<int>> digit = sort.getDigit())
      bytes += padded(sizeof(int32_t) * (schedule.sharingWarps() + 1) * ((1 << (*digit)[1]) + 4));
  }
  for (UpdateOp update : traits.updates)
    if (update.isBinned())
      bytes += bytesFor(update.getValue().getType(), update.getExtent().constantTerm());
  return bytes;
}

ScanSchedule legalize(const Problem &problem, const ScanSchedule &wanted) {
  const Traits &traits = *problem.traits;
  const bool isSorted = !traits.arrangements.empty();
  const bool isBinned = llvm::any_of(traits.updates, [](UpdateOp x) { return x.isBinned(); });
  const int words = std::max(scannedWords(traits), 1);
  const int points = floorPow2(std::min(problem.mostPoints(), 2 * kMaxPoints / words));

  ScanSchedule legal{.lanes = isSorted || isBinned ? Lanes::columns : wanted.lanes};
  legal.rows = isSorted || isBinned ? 1
                                    : int(std::gcd(traits.rows.knownDivisor(),
                                                   powerOfTwoIn(wanted.rows, std::min(points, 8))));
  legal.columns = int(
      std::gcd(traits.columns.knownDivisor(), powerOfTwoIn(wanted.columns, points / legal.rows)));
  legal.unroll = std::clamp(wanted.unroll, 1, points / (legal.rows * legal.columns));
  legal.threads =
      std::max(powerOfTwoIn(wanted.threads, kMaxBlockThreads), isBinned ? kWarpSize : 1);
  legal.groups =
      std::max(powerOfTwoIn(isBinned ? 1 : wanted.groups, kMaxBlockThreads / legal.threads),
               kWarpSize / legal.threads);
  if (isSorted)
    fitSort(legal, problem);

  auto derive = [&] {
    const bool isOneTile = isSorted || problem.length() <= legal.tileColumns();
    const bool maySplit = problem.settings.crossBlock && !isOneTile && !isBinned &&
                          traits.folds.empty() && legal.threads >= kLeastLookBack &&
                          legal.tileColumns() >= 4 * words;
    const int cluster = ceilPow2(divideCeilSigned(problem.length(), legal.tileColumns()));
    const bool isCluster = wanted.parts > 1 && !isOneTile && !isBinned &&
                           problem.length() <= kLongestBucket &&
                           cluster <= std::min(problem.target.maxClusterBlocks, legal.threads);
    legal.keep = isOneTile || isCluster ? ScanSchedule::Keep::registers : ScanSchedule::Keep::none;
    legal.parts = isCluster ? cluster : maySplit && wanted.parts != 1 ? 0 : 1;
    legal.ahead = isOneTile || legal.parts != 1 ? 0 : std::min(wanted.ahead, 4);
    legal.pause = legal.parts == 0 ? wanted.pause : 0;
    return sharedBytesOf(traits, legal, problem.sizes);
  };
  // Each thread also reads every warp's total.
  constexpr int kMostTotals = 128;
  while ((derive() > problem.target.sharedBytesPerBlock ||
          (!isSorted && legal.sharingWarps() * legal.rows * words > kMostTotals)) &&
         shrink(legal, isSorted))
    continue;
  legal.resident =
      std::clamp<int>(wanted.resident, 1,
                      std::max(problem.target.threadsPerMultiprocessor / legal.blockThreads(), 1));
  return legal;
}

} // namespace solder::gpu
