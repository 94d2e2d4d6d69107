#pragma once

#include "passes/analysis/Combiner.h"
#include "passes/cpu/Evaluator.h"

namespace solder::cpu {

/// The folds of one sweep. Their states are one list: each fold's `Combiner` state in turn.
class Folds {
public:
  Folds(Context &context, llvm::ArrayRef<expr::FoldOp> folds);

  /// With `isWide`, what accumulates is held in f64. Blocks are summed in f32 and then joined in
  /// f64, so a sum's error doesn't grow with its length.
  Values identity(int lanes, bool isWide) const;
  Values widen(mlir::ValueRange states) const;
  Values merge(mlir::ValueRange x, mlir::ValueRange y) const;
  /// Merges the lanes into one.
  Values collapse(Values states) const;
  /// The results of all the folds.
  Values finish(mlir::ValueRange states) const;

  /// Takes in the values that `point` has computed.
  Values update(mlir::ValueRange states, Evaluator &point) const;
  /// For the combiners that need it, a block is visited again while it is in the cache, with
  /// `centres` from the first visit.
  Values valuesToRevisit() const;
  Values centres(mlir::ValueRange states) const;
  Values revisit(mlir::ValueRange states, mlir::ValueRange centres, Evaluator &point) const;

private:
  struct Fold {
    expr::FoldOp op;
    const Combiner *combiner;
    size_t first, count; ///< Its part of the states.

    mlir::Value value() const { return expr::FoldOp(op).getValue(); }
    mlir::ValueRange of(mlir::ValueRange states) const { return states.slice(first, count); }
  };

  Combiner::Element elementOf(const Fold &fold, Evaluator &point) const;

  Context &context;
  llvm::SmallVector<Fold> folds;
};

} // namespace solder::cpu
