#pragma once

#include "passes/cpu/Evaluator.h"
#include "passes/support/Combiner.h"

namespace solder::cpu {

/// The folds of one sweep. Their states are one list: each fold's `Combiner` state in turn.
class Folds {
public:
  Folds(Context &context, llvm::ArrayRef<expr::FoldOp> folds);

  /// With `isWide`, f32 sums are held in f64. Blocks are summed in f32 and then joined in f64, so
  /// a sum's error doesn't grow with its length.
  Values identity(int lanes, bool isWide) const;
  Values widen(mlir::ValueRange states) const;
  Values merge(mlir::ValueRange x, mlir::ValueRange y) const;
  /// Merges the lanes into one.
  Values collapse(Values states) const;
  /// The results of all the folds.
  Values finish(mlir::ValueRange states) const;

  /// Takes in the values that `point` has computed.
  Values update(mlir::ValueRange states, Evaluator &point) const;
  /// The one-pass forms need their block's max or mean before they can take in its values. So a
  /// block is visited again, while it is in the cache, with `centres` from the first visit.
  Values valuesToRevisit() const;
  Values centres(mlir::ValueRange states) const;
  Values revisit(mlir::ValueRange states, mlir::ValueRange centres, const Evaluator &point) const;

private:
  struct Fold {
    expr::Reduction kind;
    mlir::Value value;
    size_t first, count; ///< Its part of the states.

    mlir::ValueRange of(mlir::ValueRange states) const { return states.slice(first, count); }
    bool isOnePass() const { return kind >= expr::Reduction::max_and_exp_sum; }
    bool widens() const { return kind == expr::Reduction::sum && value.getType().isF32(); }
  };

  Combiner combinerOf(const Fold &fold, mlir::Type valueType) const;
  Values update(const Fold &fold, mlir::ValueRange state, Evaluator &point) const;

  Context &context;
  llvm::SmallVector<Fold> folds;
};

} // namespace solder::cpu
