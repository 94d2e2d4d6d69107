// On sm_90 one thread asks the copy engine for whole panels, and the tensor cores read them from
// shared memory while the warps go on.

#include "passes/gpu/tile/Feed.h"

using namespace mlir;

namespace solder::gpu {
namespace {

class EngineFeed final : public Feed {
public:
  EngineFeed(const Context &context, const TileLayout &layout) : Feed(context) {
    for (const RingLayout &ring : layout.rings)
      for (const TileShape &shape : ring.shapes)
        maps[&shape] = mapOf(shape);
    noteMechanism(context.kernel.function, "tiles by TMA and wgmma");
  }

  void load(ArrayRef<Tile> tiles, ArrayRef<Corner> corners, Value barrier) override {
    const int bytes =
        llvm::sum_of(llvm::map_range(tiles, [](const Tile &x) { return x.shape->bytes(); }));
    kernel::MbarrierArriveOp::create(b, context.barriers, barrier, bytes, Value());
    for (auto [tile, corner] : llvm::zip_equal(tiles, corners)) {
      const TileShape &shape = *tile.shape;
      for (int panel = 0; panel < shape.panels; ++panel) {
        expr::Formulas at = {corner.depth, corner.place};
        if (shape.array.isTransposed)
          std::swap(at[0], at[1]);
        at[0] = at[0] + int64_t(panel) * shape.width;
        llvm::append_range(at, corner.outer);
        const Values words =
            llvm::map_to_vector(at, [&](const Formula &x) -> Value { return word(x); });
        kernel::LoadTileOp::create(b, maps.at(&shape), words, context.tiles,
                                   tile.byte + tile.byte.like(panel * shape.pitch()),
                                   context.barriers, barrier);
      }
    }
  }

  Values multiply(const Tile &left, ValueRange words, const Tile &right, int columns, int depth,
                  ValueRange sums) override {
    const bool isTile = words.empty();
    return kernel::GroupMmaOp::create(
               b, SmallVector<Type>(columns / 2, b.getF32Type()), cast<FloatType>(context.format),
               depth * expr::bytesOf(context.format) / kernel::kStepBytes, context.tiles,
               isTile ? Value(left.byte) : Value(), isTile ? left.shape->pitch() : 0,
               isTile && left.shape->array.isTransposed, words, right.byte, right.shape->pitch(),
               right.shape->array.isTransposed, sums)
        .getResults();
  }

  Values await(int pending, ValueRange sums) override {
    return kernel::AwaitMmaOp::create(b, sums.getTypes(), pending, sums).getResults();
  }

private:
  Value mapOf(const TileShape &shape) {
    KernelBuilder &kernel = context.kernel;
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
                                     shape.lines);
  }

  DenseMap<const TileShape *, Value> maps;
};

} // namespace

std::unique_ptr<Feed> Feed::ofEngine(const Context &context, const TileLayout &layout) {
  return std::make_unique<EngineFeed>(context, layout);
}

} // namespace solder::gpu
