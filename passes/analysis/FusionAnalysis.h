#pragma once

#include "passes/analysis/Sizes.h"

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

  /// For a fold or a sort, `phase` is the pass that feeds it; its results are ready for the next.
  Dependence of(mlir::Operation *op) const { return dependences.lookup(op); }
  Dependence of(mlir::Value value) const;
  /// The ops in the body that `roots` need, in order, short of any fold or sort.
  llvm::SmallVector<mlir::Operation *> coneOf(llvm::ArrayRef<mlir::Operation *> roots) const;

  /// Where `access` is if `variable` has `value` and the others are 0, at the present sizes.
  int64_t addressAt(const Access &access, int variable, const Formula &value) const;
  /// How far it moves when `variable` goes from 0 to `step`.
  int64_t strideOf(const Access &access, int variable, const Formula &step = 1) const {
    return addressAt(access, variable, step) - addressAt(access, variable, 0);
  }
  /// The axes that were flattened into `variable`, innermost first, as far as addresses show them.
  llvm::SmallVector<Digit> digitsOf(int variable) const;

  /// Whether some op may depend on the order of the points, as a scan does.
  bool isOrdered() const;

  expr::FusionOp fusion;
  llvm::SmallVector<Access> accesses;
  llvm::SmallVector<expr::FoldOp> folds;
  llvm::SmallVector<expr::PrefixOp> prefixes;
  llvm::SmallVector<expr::ArrangeOp> arrangements;
  llvm::SmallVector<expr::UpdateOp> updates;
  /// The last of its dot products, if it has any.
  expr::DotOp dot;
  /// Writes, updates, accumulations and reports.
  llvm::SmallVector<mlir::Operation *> sinks;

private:
  const Sizes &sizes;
  llvm::DenseMap<mlir::Operation *, Dependence> dependences;
};

/// Refuses a fusion with an op that the emitters don't know, and whose order they might not keep.
mlir::LogicalResult checkEmittable(expr::FusionOp fusion);
/// The operands of a sink, but for its buffer.
llvm::SmallVector<mlir::Value, 2> inputsOf(mlir::Operation *sink);
/// All the formulas in an op's attributes. An address comes last.
expr::Formulas formulasOf(mlir::Operation *op);
/// Adds a buffer of `size` elements, numbered after the module's other temporaries.
expr::BufferOp createTemporary(mlir::ModuleOp module, mlir::Type element, const Formula &size);
/// Removes the body's unused ops.
void eraseDeadOps(expr::FusionOp fusion);

} // namespace solder
