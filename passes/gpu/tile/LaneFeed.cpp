// On other cards the producer's lanes copy 16 bytes each, and every warp loads its fragments from
// the tiles.

#include "passes/gpu/tile/Feed.h"

using namespace mlir;

namespace solder::gpu {
namespace {

constexpr int kLineChunks = kLineBytes / kMaxAccessBytes;
/// The side of the matrices that `kernel.load_matrices` loads.
constexpr int kMatrixSide = 8;

class LaneFeed final : public Feed {
public:
  explicit LaneFeed(const Context &context) : Feed(context) {
    noteMechanism(context.kernel.function, "tiles by cp.async and mma.sync");
  }

  void load(ArrayRef<Tile> tiles, ArrayRef<Corner> corners, Value barrier) override {
    for (auto [tile, corner] : llvm::zip_equal(tiles, corners))
      loadTile(tile, corner);
    kernel::MbarrierAfterCopiesOp::create(b, context.barriers, barrier);
  }

  Values multiply(const Tile &left, ValueRange words, const Tile &right, int columns, int depth,
                  ValueRange before) override {
    constexpr int kSide = 2 * kMatrixSide;
    Values sums = before;
    sums.resize(columns / 2, Scalar::real(b, b.getF32Type(), 0));
    const Formula matrix = context.thread / kMatrixSide % 4;
    const Formula low = matrix % 2 * kMatrixSide, high = matrix / 2 * kMatrixSide;
    for (int step = 0; step < depth; step += kSide) {
      const ValueRange tall =
          words.empty()
              ? matricesAt(left, context.thread / kWarpSize * kWarpRows + low, high + step)
              : words.slice(step / 4, 4);
      for (int column = 0; column < columns; column += kSide) {
        const ValueRange flat = matricesAt(right, high + column, low + step);
        for (size_t half = 0; half < 2; ++half) {
          Value *own = &sums[column / 2 + 4 * half];
          llvm::copy(kernel::MmaOp::create(b, context.format, tall[0], tall[1], tall[2], tall[3],
                                           flat[2 * half], flat[2 * half + 1], own[0], own[1],
                                           own[2], own[3])
                         ->getResults(),
                     own);
        }
      }
    }
    return sums;
  }

  Values await(int /*pending*/, ValueRange sums) override {
    kernel::SyncWarpOp::create(b);
    return sums;
  }

private:
  /// Where chunk `chunk` of a line lies in its panel.
  Scalar swizzled(const Formula &line, const Formula &chunk) {
    const Scalar place = word(chunk) ^ word(line % kLineChunks);
    return word(line * kLineBytes) + place * place.like(kMaxAccessBytes);
  }

  void loadTile(const Tile &tile, const Corner &corner) {
    constexpr int kLinesAtOnce = kGroupThreads / kLineChunks;
    const TileShape &shape = *tile.shape;
    const Factor::Array &array = shape.array;
    std::array<Formula, 2> first = {corner.depth, corner.place};
    std::array<Formula, 2> extents = {shape.factor->depth.extent(), shape.factor->places.extent()};
    if (array.isTransposed) {
      std::swap(first[0], first[1]);
      std::swap(extents[0], extents[1]);
    }
    Formula origin = array.offset;
    for (auto [axis, coordinate] : llvm::zip_equal(array.outer, corner.outer))
      origin = origin + coordinate * axis.stride;

    const int elements = shape.width / kLineChunks, bytes = expr::bytesOf(context.format);
    const Formula chunk = context.thread % kLineChunks;
    for (int panel = 0; panel < shape.panels; ++panel) {
      const Formula along = first[0] + chunk * elements + int64_t(panel) * shape.width;
      const Scalar left = word(extents[0] - along);
      const Scalar filled =
          minimum(maximum(left, left.like(0)), left.like(elements)) * left.like(bytes);
      // What lies outside is not read, but its address should be valid.
      const Formula inside = Formula::min(along, (extents[0] - 1) / elements * elements);
      for (int start = 0; start < shape.lines; start += kLinesAtOnce) {
        const Formula line = context.thread / kLineChunks + start, across = first[1] + line;
        const Scalar exists(b, index.less(across, extents[1]));
        const Formula source =
            origin + inside +
            (exists ? Formula::min(across, extents[1] - 1) : across) * array.pitch;
        const Value count = exists ? select(exists, filled, filled.like(0)) : filled;
        const Scalar address = index.emit(source), target = swizzled(line, chunk);
        kernel::FillChunkOp::create(b, context.kernel.buffer(array.buffer), address, count,
                                    context.tiles,
                                    tile.byte + target + target.like(panel * shape.pitch()));
      }
    }
  }

  /// Each lane names the corner of one of four matrices.
  ValueRange matricesAt(const Tile &tile, const Formula &place, const Formula &depth) {
    const TileShape &shape = *tile.shape;
    const bool isTransposed = shape.array.isTransposed;
    const Formula along = isTransposed ? place : depth;
    const Formula line = (isTransposed ? depth : place) + context.thread % kMatrixSide;
    const Scalar within = swizzled(line, along / kMatrixSide % kLineChunks);
    const Scalar byte = tile.byte + within + word(along / shape.width * shape.pitch());
    return kernel::LoadMatricesOp::create(b, SmallVector<Type>(4, b.getI32Type()), context.tiles,
                                          byte, isTransposed)
        ->getResults();
  }
};

} // namespace

std::unique_ptr<Feed> Feed::ofLanes(const Context &context) {
  return std::make_unique<LaneFeed>(context);
}

} // namespace solder::gpu
