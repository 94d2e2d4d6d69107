#pragma once

#include "passes/support/Sizes.h"

namespace solder {

/// What a value in a fusion varies with, and how many passes over the row must come before it.
struct Dependence {
  bool row = false, column = false;
  int phase = 0;
};

/// A read or a write in a fusion.
struct Access {
  mlir::Operation *op;
  expr::BufferOp buffer;
  Formula address;
  int bytes; ///< Of one element.
  bool isWrite;
  /// Roughly the distinct bytes that it touches in a large run.
  int64_t traffic;
  /// It moves a fair share of the fusion's bytes, unlike a weight that stays in cache.
  bool isHeavy;
};

/// One digit of a flattened variable: `variable / weight % extent`.
struct Digit {
  Formula weight, extent;
};

/// The structure of a fusion that schedules are built on. Stale once the fusion changes.
class FusionAnalysis {
public:
  FusionAnalysis(expr::FusionOp fusion, const Sizes &sizes);

  /// For a fold, `phase` is the pass in which it accumulates; its results are ready for the next.
  Dependence of(mlir::Operation *op) const { return dependences.lookup(op); }
  Dependence of(mlir::Value value) const;
  /// The ops in the body that `roots` need, in order, short of any fold and what lies behind it.
  llvm::SmallVector<mlir::Operation *> coneOf(llvm::ArrayRef<mlir::Operation *> roots) const;

  /// How far `access` moves when `variable` goes from 0 to `step`, at the present sizes.
  int64_t strideOf(const Access &access, int variable, const Formula &step = 1) const;
  /// The axes that were flattened into `variable`, innermost first, as far as addresses show them.
  llvm::SmallVector<Digit> digitsOf(int variable) const;

  expr::FusionOp fusion;
  llvm::SmallVector<Access> accesses;
  llvm::SmallVector<expr::FoldOp> folds;
  /// Writes, accumulations and reports.
  llvm::SmallVector<mlir::Operation *> sinks;

private:
  const Sizes &sizes;
  llvm::DenseMap<mlir::Operation *, Dependence> dependences;
};

/// All the formulas in an op's attributes.
expr::Formulas formulasOf(mlir::Operation *op);
/// Adds a buffer of `size` elements, numbered after the module's other temporaries.
expr::BufferOp createTemporary(mlir::ModuleOp module, mlir::Type element, const Formula &size);
/// Removes the body's unused ops.
void eraseDeadOps(expr::FusionOp fusion);

} // namespace solder
