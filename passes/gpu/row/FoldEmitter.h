#pragma once

#include "passes/analysis/Combiner.h"
#include "passes/gpu/BodyEmitter.h"
#include "passes/gpu/row/Ladder.h"

namespace solder::gpu {

/// The folds of one pass. A thread's state holds, for each of its rows, every fold's tuple.
class FoldEmitter {
public:
  using State = llvm::SmallVector<mlir::Value>;
  FoldEmitter(KernelBuilder &kernel, BodyEmitter &body, const RowSchedule &schedule,
              llvm::ArrayRef<mlir::Operation *> roots);

  bool empty() const { return folds.empty(); }
  State identity();
  /// The state of the frames' points alone. Their columns rise.
  State summarize(llvm::ArrayRef<Frame *> frames);
  State merge(mlir::ValueRange x, mlir::ValueRange y);
  /// Climbs from the thread's state to the whole row's, and puts the results in `row`. Unless
  /// `everywhere`, only one thread of one block needs them.
  void reduce(State state, const Place &place, bool everywhere, Frame &row);

private:
  KernelBuilder &kernel;
  Emitter &b;
  BodyEmitter &body;
  const RowSchedule &schedule;
  llvm::SmallVector<std::pair<expr::FoldOp, const Combiner *>> folds;
  /// The types of one row's state, and how many of them each fold has.
  llvm::SmallVector<mlir::Type> types;
  llvm::SmallVector<size_t> widths;
};

} // namespace solder::gpu
