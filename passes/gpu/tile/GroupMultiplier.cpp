// On sm_90 the tensor cores read tiles from shared memory while the warps go on.

#include "passes/gpu/tile/Multiplier.h"

using namespace mlir;

namespace solder::gpu {
namespace {

class GroupMultiplier final : public Multiplier {
public:
  explicit GroupMultiplier(const TileMemory &memory) : Multiplier(memory) {}

  Values multiply(const Left &left, const Tile &right, int columns, int depth, ValueRange before,
                  Value adds) override {
    const size_t each = columns / 2;
    Values sums;
    for (size_t layer = 0; layer < left.count(); ++layer) {
      const Tile *tile = left.words.empty() ? &left.layers[layer] : nullptr;
      auto product = kernel::GroupMmaOp::create(
          b, SmallVector<Type>(each, format.sum), format.element,
          depth * format.bytes() / kernel::kStepBytes, memory.tiles,
          tile ? Value(tile->byte) : Value(), tile ? tile->shape->pitch() : 0,
          tile && tile->shape->array.isTransposed, left.words, right.byte, right.shape->pitch(),
          right.shape->array.isTransposed,
          before.empty() ? before : before.slice(layer * each, each), adds, format.isUnsigned[0],
          format.isUnsigned[1]);
      llvm::append_range(sums, product.getResults());
    }
    return sums;
  }

  Values await(int pending, ValueRange sums) override {
    return kernel::AwaitMmaOp::create(b, sums.getTypes(), pending, sums).getResults();
  }
};

} // namespace

std::unique_ptr<Multiplier> Multiplier::ofGroups(const TileMemory &memory) {
  return std::make_unique<GroupMultiplier>(memory);
}

} // namespace solder::gpu
