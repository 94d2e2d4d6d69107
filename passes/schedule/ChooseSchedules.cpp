#include "passes/Passes.h"
#include "passes/schedule/Scheduler.h"

using namespace mlir;

namespace solder {
#define GEN_PASS_DEF_CHOOSESCHEDULES
#include "passes/Passes.h.inc"
namespace {

struct ChooseSchedules : impl::ChooseSchedulesBase<ChooseSchedules> {
  using ChooseSchedulesBase::ChooseSchedulesBase;

  void runOnOperation() override {
    llvm::StringMap<StringRef> forced;
    for (StringRef entry : schedules)
      forced.insert(entry.split('='));
    Sizes sizes(getOperation());
    Builder b(&getContext());
    for (auto fusion : getOperation().getOps<expr::FusionOp>()) {
      if (fusion->hasAttr(kScheduleAttr))
        continue;
      if (batchInvariant)
        fusion->setAttr(schedule::kInvariantAttr, b.getUnitAttr());
      schedule::Scheduler scheduler(fusion, sizes, {crossBlock, batchInvariant});
      // The key must not depend on rewrites that a schedule has led to.
      auto earlier = fusion->getAttrOfType<StringAttr>(kTuningKeyAttr);
      std::string key = earlier ? earlier.str() : scheduler.tuningKey();
      Schedule schedule = scheduler.propose();
      StringRef text = forced.lookup(forced.contains(key) ? key : "*");
      // "unfused" was the fuser's to honour.
      if (auto word = schedule.update(text == "unfused" ? "" : text)) {
        fusion.emitError("cannot read '")
            << *word << "' in a schedule; one looks like '" << schedule.str() << "'";
        return signalPassFailure();
      }
      schedule = scheduler.legalize(schedule);
      SmallVector<std::string> candidates = scheduler.candidates(schedule);
      fusion->setAttr(kScheduleAttr, b.getStringAttr(schedule.str()));
      fusion->setAttr(kTuningKeyAttr, b.getStringAttr(key));
      fusion->setAttr(kCandidatesAttr,
                      b.getStrArrayAttr(llvm::to_vector_of<StringRef>(candidates)));
    }
  }
};

} // namespace
} // namespace solder
