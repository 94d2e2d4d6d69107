#include "passes/gpu/Lanes.h"
#include "passes/gpu/scan/Schedule.h"

using solder::expr::FusionOp;

namespace solder::gpu {
namespace {

constexpr int kBlockThreads = 256;
/// With this many blocks for each multiprocessor, some always have loads under way.
constexpr int kBusyBlocks = 4;

/// The points that a thread holds at once.
int pointsFor(const Problem &problem, int registers) {
  int words = 0;
  for (expr::PrefixOp prefix : problem.traits->prefixes)
    for (mlir::Type type : prefix.getResultTypes())
      words += divideCeilSigned(expr::bytesOf(type), 4);
  return floorPow2(std::min(registers / std::max(words, 1), problem.mostPoints()));
}

int widthAlong(const Traits &traits, int variable) {
  const Formula &extent = variable == FusionOp::kRow ? traits.rows : traits.columns;
  return int(std::gcd(extent.knownDivisor(), traits.regularLanes(variable)));
}

/// Whether there are too few blocks of `rows` rows to keep the GPU busy.
bool areFew(const Problem &problem, int64_t rows) {
  const int64_t enough = int64_t(kBusyBlocks) * problem.target.multiprocessors * rows;
  return problem.settings.batchInvariant || problem.sizes.atMost(problem.traits->rows, enough - 1);
}

/// Whether blocks that look back have to make way for others. Then bandwidth counts, and not how
/// soon one of them is done.
bool takesManyWaves(const Problem &problem) {
  constexpr int64_t kPointsOfMultiprocessor = 1 << 16;
  const Traits &traits = *problem.traits;
  return !problem.settings.batchInvariant &&
         problem.sizes.hint(traits.rows * traits.columns) >
             kPointsOfMultiprocessor * problem.target.multiprocessors;
}

ScanSchedule proposeSort(const Problem &problem, expr::ArrangeOp sort) {
  const Traits &traits = *problem.traits;
  const int length = ceilPow2(lengthBucket(traits.columns, problem.sizes));
  if (sort.getDigit()) {
    // With a third block, a thread has no registers for more words than these.
    constexpr int kMostWordsOfThree = 32;
    const int items = length / kBlockThreads;
    const int words = items * llvm::sum_of(llvm::map_range(sort.getValues().getTypes(), wordsIn));
    return {.threads = kBlockThreads,
            .groups = 1,
            .unroll = items,
            .resident = words > kMostWordsOfThree ? 2 : 3};
  }
  // More to a thread takes fewer instructions in all, and fewer gets one row done sooner.
  constexpr int64_t kFewElements = 1 << 18;
  const bool isSmall = !problem.settings.batchInvariant &&
                       problem.sizes.hint(traits.rows * traits.columns) <= kFewElements;
  const int points = std::min(length, isSmall ? 4 : 16), threads = length / points;
  const int width = std::min(widthAlong(traits, FusionOp::kColumn), points);
  return {.columns = width,
          .threads = threads,
          .groups = std::max(128 / threads, 1),
          .unroll = points / width};
}

/// A row that stays in the registers of a block or of a cluster, if it fits there.
std::optional<ScanSchedule> proposeKept(const Problem &problem, int columns) {
  const int keptWords = std::max(divideCeilSigned(problem.traits->keptBytes, 4), 1);
  const int points = std::min(pointsFor(problem, 32), floorPow2(32 / keptWords));
  const int64_t chunks = divideCeilSigned(problem.length(), columns);
  for (int threads : {kBlockThreads, 2 * kBlockThreads}) {
    const int parts = ceilPow2(divideCeilSigned(chunks, threads * std::max(points / columns, 1)));
    if (parts <= problem.target.maxClusterBlocks)
      return ScanSchedule{.columns = columns,
                          .threads = threads,
                          .groups = 1,
                          .unroll = int(divideCeilSigned(chunks, threads * parts)),
                          .parts = parts,
                          .resident = kResidentThreads / threads};
  }
  return std::nullopt;
}

ScanSchedule proposeAlongRow(const Problem &problem) {
  const Traits &traits = *problem.traits;
  const int points = pointsFor(problem, 32);
  ScanSchedule schedule{.columns = std::min(widthAlong(traits, FusionOp::kColumn), points)};
  const int chunks = ceilPow2(divideCeilSigned(problem.length(), schedule.columns));
  schedule.unroll =
      std::clamp(chunks / kWarpSize, 1, std::max(std::min(points, 16) / schedule.columns, 1));
  schedule.threads = std::min(chunks / schedule.unroll, kBlockThreads);
  schedule.groups = kBlockThreads / schedule.threads;
  if (schedule.unroll == 1 && schedule.threads < kWarpSize)
    schedule.rows = int(std::gcd(traits.rows.knownDivisor(), std::max(8 / schedule.columns, 1)));
  if (problem.length() <= schedule.tileColumns() || traits.prefixes.empty())
    return schedule;
  if (traits.phases > 1 || (!traits.folds.empty() && areFew(problem, 1)))
    if (std::optional<ScanSchedule> kept = proposeKept(problem, schedule.columns))
      return *kept;
  schedule.unroll = points / schedule.columns;
  if (problem.length() < 2 * schedule.tileColumns() || !areFew(problem, 1))
    return schedule;
  if (traits.phases > 1 || !traits.folds.empty() || !problem.settings.crossBlock) {
    schedule.threads *= 2;
    schedule.ahead = 1;
    return schedule;
  }
  schedule.parts = 0;
  if (takesManyWaves(problem)) {
    // Fewer tiles look back less, and wait for fewer others.
    constexpr int kPause = 2500;
    schedule.threads *= 2;
    // Wide tuples leave room for one block only, and then nothing would hide a pause.
    if (points < 32)
      schedule.unroll = pointsFor(problem, 64) / schedule.columns;
    else
      schedule.pause = kPause;
  }
  return schedule;
}

ScanSchedule proposeAcrossRows(const Problem &problem) {
  constexpr int kLineBytes = 128, kMostUnrolled = 8;
  const Traits &traits = *problem.traits;
  const int points = pointsFor(problem, 64);
  ScanSchedule schedule{.lanes = ScanSchedule::Lanes::rows,
                        .rows = std::min(widthAlong(traits, FusionOp::kRow), points)};
  const int stretch = std::min({points / schedule.rows, kMostUnrolled, ceilPow2(problem.length())});
  schedule.columns = int(std::gcd(traits.columns.knownDivisor(), stretch));
  schedule.unroll = stretch / schedule.columns;
  // Threads share a row only as far as they must, and leave each warp whole lines.
  const int narrowest =
      std::min({kLineBytes / (schedule.rows * traits.guide->bytes), kWarpSize,
                ceilPow2(problem.sizes.hint(traits.rows / schedule.rows, /*floor=*/2))});
  schedule.threads = 1;
  schedule.groups = kBlockThreads;
  while (schedule.groups > std::max(narrowest, 1) && schedule.tileColumns() < problem.length() &&
         areFew(problem, int64_t(schedule.groups) * schedule.rows)) {
    schedule.threads *= 2;
    schedule.groups /= 2;
  }
  if (problem.length() >= 4 * schedule.tileColumns() &&
      areFew(problem, int64_t(schedule.groups) * schedule.rows))
    schedule.parts = 0;
  constexpr int kPause = 700;
  schedule.pause = takesManyWaves(problem) ? kPause : 0;
  return schedule;
}

} // namespace

ScanSchedule proposeScan(const Problem &problem) {
  const Traits &traits = *problem.traits;
  if (!traits.arrangements.empty())
    return proposeSort(problem, traits.arrangements.front());
  return traits.prefixes.empty() || problem.isContiguousAlongRow() ? proposeAlongRow(problem)
                                                                   : proposeAcrossRows(problem);
}

llvm::SmallVector<ScanSchedule> variationsOf(const ScanSchedule &chosen) {
  llvm::SmallVector<ScanSchedule> others;
  others.emplace_back(chosen).parts = chosen.parts == 1 ? 0 : 1;
  others.emplace_back(chosen).ahead = chosen.ahead == 0 ? 1 : 0;
  if (chosen.parts == 0)
    others.emplace_back(chosen).pause = chosen.pause == 0 ? 1000 : 0;
  for (int threads : {chosen.threads * 2, chosen.threads / 2})
    if (threads >= 1 && threads * chosen.groups <= kMaxBlockThreads)
      others.emplace_back(chosen).threads = threads;
  for (int unroll : {chosen.unroll * 2, chosen.unroll / 2})
    others.emplace_back(chosen).unroll = std::max(unroll, 1);
  return others;
}

} // namespace solder::gpu
