// Every warp loads its fragments from the tiles, and multiplies them by `mma.sync`.

#include "passes/gpu/tile/Multiplier.h"

using namespace mlir;

namespace solder::gpu {
namespace {

/// The rows of the matrices that `kernel.load_matrices` loads, and the columns of an `mma`.
constexpr int kSide = 8;

class WarpMultiplier final : public Multiplier {
public:
  WarpMultiplier(const TileMemory &memory, bool isForAnyCard)
      : Multiplier(memory), isForAnyCard(isForAnyCard),
        stepDepth(std::max(kSide, kernel::kStepBytes / format.bytes())) {}

  Values multiply(const Left &left, const Tile &right, int columns, int depth, ValueRange before,
                  Value adds) override {
    Values sums = orZeros(before, adds, left, columns);
    const Formula firstRow = memory.thread / kWarpSize * kWarpRows;
    for (int step = 0; step < depth / stepDepth; ++step) {
      SmallVector<Values, 2> talls;
      for (const Tile &layer : left.layers)
        talls.push_back(wordsAt(layer, firstRow, step, /*isTall=*/true));
      if (talls.empty())
        talls.emplace_back(ArrayRef(left.words).slice(size_t(4) * step, 4));
      for (int column = 0; column < columns; column += 2 * kSide) {
        const Values flats = wordsAt(right, column, step, /*isTall=*/false);
        for (auto [layer, tall] : llvm::enumerate(talls))
          for (size_t half = 0; half < 2; ++half)
            addProduct(tall, &flats[2 * half], &sums[(layer * columns + column) / 2 + 4 * half]);
      }
    }
    return sums;
  }

private:
  void addProduct(ArrayRef<Value> tall, const Value *flat, Value *sums) {
    auto product =
        kernel::MmaOp::create(b, format.element, tall[0], tall[1], tall[2], tall[3], flat[0],
                              flat[1], sums[0], sums[1], sums[2], sums[3], format.isUnsigned[0],
                              format.isUnsigned[1], isForAnyCard && format.element.isF64());
    llvm::copy(product->getResults(), sums);
  }

  /// For 16 places from `first` on: the words of one tall side, or of two flat ones.
  Values wordsAt(const Tile &tile, const Formula &first, int step, bool isTall) {
    if (format.element.isF64()) {
      Values words = doublesAt(tile, first, step);
      if (isTall)
        std::swap(words[1], words[2]);
      return words;
    }
    // Each lane names a line of one of four matrices.
    const Formula line = memory.thread % kSide, matrix = memory.thread / kSide % 4;
    const Formula place = first + (isTall ? matrix % 2 : matrix / 2) * kSide;
    const Formula depth =
        ((isTall ? matrix / 2 : matrix % 2) + int64_t(2) * step) * (stepDepth / 2);
    const bool isTransposed = tile.shape->array.isTransposed;
    const TileMemory::Address address =
        isTransposed ? memory.at(tile, place, depth + line) : memory.at(tile, place + line, depth);
    Values words = kernel::LoadMatricesOp::create(b, SmallVector<Type>(4, b.getI32Type()),
                                                  memory.tiles, address.whole(), isTransposed)
                       ->getResults();
    for (Value &word : words)
      word = format.isTf32 ? readyForTf32({b, word}) : word;
    return words;
  }

  /// A sum may take its terms in any order. In this one, lanes of neighbouring places meet in no
  /// bank.
  Values doublesAt(const Tile &tile, const Formula &first, int step) {
    const Formula depth = memory.thread % kQuadLanes * 4 + int64_t(2) * step;
    Values words;
    for (const int half : {0, kSide}) {
      const Formula place = first + memory.thread % kWarpSize / kQuadLanes + half;
      if (!tile.shape->array.isTransposed)
        words.append(memory.load(tile, place, depth, 2));
      for (int next = 0; tile.shape->array.isTransposed && next < 2; ++next)
        words.append(memory.load(tile, place, depth + next, 1));
    }
    return words;
  }

  /// The tensor cores cut off the lower bits, which would make all terms too small. This adds half
  /// of their last place first.
  static Value readyForTf32(const Scalar &bits) {
    constexpr int kHalfPlace = 0x1000, kNan = 0x7fffffff;
    const Scalar real = bits.bitcast(bits.builder().getF32Type());
    return select(isNan(real), bits.like(kNan), bits + bits.like(kHalfPlace));
  }

  const bool isForAnyCard;
  const int stepDepth;
};

} // namespace

std::unique_ptr<Multiplier> Multiplier::ofWarps(const TileMemory &memory, bool isForAnyCard) {
  return std::make_unique<WarpMultiplier>(memory, isForAnyCard);
}

} // namespace solder::gpu
