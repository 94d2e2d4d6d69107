#pragma once

#include "passes/gpu/BodyEmitter.h"

namespace solder::gpu {

/// A walker's running totals down the columns, for each `expr.accumulate` of its fusion. Every call
/// gets the same columns, which are the thread's own, so none needs a barrier.
class ColumnTotals {
public:
  using Frames = llvm::ArrayRef<Frame *>;

  /// Starts at nothing. The totals go to shared memory unless `sharedElements` is 0.
  ColumnTotals(KernelBuilder &kernel, BodyEmitter &body, expr::FusionOp fusion,
               int64_t sharedElements, Frames frames);
  /// Takes in the frames' values, for the accumulations among `roots`.
  void add(llvm::ArrayRef<mlir::Operation *> roots, Frames frames);
  void write(const Formula &walker, Frames frames);

  /// The totals that are in registers, which the loop over the rows has to carry.
  llvm::SmallVector<mlir::Value> carried;

private:
  using Values = llvm::SmallVector<mlir::Value>;

  Values get(size_t sum, Frames frames);
  void set(size_t sum, Frames frames, const Values &totals);

  KernelBuilder &kernel;
  BodyEmitter &body;
  llvm::SmallVector<expr::AccumulateOp> sums;
  Values buffers;
  size_t points = 0;
};

} // namespace solder::gpu
