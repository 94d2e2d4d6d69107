// Each block pushes its partials into its peers' shared memory. After the barrier all reads are
// local, so a block may end without waiting for the others.

#include "passes/Passes.h"
#include "passes/gpu/lower/Reductions.h"

using namespace mlir;

namespace solder {
#define GEN_PASS_DEF_LOWERCLUSTERREDUCTIONS
#include "passes/Passes.h.inc"
namespace {

void lower(kernel::ClusterReduceOp op, int blocks) {
  gpu::ReductionLowering to(op, op.getPartition());
  SmallVector<Value> tiles = to.allocateTiles(blocks);
  Formula own = to.index.bind(kernel::BlockIdOp::create(to.b), INT32_MAX) % blocks;
  int targets = op.getLeadersOnly() ? 1 : blocks;
  for (int first = 0; first < targets; first += to.partition.ranks()) {
    Formula target = to.rank + first;
    for (auto [i, value] : llvm::enumerate(op.getValues())) {
      const Formula start = to.placeIn(own, 0), offset = to.placeIn(own, int(i / to.width)) - start;
      kernel::ClusterStoreOp::create(to.b, value, tiles[i % to.width], to.index.emit(start),
                                     offset.constantTerm(), to.index.emit(target),
                                     to.index.less(target, targets));
    }
  }
  kernel::ClusterArriveOp::create(to.b);
  kernel::ClusterWaitOp::create(to.b);
  noteMechanism(op, "cluster reduction");
  to.replaceWith(to.foldSlots(tiles, blocks, op.getLeadersOnly()));
}

struct LowerClusterReductions : impl::LowerClusterReductionsBase<LowerClusterReductions> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      auto ops =
          llvm::filter_to_vector(gpu::collect<Operation *>(function),
                                 llvm::IsaPred<kernel::ClusterReduceOp, kernel::ClusterStoreOp>);
      if (ops.empty())
        continue;
      auto launch = function->getAttrOfType<kernel::LaunchAttr>(kernel::kLaunchAttr);
      for (Operation *op : ops) {
        if (!launch || op->getParentOp() != function) {
          op->emitOpError("must be at the top level of a kernel with a launch attribute");
          return signalPassFailure();
        }
      }
      // A block's memory exists only once it has started. Arriving first hides that wait.
      auto b = Emitter::atBlockBegin(function.getLoc(), &function.front());
      kernel::ClusterArriveOp::create(b, /*relaxed=*/true);
      b.setInsertionPoint(ops.front());
      kernel::ClusterWaitOp::create(b);
      for (Operation *op : ops)
        if (auto reduction = dyn_cast<kernel::ClusterReduceOp>(op))
          lower(reduction, launch.getCluster());
    }
  }
};

} // namespace
} // namespace solder
