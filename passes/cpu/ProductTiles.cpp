#include "passes/cpu/ProductTiles.h"

using namespace mlir;
using solder::expr::FusionOp;

namespace solder::cpu {
namespace {

constexpr int64_t kTypicalSize = 1024;
/// Dot products are for this many scalars at most. Each of those meets a few of the other side's
/// rows, over a stretch that is long enough to hide the merging of the lanes.
constexpr int64_t kFewScalars = 16, kDotRows = 4, kDotDepth = 2048;
/// A task's packed scalars and its sums fit the second-level cache together.
constexpr int64_t kTaskScalars = 144, kTaskVectors = 192;
/// Tasks shrink until there are so many, while each is worth packing for and waking a thread for.
constexpr int64_t kEnoughTasks = 16, kLeastPoints = 16384;

int64_t typical(const Formula &size) { return size.asConstant().value_or(kTypicalSize); }

} // namespace

std::optional<ProductTiles> ProductTiles::choose(const FusionAnalysis &analysis, Sizes &sizes,
                                                 const Isa &isa) {
  std::optional<Products> products = Products::find(analysis);
  const Formula columns = FusionOp(analysis.fusion).getColumns();
  if (!products || sizes.isSmall(columns, kShortProduct - 1) ||
      !llvm::all_equal(llvm::map_range(products->sides[0].factors, std::mem_fn(&Value::getType))))
    return std::nullopt;
  for (Products::Side &side : products->sides)
    if (side.axis.digits.empty())
      side.axis.digits.push_back({0, 1});
  ProductTiles tiles{.outer = products->batch, .element = products->sides[0].factors[0].getType()};
  const int lanes = 2 * isa.registerBytes() / expr::bytesOf(tiles.element);

  // Vectors should lie along the output, if that fills them.
  auto merit = [&](const Digit &digit) {
    const bool isContiguous = llvm::any_of(analysis.accesses, [&](const Access &access) {
      return access.isWrite && analysis.strideOf(access, FusionOp::kRow, digit.weight) == 1;
    });
    const int64_t extent = sizes.hint(digit.extent);
    return std::pair(isContiguous && extent >= lanes, extent);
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
  auto isCostly = [&](const Side &side, const Side &other) {
    return side.product.isCostlyToGather(analysis, side.axis, other.axis.extent, sizes);
  };
  if (sizes.isSmall(tiles.vectors.axis.extent, lanes / 2 - 1) ||
      isCostly(tiles.vectors, tiles.scalars) || isCostly(tiles.scalars, tiles.vectors))
    return std::nullopt;

  tiles.lanes = lanes;
  tiles.takesDots = tiles.vectors.liesAlongColumns && tiles.scalars.liesAlongColumns &&
                    sizes.isSmall(tiles.scalars.axis.extent, kFewScalars);
  // A vector times a matrix that lies across it is a plain reduction down the columns.
  if (!tiles.takesDots && sizes.isSmall(tiles.scalars.axis.extent, 1))
    return std::nullopt;
  tiles.depth = tiles.takesDots ? kDotDepth : tiles.depth;

  // Three quarters of the registers hold sums.
  const int64_t mostRows = (isa.hasAvx512 ? 24 : 12) / (tiles.takesDots ? kDotRows : 2);
  auto evenShare = [](int64_t total, int64_t most) {
    return llvm::divideCeilSigned(total, llvm::divideCeilSigned(std::max<int64_t>(total, 1), most));
  };
  const int64_t rows =
      tiles.scalars.axis.extent.asConstant().value_or(tiles.takesDots ? kFewScalars : kTypicalSize);
  tiles.vectors.tile = tiles.takesDots ? kDotRows : lanes;
  tiles.scalars.tile = int(evenShare(rows, mostRows));
  const int64_t room = std::min<int64_t>(2, std::ssize(analysis.folds));
  auto taskOf = [&](const Side &side, int64_t most, int64_t multiple) {
    const std::optional<int64_t> extent = side.axis.extent.asConstant();
    return int64_t(llvm::alignTo(extent ? evenShare(*extent, most) : most, multiple));
  };
  tiles.scalars.task =
      taskOf(tiles.scalars, tiles.takesDots ? kFewScalars : kTaskScalars, tiles.scalars.tile);
  // Lanes that run along an axis start each task on a whole vector.
  if (!tiles.scalars.liesAlongColumns && tiles.scalars.tasks() != 1)
    tiles.scalars.task =
        int64_t(llvm::alignTo(tiles.scalars.task, std::lcm(tiles.scalars.tile, lanes)));
  tiles.vectors.task = taskOf(tiles.vectors, kTaskVectors / room, lanes);

  const int64_t others =
      typical(tiles.outer.extent()) * tiles.scalars.tasks().asConstant().value_or(1);
  auto areFew = [&] { return others * typical(tiles.vectors.tasks()) < kEnoughTasks; };
  const int64_t narrowest = tiles.takesDots
                                ? std::max<int64_t>(lanes, kLeastPoints / typical(columns))
                                : kTaskVectors / 3;
  while (areFew() && tiles.vectors.task - lanes >= narrowest)
    tiles.vectors.task -= lanes;
  // Only a plain reduction splits its columns among tasks.
  if (areFew() && !sizes.atMost(columns, kLongProduct))
    return std::nullopt;
  return tiles;
}

} // namespace solder::cpu
