#include "passes/Passes.h"
#include "passes/cpu/Schedule.h"
#include "passes/host/Passes.h"

using namespace mlir;

namespace solder {

#define GEN_PASS_DEF_CHOOSECPUSCHEDULES
#include "passes/host/Passes.h.inc"

namespace {

struct ChooseCpuSchedules : impl::ChooseCpuSchedulesBase<ChooseCpuSchedules> {
  using Base::Base;

  void runOnOperation() override {
    Sizes sizes(getOperation());
    const cpu::Isa isa(getOperation());
    for (auto fusion : getOperation().getOps<expr::FusionOp>()) {
      const FusionAnalysis analysis(fusion, sizes);
      const cpu::Schedule chosen = chooseSchedule(analysis, sizes, isa, {batchInvariant, schedule});
      fusion.setSchedule(chosen.str());
      fusion.setRowInCache(!chosen.isSplit);
    }
  }
};

} // namespace
} // namespace solder
