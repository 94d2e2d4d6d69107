#include "passes/Passes.h"
#include "passes/gpu/Schedule.h"

using namespace mlir;

namespace solder {
#define GEN_PASS_DEF_CHOOSESCHEDULES
#include "passes/Passes.h.inc"
namespace {

using gpu::Words;

/// Legalizes a schedule, and leaves it on the fusion with the others that are worth timing.
template <typename Schedule>
void settle(expr::FusionOp fusion, const gpu::Problem &problem, const Schedule &wanted) {
  Schedule chosen = legalize(problem, wanted);
  SmallVector<std::string> candidates = {Words::of(chosen).str()};
  if (!problem.settings.batchInvariant) {
    for (const Schedule &other : variationsOf(chosen))
      if (std::string text = Words::of(other).str(); !llvm::is_contained(candidates, text))
        candidates.push_back(text);
    const gpu::Traits &traits = *problem.traits;
    if (std::is_same_v<Schedule, gpu::ProductSchedule> && !traits.dot)
      candidates.emplace_back("cores:plain");
    else if (!std::is_same_v<Schedule, gpu::TileSchedule> && !traits.isElementwise() &&
             (!traits.isOrdered() || traits.dot))
      candidates.emplace_back("unfused");
  }
  fusion.setSchedule(candidates.front());
  fusion.setCandidatesAttr(
      Builder(fusion).getStrArrayAttr(llvm::to_vector_of<StringRef>(candidates)));
}

struct ChooseSchedules : impl::ChooseSchedulesBase<ChooseSchedules> {
  using ChooseSchedulesBase::ChooseSchedulesBase;

  void runOnOperation() override {
    llvm::StringMap<StringRef> forced;
    for (StringRef entry : schedules)
      forced.insert(entry.split('='));
    Sizes sizes(getOperation());
    for (auto fusion : getOperation().getOps<expr::FusionOp>()) {
      if (fusion.getSchedule())
        continue;
      fusion.setBatchInvariant(batchInvariant);
      gpu::Problem problem(fusion, sizes, {crossBlock, batchInvariant});
      // The key must not depend on rewrites that a schedule has led to.
      if (!fusion.getTuningKey())
        fusion.setTuningKey(problem.tuningKey());
      StringRef key = *fusion.getTuningKey();
      StringRef text = forced.lookup(forced.contains(key) ? key : "*");
      // "unfused" was the fuser's to honour.
      text = text == "unfused" ? "" : text;
      Words wishes;
      const std::optional<std::string> word = wishes.update(text);
      Words words = gpu::propose(problem, wishes);
      if (word) {
        fusion.emitError("cannot read '")
            << *word << "' in a schedule; one looks like '" << words.str() << "'";
        return signalPassFailure();
      }
      const int cores = words.get("cores").value_or(0);
      if (cores == 0 && problem.traits->dot) {
        fusion.emitError("no kind of kernel can take this dot product");
        return signalPassFailure();
      }
      words.update(text);
      words.set("cores", cores);
      std::visit([&](const auto &wanted) { settle(fusion, problem, wanted); },
                 gpu::scheduleFrom(words, *problem.traits));
    }
  }
};

} // namespace
} // namespace solder
