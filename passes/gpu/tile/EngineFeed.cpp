// On sm_90 one thread asks the copy engine for whole panels.

#include "passes/gpu/tile/Feed.h"

using namespace mlir;

namespace solder::gpu {
namespace {

class EngineFeed final : public Feed {
public:
  EngineFeed(const TileMemory &memory, const TileLayout &layout) : Feed(memory) {
    for (const RingLayout &ring : layout.rings)
      for (const TileShape &shape : ring.shapes)
        maps[&shape] = mapOf(shape);
  }

  void load(ArrayRef<Tile> tiles, ArrayRef<Corner> corners, Value barrier) override {
    const int bytes =
        llvm::sum_of(llvm::map_range(tiles, [](const Tile &x) { return x.shape->bytes(); }));
    kernel::MbarrierArriveOp::create(b, memory.barriers, barrier, bytes, Value());
    for (auto [tile, corner] : llvm::zip_equal(tiles, corners)) {
      const TileShape &shape = *tile.shape;
      for (int panel = 0; panel < shape.panels; ++panel) {
        expr::Formulas at = {corner.depth, corner.place};
        if (shape.array.isTransposed)
          std::swap(at[0], at[1]);
        at[0] = at[0] + int64_t(panel) * shape.width;
        llvm::append_range(at, corner.outer);
        const Values words =
            llvm::map_to_vector(at, [&](const Formula &x) -> Value { return memory.word(x); });
        kernel::LoadTileOp::create(b, maps.at(&shape), words, memory.tiles,
                                   tile.byte + tile.byte.like(panel * shape.pitch()),
                                   memory.barriers, barrier);
      }
    }
  }

private:
  Value mapOf(const TileShape &shape) {
    KernelBuilder &kernel = memory.kernel;
    const Factor::Array &array = shape.array;
    Values extents = {kernel.size(shape.factor->depth.extent()),
                      kernel.size(shape.factor->places.extent())};
    if (array.isTransposed)
      std::swap(extents[0], extents[1]);
    Values strides = {kernel.size(array.pitch)};
    for (const Factor::Array::Outer &axis : array.outer) {
      extents.push_back(kernel.size(axis.extent));
      strides.push_back(kernel.size(axis.stride));
    }
    const Value buffer = kernel.buffer(array.buffer), offset = kernel.size(array.offset);
    return kernel::TileMapOp::create(b, b.getI64Type(), buffer, offset, extents, strides,
                                     shape.lines, memory.format.isTf32);
  }

  DenseMap<const TileShape *, Value> maps;
};

} // namespace

std::unique_ptr<Feed> Feed::ofEngine(const TileMemory &memory, const TileLayout &layout) {
  return std::make_unique<EngineFeed>(memory, layout);
}

} // namespace solder::gpu
