#include "passes/Passes.h"
#include "passes/schedule/BodyEmitter.h"

#include <mlir/IR/Iterators.h>

using namespace mlir;

namespace solder {
#define GEN_PASS_DEF_EMITKERNELS
#include "passes/Passes.h.inc"
namespace {

struct EmitKernels : impl::EmitKernelsBase<EmitKernels> {
  void runOnOperation() override {
    Sizes sizes(getOperation());
    int count = 0;
    for (auto fusion : llvm::make_early_inc_range(getOperation().getOps<expr::FusionOp>())) {
      std::optional<Schedule> chosen = scheduleOf(fusion);
      if (!chosen) {
        fusion.emitError("has no schedule; run --choose-schedules first");
        return signalPassFailure();
      }
      schedule::Traits traits(fusion, sizes);
      std::string name = (traits.isElementwise() ? "map_" : "reduce_") + std::to_string(count++);
      KernelBuilder kernel(fusion, name, indexTypeFor(fusion, sizes));
      if (!traits.isElementwise())
        emitReduction(kernel, traits, *chosen, sizes);
      else if (chosen->stage)
        emitTranspose(kernel, traits, *chosen);
      else
        emitElementwise(kernel, traits, *chosen);
      // A load with an unused element would look shared to `--merge-copies`.
      kernel.function.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
        if (isOpTriviallyDead(op))
          op->erase();
      });
    }
  }
};

} // namespace
} // namespace solder
