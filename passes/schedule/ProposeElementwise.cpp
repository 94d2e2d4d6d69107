// The default schedule of a fusion without folds.

#include "passes/schedule/Heuristics.h"

using namespace mlir;
using namespace solder::expr;
using llvm::divideCeilSigned;

namespace solder::schedule {

Schedule Scheduler::proposeElementwise() {
  Schedule schedule{.lanes = Lanes::rows, .rows = traits->regularLanes(FusionOp::kRow)};
  // Narrow stores are only coalesced if neighbouring lanes make them.
  while (schedule.rows > 1 && traits->guide &&
         !traits->isVector(*traits->guide, FusionOp::kRow, schedule.rows))
    schedule.rows /= 2;

  if (std::optional<Digit> axis = traits->transposedAxis()) {
    schedule = proposeTranspose(schedule, *axis);
    if (schedule.stage)
      return schedule;
  } else if (std::optional<Digit> pieces = traits->shortAxis();
             pieces && pieces->weight.exactDiv(schedule.rows * 4)) {
    schedule.depth = int(pieces->extent.constantTerm());
  } else if (std::optional<Digit> axis = pieces ? std::nullopt : traits->stencilAxis()) {
    schedule.depth = int(std::gcd(axis->extent.knownDivisor(), 2));
  }
  int64_t points = int64_t(schedule.rows) * schedule.depth;
  // Heavy reads of one buffer, as in a stencil, mostly hit the same lines.
  llvm::SmallDenseMap<Operation *, int> bytes;
  int reads = 0;
  for (const Access &access : traits->accesses)
    if (access.isHeavy && !access.isWrite) {
      bytes[access.buffer] = access.bytes;
      ++reads;
    }
  int64_t inFlight = points * std::max(2, llvm::sum_of(llvm::make_second_range(bytes)));
  schedule.unroll =
      std::min(bytes.size() < size_t(reads) ? 4 : 8, ceilPow2(divideCeilSigned(32, inFlight)));
  // All of a batch's loads wait in registers together.
  constexpr int64_t kMostLoads = 128;
  if (points * reads * schedule.unroll > kMostLoads)
    schedule.unroll = floorPow2(kMostLoads / (points * reads));
  if (schedule.unroll > 1 &&
      sizes.atMost(traits->rows, points * target.multiprocessors * kResidentThreads))
    schedule.unroll = 1;
  return schedule;
}

/// Only a transpose with two long axes is worth a shared tile.
Schedule Scheduler::proposeTranspose(Schedule schedule, const Digit &axis) const {
  constexpr int64_t kShortAxis = 8, kTileSide = 32, kSmallPlaneBytes = 8 << 10;
  int64_t inner = traits->digitsOf(FusionOp::kRow).front().extent.asConstant().value_or(1 << 20);
  int64_t outer = axis.extent.asConstant().value_or(1 << 20);
  if (outer <= kShortAxis) {
    // Planes of odd length would leave a chunk that spans them no vectors.
    if (axis.weight.knownDivisor() % 2 != 0 &&
        traits->isVector(*traits->guide, FusionOp::kRow, traits->vector))
      schedule.rows = traits->vector;
    else
      schedule.depth = int(outer);
    return schedule;
  }
  if (inner <= kShortAxis) {
    schedule.rows = int(std::lcm<int64_t>(inner, traits->vector));
    return schedule;
  }
  // A small plane stays in the cache, and an awkward one would fill tiles poorly.
  if (axis.weight == inner && inner * outer * traits->guide->bytes <= kSmallPlaneBytes &&
      (outer < kTileSide || outer % 2 != 0))
    return schedule;
  schedule.stage = 1;
  // Reads gain more from long lines than writes do.
  schedule.depth = sizes.hint(axis.extent) % 128 == 0 ? 2 : 1;
  // Other inputs wait in registers while the tile fills, and without vectors take many of them.
  bool isCrowded =
      schedule.rows == 1 && llvm::any_of(traits->accesses, [&](const Access &access) {
        return access.isHeavy && !access.isWrite && !traits->isTransposed(access, axis);
      });
  schedule.unroll =
      isCrowded ? 1 : std::clamp(2 / schedule.depth * traits->vector / schedule.rows, 1, 4);
  return schedule;
}

} // namespace solder::schedule
