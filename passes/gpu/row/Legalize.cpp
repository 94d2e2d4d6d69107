#include "passes/gpu/row/SharedMemory.h"

using solder::expr::FusionOp;

namespace solder::gpu {
namespace {

using Join = RowSchedule::Join;
using Keep = RowSchedule::Keep;

/// What the driver reserves of shared memory for each block.
constexpr int64_t kReservedBytes = 1024;

class Legalizer : Problem {
public:
  Legalizer(const Problem &problem, const RowSchedule &wanted)
      : Problem(problem), schedule(wanted) {}
  RowSchedule run();

private:
  void fitLayers();
  void fitThreads();
  void fitParts();
  void fitKeep();

  RowSchedule schedule;
  SharedMemory memory{*traits, schedule, sizes};
};

RowSchedule Legalizer::run() {
  int points = mostPoints();
  schedule.columns = powerOfTwoIn(schedule.columns, std::min(points, 16));
  schedule.rows = std::clamp(schedule.rows, 1, std::min(points / schedule.columns, 16));
  if (traits->walkers != 0)
    schedule = {.columns = schedule.columns,
                .threads = std::max({schedule.threads, kWarpSize, int(length() / 32)}),
                .groups = 1,
                .keep = Keep::registers,
                .resident = schedule.resident};
  while (schedule.rows > 1 &&
         (!traits->rows.exactDiv(schedule.rows) || schedule.rows * traits->stateBytes > 256))
    --schedule.rows;
  fitLayers();
  schedule.unroll = std::clamp(schedule.unroll, 1, points / (schedule.rows * schedule.columns));
  fitThreads();
  fitParts();

  const Access *guide = traits->anchor;
  schedule.peel = schedule.peel && guide && schedule.rows == 1 && schedule.columns > 1 &&
                  guide->address.variables() >> FusionOp::kFirstPosition == 0;
  schedule.isTiled = schedule.isTiled && guide && traits->isDense(*guide) && schedule.parts == 1 &&
                     schedule.groups * schedule.rows % kernel::kMaxAccessBytes == 0 &&
                     !schedule.peel && length() <= 1024 && memory.totalBytes() <= 48 << 10;
  fitKeep();
  schedule.ahead = schedule.keep == Keep::shared ? schedule.ahead : 0;
  int64_t fitting = std::min<int64_t>(target.threadsPerMultiprocessor / schedule.blockThreads(),
                                      target.sharedBytesPerMultiprocessor /
                                          (memory.totalBytes() + kReservedBytes));
  schedule.resident = std::clamp(schedule.resident, 1, int(std::clamp<int64_t>(fitting, 1, 16)));

  // A grid barrier needs every block on the GPU at once.
  if (schedule.join == Join::grid && traits->phases > 1) {
    int64_t room = int64_t(target.multiprocessors) * schedule.resident;
    if (!sizes.atMost(Formula::ceilDiv(traits->rows / schedule.rows, schedule.groups),
                      room / std::max(schedule.parts, 1))) {
      schedule.parts = schedule.parts == 0 ? 1 : 0;
      return run();
    }
  }
  return schedule;
}

void Legalizer::fitLayers() {
  std::optional<Digit> axis = schedule.layers > 1 ? traits->pairedAxis() : std::nullopt;
  if (!axis || schedule.isTiled) {
    schedule.layers = 1;
    return;
  }
  auto dividing = [](const Formula &extent, int most) {
    while (extent.knownDivisor() % most != 0)
      --most;
    return most;
  };
  // With room for fewer rows, the tile stays about square.
  while (schedule.layers > 1 && schedule.layers * schedule.layers > 2 * schedule.rows)
    schedule.layers /= 2;
  schedule.layers = dividing(axis->extent, schedule.layers);
  schedule.rows = schedule.layers * dividing(traits->digitsOf(FusionOp::kRow).front().extent,
                                             schedule.rows / schedule.layers);
}

void Legalizer::fitThreads() {
  bool alongRow = schedule.lanes == RowSchedule::Lanes::columns;
  int &fast = alongRow ? schedule.threads : schedule.groups;
  int &slow = alongRow ? schedule.groups : schedule.threads;
  fast = fast > kWarpSize ? std::min(fast, kMaxBlockThreads) / kWarpSize * kWarpSize
                          : powerOfTwoIn(fast, kWarpSize);
  int least = std::max(1, kWarpSize / fast);
  slow = std::max(least, powerOfTwoIn(slow, kMaxBlockThreads / fast));
  while (memory.warpBytes() > 32 << 10 && schedule.blockThreads() > kWarpSize) {
    if (slow > least)
      slow /= 2;
    else
      fast = std::max(kWarpSize, fast / 2 / kWarpSize * kWarpSize);
  }
}

void Legalizer::fitParts() {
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

void Legalizer::fitKeep() {
  schedule.chunks = 0;
  if (schedule.keep == Keep::none || schedule.parts == 0 ||
      (!traits->columns.isConstant() && length() > kLongestBucket)) {
    schedule.keep = Keep::none;
    return;
  }
  int64_t chunks = llvm::divideCeilSigned(length() / schedule.columns,
                                          int64_t(schedule.threads) * schedule.parts);
  schedule.chunks = int(std::min<int64_t>(chunks, 1 << 16));
  int64_t points = chunks * schedule.rows * schedule.columns;
  // A thread of a large block has only 64 registers.
  int most = schedule.blockThreads() * schedule.resident > 512 ? kMaxPoints / 2 : kMaxPoints;
  if (schedule.keep == Keep::registers && traits->walkers == 0 &&
      (points > most || (chunks > 1 && points * traits->cost > kMaxInstructions)))
    schedule.keep = Keep::shared;
  int64_t room =
      schedule.join == Join::grid
          ? target.sharedBytesPerMultiprocessor / std::max(schedule.resident, 1) - kReservedBytes
          : target.sharedBytesPerBlock;
  if (schedule.keep == Keep::shared &&
      (traits->kept.empty() || schedule.isTiled || chunks == 0 || memory.totalBytes() > room)) {
    schedule.keep = Keep::none;
    schedule.chunks = 0;
  }
}

} // namespace

RowSchedule legalize(const Problem &problem, const RowSchedule &wanted) {
  return Legalizer(problem, wanted).run();
}

} // namespace solder::gpu
