#pragma once

#include "passes/analysis/Products.h"
#include "passes/emit/KernelBuilder.h"

namespace solder::gpu {

/// Neighbouring places along an axis, which all exist or don't. Those that don't repeat the last.
struct Run {
  /// What each adds to the fusion's row or column.
  expr::Formulas offsets;
  mlir::Value exists;
};

/// One lane's places.
struct Share {
  std::vector<Run> runs;

  expr::Formulas offsets() const;
  /// Null if it always does.
  mlir::Value exists(size_t place) const {
    return runs[place / runs.front().offsets.size()].exists;
  }
};

/// Share number `number` of an axis, when each has `count` places.
Share shareOf(FormulaEmitter &index, ProductAxis axis, const Formula &number, int count);
/// What a position along these digits adds to the fusion's row or column.
Formula offsetOf(FormulaEmitter &index, llvm::ArrayRef<Digit> digits, Formula position);

} // namespace solder::gpu
