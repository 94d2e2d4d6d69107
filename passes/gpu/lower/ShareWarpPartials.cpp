#include "passes/Passes.h"
#include "passes/gpu/lower/Reductions.h"

#include <mlir/Dialect/SCF/IR/SCF.h>

using namespace mlir;

namespace solder {
#define GEN_PASS_DEF_SHAREWARPPARTIALS
#include "passes/Passes.h.inc"
namespace {

using gpu::ReductionLowering;
using State = ReductionLowering::State;

/// Each warp has a copy of the tile, and one barrier is enough.
State throughSlots(ReductionLowering &to, ValueRange state, const Formula &warp,
                   Value isFirstLane) {
  int warps = to.partition.sharingWarps();
  SmallVector<Value> tiles = to.allocateTiles(warps);
  to.storeSlot(tiles, warp, state, isFirstLane);
  kernel::BarrierOp::create(to.b);
  return to.foldSlots(tiles, warps, cast<kernel::BlockReduceOp>(to.op).getLeadersOnly());
}

/// One tile, in as many chunks as there are warps. In round r, warp w has chunk (w + r) mod W to
/// itself, so each chunk meets the warps in a fixed order without atomics.
State cyclically(ReductionLowering &to, ValueRange state, const Formula &warp, Value isFirstLane) {
  int warps = to.partition.sharingWarps();
  SmallVector<Value> tile = to.allocateTiles(1);
  // A thread's outputs are all in one chunk, so that they move as vectors.
  Scalar chunk = to.index.emit(to.group % warps);
  auto round = [&](const Formula &number, bool adds) {
    to.index.when(both(to.b, isFirstLane, chunk == to.index.emit((warp + number) % warps)), [&] {
      to.storeSlot(tile, 0, adds ? to.merge(to.loadSlot(tile, 0), state) : State(state));
    });
    kernel::BarrierOp::create(to.b);
    return State();
  };
  round(0, /*adds=*/false);
  to.index.loop(warps - 1, {},
                [&](const Formula &i, ValueRange) { return round(i + 1, /*adds=*/true); });
  return to.loadSlot(tile, 0);
}

/// Rounds cost a barrier each, so they are for large tiles: where the warps are few, or the slots
/// would take the shared memory of other blocks.
bool prefersRounds(const ReductionLowering &to) {
  constexpr int64_t kLargeTileBytes = 1 << 10, kMostSlotBytes = 24 << 10;
  constexpr int kFewWarps = 4;
  int64_t bytes = llvm::sum_of(llvm::map_range(to.op->getResultTypes(), expr::bytesOf));
  int64_t tile = bytes * to.partition.groups(), warps = to.partition.sharingWarps();
  return (tile >= kLargeTileBytes && warps <= kFewWarps) || tile * warps > kMostSlotBytes;
}

struct ShareWarpPartials : impl::ShareWarpPartialsBase<ShareWarpPartials> {
  using ShareWarpPartialsBase::ShareWarpPartialsBase;

  void runOnOperation() override {
    if (!llvm::is_contained({"automatic", "cyclic", "slots"}, StringRef(form))) {
      getOperation().emitError("the form must be automatic, cyclic or slots");
      return signalPassFailure();
    }
    for (auto op : gpu::collect<kernel::BlockReduceOp>(getOperation())) {
      if (op.getPartition().sharingWarps() == 1) {
        // Each warp owns its part of the tile.
        op.replaceAllUsesWith(op.getValues());
        op.erase();
        continue;
      }
      ReductionLowering to(op, op.getPartition());
      int lanes = to.partition.sharingLanes();
      bool inRounds = form == "cyclic" || (form == "automatic" && prefersRounds(to));
      noteMechanism(op, inRounds ? "cyclic warp accumulation" : "one shared slot per warp");
      State result = (inRounds ? cyclically : throughSlots)(to, op.getValues(), to.rank / lanes,
                                                            to.index.less(to.rank % lanes, 1));
      // The next trip must not overwrite what slower warps have yet to read.
      if (op->getParentOfType<scf::ForOp>())
        kernel::BarrierOp::create(to.b);
      to.replaceWith(result);
    }
  }
};

} // namespace
} // namespace solder
