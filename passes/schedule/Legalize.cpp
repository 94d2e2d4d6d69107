// Adjusts any schedule, proposed or forced, until the emitters and the device can honour it.

#include "dialects/kernel/KernelOps.h"
#include "passes/schedule/Scheduler.h"

using namespace mlir;
using namespace solder::expr;
using solder::kernel::kWarpSize;

namespace solder::schedule {
namespace {

using Join = Schedule::Join;
using Keep = Schedule::Keep;

/// Unrolled instructions, which the driver's compile time grows with.
constexpr int kMaxInstructions = 4096;
/// The points that a thread may hold in registers.
constexpr int kMaxPoints = 64;
/// What the driver reserves of shared memory for each block.
constexpr int64_t kReservedBytes = 1024;

int powerOfTwoIn(int x, int high) { return int(llvm::bit_floor(unsigned(std::clamp(x, 1, high)))); }

} // namespace

Schedule Scheduler::legalize(Schedule schedule) {
  if (traits->isElementwise()) {
    legalizeElementwise(schedule);
    return schedule;
  }
  int points = std::clamp(kMaxInstructions / std::max(traits->cost, 1), 1, kMaxPoints);
  schedule.depth = 1;
  schedule.columns = powerOfTwoIn(schedule.columns, std::min(points, 16));
  schedule.rows = std::clamp(schedule.rows, 1, std::min(points / schedule.columns, 16));
  if (traits->slots != 0)
    schedule = {.columns = schedule.columns,
                .threads = std::max({schedule.threads, kWarpSize, int(length() / 32)}),
                .groups = 1,
                .keep = Keep::registers,
                .resident = schedule.resident};
  while (schedule.rows > 1 &&
         (!traits->rows.exactDiv(schedule.rows) || schedule.rows * traits->stateBytes > 256))
    --schedule.rows;
  schedule.unroll = std::clamp(schedule.unroll, 1, points / (schedule.rows * schedule.columns));
  legalizeThreads(schedule);
  legalizeParts(schedule);

  const Access *guide = traits->anchor;
  schedule.peel = schedule.peel && guide && schedule.rows == 1 && schedule.columns > 1 &&
                  guide->address.variables() >> FusionOp::kFirstPosition == 0;
  schedule.stage = schedule.stage && guide && traits->isDense(*guide) && schedule.parts == 1 &&
                   schedule.groups * schedule.rows % kernel::kMaxAccessBytes == 0 &&
                   !schedule.peel && length() <= 1024 && sharedBytes(schedule) <= 48 << 10;
  legalizeKeep(schedule);
  int64_t fitting = std::min<int64_t>(target.threadsPerMultiprocessor / schedule.blockThreads(),
                                      target.sharedBytesPerMultiprocessor /
                                          (sharedBytes(schedule) + kReservedBytes));
  schedule.resident = std::clamp(schedule.resident, 1, int(std::clamp<int64_t>(fitting, 1, 16)));

  // A grid barrier needs every block on the GPU at once.
  if (schedule.join == Join::grid && traits->phases > 1) {
    int64_t room = int64_t(target.multiprocessors) * schedule.resident;
    if (!sizes.atMost(tilesOf(schedule), room / std::max(schedule.parts, 1))) {
      schedule.parts = schedule.parts == 0 ? 1 : 0;
      return legalize(schedule);
    }
  }
  return schedule;
}

void Scheduler::legalizeElementwise(Schedule &schedule) {
  std::optional<Digit> axis = traits->transposedAxis();
  int points = std::clamp(kMaxInstructions / std::max(traits->cost, 1), 1, kMaxPoints);
  Schedule legal{.lanes = Schedule::Lanes::rows,
                 .rows = schedule.rows > points ? powerOfTwoIn(points, points)
                                                : std::max(schedule.rows, 1),
                 .groups = int(llvm::alignTo(std::clamp(schedule.groups, 1, 1024), kWarpSize)),
                 .stage = schedule.stage && axis};
  if (legal.stage) {
    legal.rows = powerOfTwoIn(legal.rows, traits->vector);
    legal.rows =
        int(std::gcd(traits->digitsOf(FusionOp::kRow).front().extent.knownDivisor(), legal.rows));
    legal.groups = 256;
    legal.depth = powerOfTwoIn(schedule.depth, 2);
    points = std::min(points / 2, 4 * traits->vector);
  } else if (axis = traits->depthAxis(); axis && schedule.depth > 1 && schedule.depth <= points &&
                                         axis->extent.exactDiv(schedule.depth)) {
    legal.depth = schedule.depth;
    legal.rows =
        int(std::gcd(axis->weight.knownDivisor(), std::min(legal.rows, points / legal.depth)));
  }
  legal.unroll = std::clamp(schedule.unroll, 1, std::max(1, points / (legal.rows * legal.depth)));
  schedule = legal;
}

void Scheduler::legalizeThreads(Schedule &schedule) const {
  bool alongRow = schedule.lanes == Schedule::Lanes::columns;
  int &fast = alongRow ? schedule.threads : schedule.groups;
  int &slow = alongRow ? schedule.groups : schedule.threads;
  fast = fast > kWarpSize ? std::min(fast, 1024) / kWarpSize * kWarpSize
                          : powerOfTwoIn(fast, kWarpSize);
  int least = std::max(1, kWarpSize / fast);
  slow = std::max(least, powerOfTwoIn(slow, 1024 / fast));
  while (scratchBytes(schedule) > 32 << 10 && schedule.blockThreads() > kWarpSize) {
    if (slow > least)
      slow /= 2;
    else
      fast = std::max(kWarpSize, fast / 2 / kWarpSize * kWarpSize);
  }
}

void Scheduler::legalizeParts(Schedule &schedule) {
  bool hasGrid = settings.crossBlock && (traits->phases == 1 || target.hasCooperativeLaunch);
  if (schedule.join == Join::grid && !hasGrid) {
    schedule.join = Join::cluster;
    schedule.parts = schedule.parts == 0 ? target.maxClusterBlocks : schedule.parts;
  }
  if (schedule.join == Join::cluster) {
    // Every block holds a copy of every block's partials.
    int fitting = (32 << 10) / std::max(1, schedule.groups * schedule.rows * traits->stateBytes);
    schedule.parts = powerOfTwoIn(schedule.parts, std::clamp(fitting, 1, target.maxClusterBlocks));
  }
  if (traits->folds.empty() || schedule.parts == 1) {
    schedule.parts = 1;
    schedule.join = Join::cluster;
  }
}

void Scheduler::legalizeKeep(Schedule &schedule) {
  schedule.chunks = 0;
  if (schedule.keep == Keep::none || schedule.parts == 0 ||
      (!traits->columns.isConstant() && !sizes.atMost(traits->columns, 1 << 20))) {
    schedule.keep = Keep::none;
    return;
  }
  int64_t chunks = llvm::divideCeilSigned(length() / schedule.columns,
                                          int64_t(schedule.threads) * schedule.parts);
  schedule.chunks = int(std::min<int64_t>(chunks, 1 << 16));
  int64_t points = chunks * schedule.rows * schedule.columns;
  // A thread of a large block has only 64 registers.
  int most = schedule.blockThreads() * schedule.resident > 512 ? kMaxPoints / 2 : kMaxPoints;
  if (schedule.keep == Keep::registers && traits->slots == 0 &&
      (points > most || (chunks > 1 && points * traits->cost > kMaxInstructions)))
    schedule.keep = Keep::shared;
  int64_t room =
      schedule.join == Join::grid
          ? target.sharedBytesPerMultiprocessor / std::max(schedule.resident, 1) - kReservedBytes
          : target.sharedBytesPerBlock;
  if (schedule.keep == Keep::shared &&
      (traits->kept.empty() || schedule.stage || chunks == 0 || sharedBytes(schedule) > room)) {
    schedule.keep = Keep::none;
    schedule.chunks = 0;
  }
}

int64_t Scheduler::scratchBytes(const Schedule &schedule) const {
  int lanes = schedule.lanes == Schedule::Lanes::columns ? std::min(schedule.threads, kWarpSize)
                                                         : std::max(1, kWarpSize / schedule.groups);
  int64_t warps = schedule.threads / lanes;
  return (warps > 1 ? warps + 2 : 0) * schedule.groups * schedule.rows * traits->stateBytes;
}

int64_t Scheduler::sharedBytes(const Schedule &schedule) {
  int64_t tile = int64_t(schedule.groups) * schedule.rows;
  // A grid reduction combines within the block twice. Each buffer may need padding.
  int64_t bytes =
      scratchBytes(schedule) * (schedule.join == Join::grid ? 2 : 1) +
      (schedule.join == Join::cluster ? schedule.parts * tile * traits->stateBytes : 0) +
      128 * int64_t(traits->folds.size() + 1);
  if (schedule.keep == Keep::shared)
    bytes += tile * schedule.threads * schedule.chunks * schedule.columns * traits->keptBytes;
  for (const Access &access : traits->accesses)
    if (schedule.stage && traits->isDense(access))
      bytes += tile * length() * access.bytes;
  return bytes;
}

Formula Scheduler::tilesOf(const Schedule &schedule) const {
  return Formula::ceilDiv(traits->rows / schedule.rows, schedule.groups);
}

} // namespace solder::schedule
