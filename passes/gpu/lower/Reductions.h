#pragma once

#include "passes/emit/Accesses.h"
#include "passes/emit/Tuples.h"

namespace solder::gpu {

/// What the passes that expand a reduction op share. It emits before the op.
class ReductionLowering {
public:
  using State = llvm::SmallVector<mlir::Value>;
  ReductionLowering(mlir::Operation *op, kernel::PartitionAttr partition);

  /// Applies the op's combiner to each pair of tuples.
  State merge(mlir::ValueRange x, mlir::ValueRange y);
  /// Merges the states of `lanes` of the lanes that share outputs, of which the first `valid`
  /// count.
  State exchange(State state, int lanes, int valid);

  /// Shared memory for `slots` copies of the block's output tile: a buffer for each tuple member.
  llvm::SmallVector<mlir::Value> allocateTiles(int slots);
  /// Where one of the thread's outputs lies in tile `slot`. Neighbouring threads have neighbouring
  /// vectors, and so meet in no bank.
  Formula placeIn(const Formula &slot, int output) const;
  /// The thread's outputs, each from where `placeOf` says.
  State load(mlir::ValueRange buffers, llvm::function_ref<Formula(int)> placeOf, mlir::Value mask);
  State loadSlot(mlir::ValueRange tiles, const Formula &slot, mlir::Value mask = {});
  void storeSlot(mlir::ValueRange tiles, const Formula &slot, mlir::ValueRange state,
                 mlir::Value mask = {});
  /// Merges the thread's outputs over all `slots` tiles, in a fixed order.
  State foldSlots(mlir::ValueRange tiles, int slots, bool leadersOnly);
  void replaceWith(mlir::ValueRange results);
  /// How many lanes take part in `foldSlots`, and their work.
  int lanesFor(int slots) const;
  State foldInWarp(mlir::ValueRange tiles, int slots);

  mlir::Operation *op;
  kernel::PartitionAttr partition;
  Emitter b;
  FormulaEmitter index;
  Formula rank, group;
  /// The members of a tuple, and the tuples that a thread has.
  int width, outputs;
};

/// The ops of one type in a module, in order, so that they can be replaced one by one.
template <typename Op> llvm::SmallVector<Op> collect(mlir::Operation *root) {
  llvm::SmallVector<Op> ops;
  root->walk([&](Op op) { ops.push_back(op); });
  return ops;
}

} // namespace solder::gpu
