#pragma once

// Each lane loads its share of both factors straight into the registers that a tensor core takes.
// No shared memory is needed, since a sum may have its terms in any order, and a tile its rows: a
// lane takes neighbouring rows and columns, whichever places the instruction thinks they have.

#include "passes/gpu/product/Halves.h"
#include "passes/gpu/product/Schedule.h"
#include "passes/gpu/product/Shares.h"
#include "passes/gpu/row/Ladder.h"

namespace solder::gpu {

/// What the emitters for tensor cores share: a warp's tile of the results, and its turns at the
/// columns.
class WarpTile {
protected:
  using State = Ladder::State;

  /// Two places of a share, which go into one word.
  using Places = std::array<size_t, 2>;

  WarpTile(KernelBuilder &kernel, const Traits &traits, const ProductSchedule &schedule);

  /// Share number `number` of the columns, when each has `count`. With `isInside` they are known to
  /// exist.
  Share columnsOf(const Formula &number, int count, bool isInside) {
    return isInside ? Share{{{consecutive(number * count, count)}}}
                    : shareOf(index, {{{1, traits.columns}}}, number, count);
  }
  /// The rows of a side that the lane loads, with those of `ops` that are the same for all columns.
  Frame rowsOf(const Products::Side &side, llvm::ArrayRef<mlir::Operation *> ops);
  /// Calls `step` for each of the warp's batches of chunks, with the first chunk's number, their
  /// count, and whether all their columns exist. A quad's lanes share a chunk.
  State forEachBatch(mlir::ValueRange initial,
                     llvm::function_ref<State(const Formula &, int, bool, State)> step);

  /// The places in word `number` of a row, for a product that has these factors.
  Places placesOf(size_t number, llvm::ArrayRef<mlir::Value> factors);
  /// A factor's word, with zeros for the places that don't exist. `first` is where the share starts
  /// among the frame's columns.
  mlir::Value wordOf(mlir::Value factor, const Frame &frame, size_t row, const Share &share,
                     Places places, size_t first = 0);
  /// Adds to `sums`, which are laid out as by `placeOfSum`. Each side has two words for each row.
  void multiply(llvm::ArrayRef<mlir::Value> tall, llvm::ArrayRef<mlir::Value> flat,
                llvm::MutableArrayRef<mlir::Value> sums);
  /// A lane has twice as many rows of the flat side in its sums as it loads.
  size_t placeOfSum(size_t tallRow, size_t flatRow) const {
    return tallRow * 2 * schedule.layers + flatRow;
  }

  /// Runs what follows the folds, whose results `resultOf` gives by the rows of the lane's sums,
  /// and ends the kernel.
  void finish(llvm::function_ref<mlir::Value(mlir::OpResult, size_t, size_t)> resultOf);

  KernelBuilder &kernel;
  Emitter &b;
  FormulaEmitter &index;
  const Traits &traits;
  const ProductSchedule &schedule;
  const HalfProducts products;
  Halves halves;
  BodyEmitter body;
  Place place;
  Formula quad, laneInQuad;
  /// The fusion's row at which the tile's batch starts.
  Formula origin;

private:
  Share tallShare();

  Formula tallTile, flatTile;
  mlir::Value isRealTile;
};

void emitProducts(KernelBuilder &kernel, const Traits &traits, const ProductSchedule &schedule);
/// For a fusion with scores.
void emitChain(KernelBuilder &kernel, const Traits &traits, const ProductSchedule &schedule);

} // namespace solder::gpu
