// Products whose factors come from memory.

#include "passes/gpu/product/WarpTile.h"

using namespace mlir;

namespace solder::gpu {
namespace {

class ProductEmitter : WarpTile {
public:
  ProductEmitter(KernelBuilder &kernel, const Traits &traits, const ProductSchedule &schedule)
      : WarpTile(kernel, traits, schedule), sides{&products.tall, &products.flat} {}

  /// The state has all of one fold's sums, and then the next one's.
  void emit() {
    for (int side : {0, 1}) {
      cones[side] = sides[side]->coneIn(traits);
      rows[side] = rowsOf(*sides[side], cones[side]);
    }
    auto zeros = [&] {
      return State(traits.folds.size() * schedule.sums(), Scalar::real(b, b.getF32Type(), 0));
    };
    auto add = [&](ValueRange x, ValueRange y) -> State {
      return {Scalar(b, x[0]) + Scalar(b, y[0])};
    };
    const State own = forEachBatch(zeros(), std::bind_front(&ProductEmitter::addChunks, this));
    const State sums =
        Ladder{kernel, place, schedule.join, 1, zeros, add}.climb(own, /*everywhere=*/false);
    finish([&](OpResult result, size_t tallRow, size_t flatRow) {
      const size_t fold = llvm::find(traits.folds, result.getOwner()) - traits.folds.begin();
      return sums[fold * schedule.sums() + placeOfSum(tallRow, flatRow)];
    });
  }

private:
  State addChunks(const Formula &first, int count, bool isInside, State sums) {
    std::vector<Share> shares;
    for (int i = 0; i < count; ++i)
      shares.push_back(
          columnsOf((first + i) * kQuadLanes + laneInQuad, schedule.columns, isInside));
    // All loads are issued before the first is waited for.
    std::vector<std::array<Frame, 2>> frames(count);
    for (int side : {0, 1}) {
      for (auto [share, pair] : llvm::zip(shares, frames)) {
        pair[side] = {.rows = rows[side].rows, .columns = share.offsets(), .parent = &rows[side]};
        body.preload(cones[side], pair[side], [](const Access &) { return true; });
      }
    }
    for (auto [share, pair] : llvm::zip(shares, frames)) {
      for (int side : {0, 1})
        body.evaluate(cones[side], pair[side]);
      for (int word = 0; word < schedule.columns / 2; word += 2)
        addWords(pair, share, word, sums);
    }
    return sums;
  }

  /// Multiplies words `first` and `first + 1` of each row.
  void addWords(const std::array<Frame, 2> &frames, const Share &share, size_t first,
                MutableArrayRef<Value> sums) {
    const std::array places = {placesOf(first, products.tall.factors),
                               placesOf(first + 1, products.tall.factors)};
    std::array<SmallVector<SmallVector<Value>>, 2> words;
    for (int side : {0, 1}) {
      for (Value factor : sides[side]->distinctFactors()) {
        SmallVector<Value> &own = words[side].emplace_back();
        for (size_t row = 0; row < frames[side].rows.size(); ++row)
          for (const Places &pair : places)
            own.push_back(wordOf(factor, frames[side], row, share, pair));
      }
    }
    for (size_t fold = 0; fold < traits.folds.size(); ++fold)
      multiply(words[0][products.tall.placeOf(fold)], words[1][products.flat.placeOf(fold)],
               sums.slice(fold * schedule.sums(), schedule.sums()));
  }

  /// The tall side and then the flat one, each with its ops and the lane's rows.
  const std::array<const Products::Side *, 2> sides;
  std::array<SmallVector<Operation *>, 2> cones;
  std::array<Frame, 2> rows;
};

} // namespace

void emitProducts(KernelBuilder &kernel, const Traits &traits, const ProductSchedule &schedule) {
  ProductEmitter(kernel, traits, schedule).emit();
}

} // namespace solder::gpu
