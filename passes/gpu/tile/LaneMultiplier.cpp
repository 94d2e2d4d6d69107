// Without tensor cores, each lane adds up outer products of its own.
//
// A warp's sums are patches of 16 x 32, and a lane has 4 rows and 4 columns of each. The lanes'
// layout in `mma` would need far more loads for each sum, so they go there only at the end.

#include "passes/emit/Accesses.h"
#include "passes/gpu/tile/Multiplier.h"

using namespace mlir;

namespace solder::gpu {
namespace {

constexpr int kPatchColumns = 32, kSide = 4, kOfPatch = kSide * kSide;
constexpr int kRowLanes = kWarpRows / kSide, kColumnLanes = kPatchColumns / kSide;

class LaneMultiplier final : public Multiplier {
public:
  /// Shared memory serves twice as many lanes at once if each pair asks for the same. So lanes that
  /// differ in their first bit have the same rows, and in their second the same columns.
  explicit LaneMultiplier(const TileMemory &memory)
      : Multiplier(memory), lane(memory.thread % kWarpSize),
        row(index.name(lane / 2 % 2 + lane / 16 * 2, kRowLanes)),
        column(index.name(lane % 2 + lane / 4 % 4 * 2, kColumnLanes)) {}

  Values multiply(const Left &left, const Tile &right, int columns, int depth, ValueRange before,
                  Value adds) override {
    const Formula firstRow = memory.thread / kWarpSize * kWarpRows;
    auto addSteps = [&](const Formula &trip, ValueRange carried) {
      const Formula step = trip * kSide;
      const auto xs = llvm::map_to_vector(left.layers, [&](const Tile &layer) {
        return squareAt(layer, firstRow, row, kRowLanes, step);
      });
      SmallVector<Square, 4> ys;
      for (int first = 0; first < columns; first += kPatchColumns)
        ys.push_back(squareAt(right, first, column, kColumnLanes, step));
      Values sums = carried;
      for (auto [patch, y] : llvm::enumerate(ys))
        for (int next = 0; next < kSide; ++next)
          for (auto [layer, x] : llvm::enumerate(xs))
            addOuterProduct(x[next], y[next], &sums[(layer * ys.size() + patch) * kOfPatch]);
      return sums;
    };
    return index.loop(depth / kSide, orZeros(before, adds, left, columns), addSteps);
  }

  Values arrange(const TileShape &left, const TileShape &right, const Formula &warp,
                 ValueRange sums) override {
    // An odd pitch rules out vectors. They would tie the sums to the same banks of registers as
    // their factors, which slows every FMA.
    constexpr int kPitch = kPatchColumns + 3;
    static_assert(kWarpRows * kPitch <= TileLayout::kExchangeRows * TileLayout::kExchangePitch);
    auto addressOf = [&](const Formula &i, const Formula &j) {
      return warp * (TileLayout::kExchangeRows * TileLayout::kExchangePitch) + i * kPitch + j;
    };
    Values arranged(sums.size());
    for (size_t first = 0; first < sums.size(); first += kOfPatch) {
      Accesses stores(b, index), loads(b, index);
      for (int i = 0; i < kOfPatch; ++i) {
        stores.store({memory.exchange},
                     addressOf(placeOf(left, row, kRowLanes, i / kSide),
                               placeOf(right, column, kColumnLanes, i % kSide)),
                     {}, sums[first + i]);
        loads.load({memory.exchange},
                   addressOf(lane / kQuadLanes + i / 2 % 2 * kQuads,
                             lane % kQuadLanes * 2 + (i / 4 * 8 + i % 2)),
                   {}, arranged[first + i]);
      }
      stores.emitStores();
      kernel::SyncWarpOp::create(b);
      loads.emitLoads();
      kernel::SyncWarpOp::create(b);
    }
    return arranged;
  }

private:
  /// A lane's places at four steps of the depth, by step.
  using Square = std::array<std::array<Value, kSide>, kSide>;

  /// Place `number` of the lane that is `own` among `lanes`. They are neighbours where that makes
  /// a vector. Elsewhere lanes take neighbouring lines, which lie in different banks.
  static Formula placeOf(const TileShape &shape, const Formula &own, int lanes, int64_t number) {
    return shape.array.isTransposed ? own * kSide + number : own + number * lanes;
  }

  Square squareAt(const Tile &tile, const Formula &first, const Formula &own, int lanes,
                  const Formula &step) {
    const bool isTransposed = tile.shape->array.isTransposed;
    Square square;
    for (int line = 0; line < kSide; ++line) {
      const Formula place = first + placeOf(*tile.shape, own, lanes, isTransposed ? 0 : line);
      for (auto [along, x] :
           llvm::enumerate(memory.load(tile, place, isTransposed ? step + line : step, kSide)))
        (isTransposed ? square[line][along] : square[along][line]) = x;
    }
    return square;
  }

  void addOuterProduct(ArrayRef<Value> xs, ArrayRef<Value> ys, Value *sums) {
    for (int i = 0; i < kOfPatch; ++i)
      sums[i] = multiplyAdd({b, xs[i / kSide]}, {b, ys[i % kSide]}, {b, sums[i]});
  }

  const Formula lane, row, column;
};

} // namespace

std::unique_ptr<Multiplier> Multiplier::ofLanes(const TileMemory &memory) {
  return std::make_unique<LaneMultiplier>(memory);
}

} // namespace solder::gpu
