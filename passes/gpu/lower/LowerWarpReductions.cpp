#include "passes/Passes.h"
#include "passes/gpu/lower/Reductions.h"

using namespace mlir;

namespace solder {
#define GEN_PASS_DEF_LOWERWARPREDUCTIONS
#include "passes/Passes.h.inc"
namespace {

struct LowerWarpReductions : impl::LowerWarpReductionsBase<LowerWarpReductions> {
  void runOnOperation() override {
    for (auto op : gpu::collect<kernel::WarpReduceOp>(getOperation())) {
      gpu::ReductionLowering lowering(op, op.getPartition());
      int lanes = op.getPartition().sharingLanes();
      lowering.replaceWith(lowering.exchange(op.getValues(), lanes, lanes));
    }
  }
};

} // namespace
} // namespace solder
