// The default schedules for rows that share their operands. Such a kernel waits for instructions
// and the first-level cache rather than for memory, so a thread takes several rows, and uses each
// value that it loads for all of those that need it.

#include "passes/gpu/row/Proposer.h"

using namespace mlir;
using namespace solder::expr;

namespace solder::gpu {
namespace {

/// How many rows a tile may span along an axis.
int sideOf(const Formula &extent) {
  for (int side : {4, 3, 2})
    if (extent.knownDivisor() % side == 0)
      return side;
  return 1;
}

} // namespace

std::optional<RowSchedule> RowProposer::proposeReuse() {
  if (settings.batchInvariant || traits->walkers != 0)
    return std::nullopt;
  if (!traits->guide || !traits->of(traits->guide->op).row) {
    if (sizes.atMost(traits->rows, int64_t(target.multiprocessors) * kResidentThreads))
      return std::nullopt;
    return proposeSharedOperand();
  }
  // Against a few rows, the larger operand is only streamed once.
  constexpr int64_t kFewRows = 8, kTypicalSize = 1024;
  std::optional<Digit> axis = traits->phases == 1 ? traits->pairedAxis() : std::nullopt;
  Formula inner = traits->digitsOf(FusionOp::kRow).front().extent;
  if (!axis || sideOf(inner) == 1 || sideOf(axis->extent) == 1 ||
      std::min(sizes.hint(inner, kTypicalSize), sizes.hint(axis->extent, kTypicalSize)) <= kFewRows)
    return std::nullopt;
  return proposePairs(sideOf(inner), sideOf(axis->extent));
}

/// All rows run along one operand, which a warp loads once for all its lanes. What each row has of
/// its own stays in registers.
RowSchedule RowProposer::proposeSharedOperand() {
  constexpr int kRegisterBytes = 320, kPoints = 32;
  int bytes = traits->stateBytes;
  for (const Access &access : traits->accesses)
    if (!access.isWrite && traits->of(access.op).row && !traits->of(access.op).column)
      bytes += std::max(access.bytes, 4);
  // A short row gives a thread too little work to start more rows for.
  int rows = powerOfTwoIn(kRegisterBytes / std::max(bytes, 1), length() <= kPoints ? 2 : 4);
  return {
      .lanes = Lanes::rows, .rows = rows, .groups = 128, .unroll = std::min(kPoints / rows, 16)};
}

/// A thread takes `width` rows of one operand against `layers` of the other.
RowSchedule RowProposer::proposePairs(int width, int layers) {
  constexpr int kBlockThreads = 64, kLineThreads = 4;
  RowSchedule schedule{.rows = width * layers, .columns = 4, .layers = layers};
  for (const Access &access : traits->accesses) {
    if (access.isWrite || !traits->of(access.op).column)
      continue;
    if (traits->strideOf(access, FusionOp::kRow) == 1)
      schedule.lanes = Lanes::rows;
    while (schedule.columns > 1 && traits->strideOf(access, FusionOp::kColumn) == 1 &&
           !traits->isVector(access, FusionOp::kColumn, schedule.columns))
      schedule.columns /= 2;
  }
  // Threads meet once for each of their rows, so each should have a few chunks first.
  int64_t chunks = std::max<int64_t>(1, length() / schedule.columns);
  int64_t capacity = int64_t(target.multiprocessors) * kResidentThreads / 2;
  int64_t groups = roughly(traits->rows / schedule.rows, capacity);
  int least = schedule.lanes == Lanes::columns ? kLineThreads : 1;
  schedule.threads = std::min({std::max(least, floorPow2(capacity / groups)), floorPow2(chunks / 4),
                               schedule.lanes == Lanes::columns ? kBlockThreads : kWarpSize / 2});
  schedule.groups =
      std::max(kBlockThreads / schedule.threads, schedule.lanes == Lanes::rows ? kWarpSize / 2 : 1);
  schedule.unroll = 4 / schedule.columns;
  // A few long rows would leave most of the GPU idle.
  if (const int64_t tiles = divideCeilSigned(groups, schedule.groups);
      4 * tiles <= target.multiprocessors && chunks >= 64 * int64_t(schedule.threads))
    split(schedule, chunks, tiles, kResidentThreads / 2);
  return schedule;
}

} // namespace solder::gpu
