#pragma once

// The loops over a task's rows and over a row's columns, which all the kernels are made of.

#include "passes/cpu/Folds.h"

namespace solder::cpu {

/// Visits the rows of one tile of `walk`. `position` numbers them so that lanes are neighbours,
/// with each line padded to whole vectors.
void forEachRow(Context &context, const Walk &walk, const Tile &tile,
                llvm::function_ref<void(Evaluator &row, const Formula &position)> visit);
/// The number of such positions.
Formula positionsOf(const Walk &walk);

/// Starts the task's partial column totals.
void clearSums(Context &context);

/// Runs sweeps over the columns of a row, or of a vector of rows.
class Sweeper {
public:
  Sweeper(Context &context, Evaluator &row) : context(context), row(row) {}

  /// Both give the folds' states, with the columns' lanes merged.
  Values overRow(const Sweep &sweep);
  Values overTile(const Sweep &sweep, const Tile &tile);

private:
  Values visitTile(const Sweep &sweep, const Folds &folds, const Tile &tile);
  void prepare(const Sweep &sweep);
  Span keptSpan(mlir::Value value) const;

  Context &context;
  Evaluator &row;
  llvm::DenseMap<mlir::Value, mlir::Value> keptMemory;
  Formula keptPlace; ///< Of the point that is being emitted.
};

} // namespace solder::cpu
