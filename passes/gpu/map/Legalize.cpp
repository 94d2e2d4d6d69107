#include "passes/gpu/map/Schedule.h"

using solder::expr::FusionOp;

namespace solder::gpu {
namespace {

int widthWithin(int wanted, int points) {
  return wanted > points ? floorPow2(points) : std::max(wanted, 1);
}

int unrollWithin(int wanted, int points, int chunkPoints) {
  return std::clamp(wanted, 1, std::max(1, points / chunkPoints));
}

} // namespace

MapSchedule legalize(const Problem &problem, const MapSchedule &wanted) {
  int points = problem.mostPoints();
  int threads = std::clamp(wanted.blockThreads, 1, kMaxBlockThreads);
  MapSchedule legal{.width = widthWithin(wanted.width, points),
                    .blockThreads = int(llvm::alignTo(threads, kWarpSize))};
  std::optional<Digit> axis = problem.traits->layerAxis();
  // Only the outermost axis can leave its last few layers over.
  const bool mayLeaveSome = axis && !problem.traits->updates.empty() &&
                            axis->weight * axis->extent == problem.traits->rows;
  if (axis && wanted.layers > 1 && wanted.layers <= points &&
      (mayLeaveSome || axis->extent.exactDiv(wanted.layers))) {
    legal.layers = wanted.layers;
    legal.width =
        int(std::gcd(axis->weight.knownDivisor(), std::min(legal.width, points / legal.layers)));
  }
  legal.unroll = unrollWithin(wanted.unroll, points, legal.width * legal.layers);
  return legal;
}

TransposeSchedule legalize(const Problem &problem, const TransposeSchedule &wanted) {
  const Traits &traits = *problem.traits;
  int width = powerOfTwoIn(widthWithin(wanted.width, problem.mostPoints()), traits.vector);
  width = int(std::gcd(traits.digitsOf(FusionOp::kRow).front().extent.knownDivisor(), width));
  int lines = powerOfTwoIn(wanted.lines, 2);
  int points = std::min(problem.mostPoints() / 2, 4 * traits.vector);
  return {
      .width = width, .unroll = unrollWithin(wanted.unroll, points, width * lines), .lines = lines};
}

} // namespace solder::gpu
