// On other cards the producer's lanes copy 16 bytes each.

#include "passes/gpu/tile/Feed.h"

using namespace mlir;

namespace solder::gpu {
namespace {

constexpr int kLineChunks = kLineBytes / kMaxAccessBytes;

class LaneFeed final : public Feed {
public:
  explicit LaneFeed(const TileMemory &memory) : Feed(memory) {}

  void load(ArrayRef<Tile> tiles, ArrayRef<Corner> corners, Value barrier) override {
    for (auto [tile, corner] : llvm::zip_equal(tiles, corners))
      loadTile(tile, corner);
    kernel::MbarrierAfterCopiesOp::create(b, memory.barriers, barrier);
  }

private:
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

    const int elements = shape.width / kLineChunks, bytes = memory.format.bytes();
    const Formula chunk = memory.thread % kLineChunks;
    for (int panel = 0; panel < shape.panels; ++panel) {
      const Formula along = first[0] + chunk * elements + int64_t(panel) * shape.width;
      const Scalar left = memory.word(extents[0] - along);
      const Scalar filled =
          minimum(maximum(left, left.like(0)), left.like(elements)) * left.like(bytes);
      // What lies outside is not read, but its address should be valid.
      const Formula inside = Formula::min(along, (extents[0] - 1) / elements * elements);
      for (int start = 0; start < shape.lines; start += kLinesAtOnce) {
        const Formula line = memory.thread / kLineChunks + start, across = first[1] + line;
        const Scalar exists(b, index.less(across, extents[1]));
        const Formula source =
            origin + inside +
            (exists ? Formula::min(across, extents[1] - 1) : across) * array.pitch;
        const Value count = exists ? select(exists, filled, filled.like(0)) : filled;
        const Scalar address = index.emit(source);
        const Scalar target = memory.inLine(tile, line, along - first[0]).whole();
        kernel::FillChunkOp::create(b, memory.kernel.buffer(array.buffer), address, count,
                                    memory.tiles, target);
      }
    }
  }
};

} // namespace

std::unique_ptr<Feed> Feed::ofLanes(const TileMemory &memory) {
  return std::make_unique<LaneFeed>(memory);
}

} // namespace solder::gpu
