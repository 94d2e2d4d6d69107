#include "passes/gpu/Schedule.h"

namespace solder::gpu {

constexpr int kTiles = int(ProductSchedule::Cores::tiles);

Words propose(const Problem &problem, const Words &forced) {
  const std::optional<int> cores = forced.get("cores");
  // No other kernel may be able to take a large dot product.
  if (cores.value_or(kTiles) == kTiles || problem.traits->dot)
    if (std::optional<TileSchedule> tiles = proposeTiles(problem, forced))
      return Words::of(*tiles);
  if (cores != 0 || problem.traits->dot)
    if (std::optional<ProductSchedule> product = proposeProduct(problem, cores.has_value()))
      return Words::of(*product);
  if (problem.traits->isOrdered())
    return Words::of(proposeScan(problem));
  if (!problem.traits->isElementwise())
    return Words::of(proposeRows(problem));
  return std::visit([](auto schedule) { return Words::of(schedule); }, proposeMap(problem));
}

Schedule scheduleFrom(const Words &words, const Traits &traits) {
  if (words.get("cores") == kTiles)
    return words.as<TileSchedule>();
  if (words.get("cores").value_or(0) != 0)
    return words.as<ProductSchedule>();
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
