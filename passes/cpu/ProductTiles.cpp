#include "passes/cpu/ProductTiles.h"

using namespace mlir;
using solder::expr::FusionOp;

namespace solder::cpu {
namespace {

constexpr int64_t kTypicalSize = 1024;
/// With less reuse, or fewer columns, packing costs more than it saves.
constexpr int64_t kLeastReuse = 4, kLeastColumns = 16;
/// A task's packed scalars and its sums fit the second-level cache together.
constexpr int64_t kTaskScalars = 144, kTaskVectors = 192;
/// Tasks shrink, down to a third of that, until there are so many.
constexpr int64_t kEnoughTasks = 16;

int64_t typical(const Formula &size) { return size.asConstant().value_or(kTypicalSize); }

} // namespace

std::optional<ProductTiles> ProductTiles::choose(const FusionAnalysis &analysis, Sizes &sizes,
                                                 const Isa &isa) {
  std::optional<Products> products = Products::find(analysis);
  if (!products || typical(FusionOp(analysis.fusion).getColumns()) < kLeastColumns ||
      llvm::any_of(products->sides, [](const auto &side) { return side.axis.digits.empty(); }) ||
      !llvm::all_equal(llvm::map_range(products->sides[0].factors, std::mem_fn(&Value::getType))))
    return std::nullopt;
  ProductTiles tiles{.outer = products->batch, .element = products->sides[0].factors[0].getType()};
  const int lanes = 2 * isa.registerBytes() / expr::bytesOf(tiles.element);

  // Vectors should lie along the output, if that fills them.
  auto merit = [&](const Digit &digit) {
    const bool isContiguous = llvm::any_of(analysis.accesses, [&](const Access &access) {
      return access.isWrite && analysis.strideOf(access, FusionOp::kRow, digit.weight) == 1;
    });
    return std::pair(isContiguous && typical(digit.extent) >= lanes, typical(digit.extent));
  };
  for (auto [side, product] :
       llvm::zip(std::array{&tiles.vectors, &tiles.scalars}, products->sides)) {
    const Digit *best = std::ranges::max_element(product.axis.digits, {}, merit);
    *side = {product, *best};
    for (const Digit &digit : product.axis.digits)
      if (&digit != best)
        tiles.outer.digits.push_back(digit);
    const Access *guide = product.guideIn(analysis);
    side->liesAlongColumns = !guide || analysis.strideOf(*guide, FusionOp::kColumn) == 1 ||
                             analysis.strideOf(*guide, FusionOp::kRow, best->weight) != 1;
  }
  if (merit(tiles.vectors.axis) < merit(tiles.scalars.axis))
    std::swap(tiles.vectors, tiles.scalars);
  if (sizes.isSmall(tiles.scalars.axis.extent, kLeastReuse - 1) ||
      2 * typical(tiles.vectors.axis.extent) < lanes)
    return std::nullopt;

  // Each row of a tile takes two registers, and the factors need three more.
  const int64_t mostRows = isa.hasAvx512 ? 12 : 6, rows = typical(tiles.scalars.axis.extent);
  auto evenShare = [](int64_t total, int64_t most) {
    return llvm::divideCeilSigned(total, llvm::divideCeilSigned(total, most));
  };
  tiles.vectors.tile = lanes;
  tiles.scalars.tile = int(evenShare(rows, mostRows));
  const int64_t room = std::min<int64_t>(2, std::ssize(analysis.folds));
  for (auto [side, most] :
       {std::pair(&tiles.scalars, kTaskScalars), std::pair(&tiles.vectors, kTaskVectors / room)}) {
    const Formula &extent = side->axis.extent;
    side->task = int64_t(llvm::alignTo(
        extent.isConstant() ? evenShare(extent.constantTerm(), most) : most, side->tile));
  }
  const int64_t others =
      typical(tiles.outer.extent()) * tiles.scalars.tasks().asConstant().value_or(1);
  while (others * typical(tiles.vectors.tasks()) < kEnoughTasks &&
         tiles.vectors.task - lanes >= kTaskVectors / 3)
    tiles.vectors.task -= lanes;
  return tiles;
}

} // namespace solder::cpu
