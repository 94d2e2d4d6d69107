#include "passes/Passes.h"
#include "passes/gpu/Schedule.h"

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
      if (failed(checkEmittable(fusion)))
        return signalPassFailure();
      std::optional<gpu::Words> chosen = gpu::wordsOn(fusion);
      if (!chosen) {
        fusion.emitError("has no schedule; run --choose-schedules first");
        return signalPassFailure();
      }
      gpu::Traits traits(fusion, sizes);
      const gpu::Schedule schedule = gpu::scheduleFrom(*chosen, traits);
      const bool countsPoints = !std::holds_alternative<gpu::TileSchedule>(schedule);
      KernelBuilder kernel(fusion, "kernel" + std::to_string(count++),
                           indexTypeFor(fusion, sizes, countsPoints));
      std::visit([&](const auto &each) { emit(kernel, traits, each, sizes); }, schedule);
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
