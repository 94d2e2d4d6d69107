// Which products are worth tiles. The limits are where the other kernels were as fast on an H100.

#include "dialects/kernel/TileOps.h"
#include "passes/gpu/product/HalfProducts.h"
#include "passes/gpu/tile/Layout.h"

using namespace mlir;

namespace solder::gpu {
namespace {

constexpr int64_t kManyTiles = 128;

class Weigher {
public:
  Weigher(const TiledProduct &product, Sizes &sizes)
      : product(product), format(product.format), sizes(sizes), rows(product.rows().extent()),
        columns(product.columns().extent()), depth(product.depth()), outer(product.outer.extent()) {
  }

  /// Each answer about a symbolic size is a guard, so those that settle the most sizes come first.
  bool isWorthTiles(bool orBrief) {
    auto isAlwaysShort = [&](const Formula &x) { return x.isConstant() && !exceeds(x, veryFew()); };
    return !isAlwaysShort(rows) && !isAlwaysShort(columns) && (orBrief || !isBrief()) &&
           isLarge() && isInRange();
  }

private:
  bool isLarge() {
    if (isLong(rows) && isLong(columns))
      return true;
    if (!format.isHalf() && !format.isByteFloat())
      return isThin(product.lefts.front(), columns) || isThin(product.rights.front(), rows);
    // These have another kernel on tensor cores, for a few rows.
    const bool hasRows = product.kind == TiledProduct::Kind::plain
                             ? exceeds(rows, kManyTiles * kManyTiles * kGroupRows)
                             : isLong(rows);
    return hasRows && exceeds(columns, kShortProduct - 1);
  }

  /// Without tensor cores, a plain reduction starts sooner and isn't much slower.
  bool isBrief() {
    constexpr int64_t kFewTerms = 1 << 26;
    return !format.hasTensorCores() && product.kind == TiledProduct::Kind::plain &&
           !exceeds(outer * rows * columns * depth, kFewTerms);
  }

  bool isInRange() {
    // Tile maps and their coordinates have 32 bits.
    constexpr int64_t kLongestAxis = int64_t(1) << 30;
    return exceeds(depth, kShortProduct - 1) &&
           llvm::none_of(std::array{rows, columns, depth, outer},
                         [&](const Formula &x) { return exceeds(x, kLongestAxis); });
  }

  bool exceeds(const Formula &size, int64_t bound) { return !sizes.atMost(size, bound); }
  int64_t veryFew() const { return format.suitsGroups() ? 2 : 8; }

  /// A short side fills only part of a tile, which is worth it once there are many tiles.
  bool isLong(const Formula &side) {
    return exceeds(side, kGroupRows) ||
           (exceeds(outer, kManyTiles - 1) && exceeds(side, kGroupRows / 2));
  }

  /// Whether a large factor meets enough places of a small one.
  bool isThin(const Factor &large, const Formula &shortSide) {
    constexpr int64_t kFewElements = 1 << 18, kDeep = 1024;
    const Formula places = large.places.extent(), elements = places * depth;
    // To store a factor that isn't in memory yet might take far more than the job's size.
    expr::ReadOp read = format.readBehind(large.value);
    if (!read || sizes.hint(elements) >
                     sizes.hint(read.getBuffer().getDefiningOp<expr::BufferOp>().getSize()))
      return false;
    if (!exceeds(shortSide, veryFew()) || !exceeds(elements * outer, kFewElements))
      return false;
    if (isLong(places))
      return format.hasTensorCores() || exceeds(shortSide, kShortProduct) || exceeds(depth, kDeep);
    return exceeds(shortSide, kGroupRows / 2) && exceeds(places, kGroupRows / 2) &&
           exceeds(depth, kDeep);
  }

  const TiledProduct &product;
  const Format &format;
  Sizes &sizes;
  const Formula rows, columns, depth, outer;
};

bool fitsSharedMemory(const TiledProduct &product, const runtime::Target &target) {
  return TileLayout(product, TileSchedule::smallestFor(product)).bytes() <=
         target.sharedBytesPerBlock;
}

} // namespace

std::optional<TiledProduct> TiledProduct::findLarge(const FusionAnalysis &analysis, Sizes &sizes,
                                                    bool orBrief) {
  std::optional<TiledProduct> product = find(analysis, sizes);
  if (!product)
    return std::nullopt;
  const bool isWorthTiles = Weigher(*product, sizes).isWorthTiles(orBrief);
  const runtime::Target target = targetOf(analysis.fusion->getParentOfType<ModuleOp>());
  return isWorthTiles && fitsSharedMemory(*product, target) ? product : std::nullopt;
}

std::optional<TiledProduct> TiledProduct::findAssigned(const FusionAnalysis &analysis, Sizes &sizes,
                                                       bool orBrief) {
  return analysis.dot && !HalfProducts::find(analysis) ? find(analysis, sizes)
                                                       : findLarge(analysis, sizes, orBrief);
}

} // namespace solder::gpu
