#pragma once

#include "passes/analysis/Sizes.h"

namespace solder::fusion {

/// A fusion's work, apart from the tensors that it is done on.
struct Outline {
  /// Nothing unless its sizes are fixed, and it walks through memory in even steps.
  static std::optional<Outline> of(expr::FusionOp fusion, const Sizes &sizes);
  /// Puts formulas in the places of the `numbers`.
  void fill(const expr::Formulas &formulas) const;

  expr::FusionOp fusion;
  /// Fusions with one key differ only in what follows.
  std::string key;
  /// Its buffers and scalars, as kernel arguments.
  llvm::SmallVector<mlir::Attribute> arguments;
  /// Its rows, or the columns of its one row; then its addresses' offsets and its float constants'
  /// bits. None is negative.
  llvm::SmallVector<int64_t> numbers;
  size_t folds = 0;
};

} // namespace solder::fusion
