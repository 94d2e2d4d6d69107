#include "passes/gpu/Schedule.h"

namespace solder::gpu {

Words propose(const Problem &problem) {
  if (problem.traits->isOrdered())
    return Words::of(proposeScan(problem));
  if (!problem.traits->isElementwise())
    return Words::of(proposeRows(problem));
  return std::visit([](auto schedule) { return Words::of(schedule); }, proposeMap(problem));
}

Schedule scheduleFrom(const Words &words, const Traits &traits) {
  if (traits.isOrdered())
    return words.as<ScanSchedule>();
  if (!traits.isElementwise())
    return words.as<RowSchedule>();
  if (words.get("stage").value_or(0) != 0 && traits.transposedAxis())
    return words.as<TransposeSchedule>();
  return words.as<MapSchedule>();
}

std::optional<Words> wordsOn(expr::FusionOp fusion) {
  Words words;
  std::optional<llvm::StringRef> text = fusion.getSchedule();
  return text && !words.update(*text) ? std::optional(words) : std::nullopt;
}

} // namespace solder::gpu
