#pragma once

#include "passes/fusion/Placement.h"
#include "passes/support/Sizes.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SetVector.h>

#include <deque>

namespace solder::fusion {

/// The tensors that a computation reads from memory.
using Leaves = llvm::SmallSetVector<mlir::Value, 4>;

/// A future fusion. Groups of one stage are independent of each other.
struct Group {
  Space space;
  int stage = 0;
  size_t number = 0; ///< In order of creation.
  /// The row-major position in the first reduction's source, as a formula of row and column.
  Formula order;
  Leaves leaves;
  int cost = 0, folds = 0, outputParameters = 0;
  /// The `expr.store`s and the ops whose results it may have to store.
  llvm::SmallVector<mlir::Operation *> roots;
  llvm::SmallSetVector<llvm::StringRef, 2> endings;
  Group *mergedInto = nullptr;
};

/// Where a store, a reduction or a stored temporary is computed.
struct Home {
  Group *group = nullptr;
  /// Its tensor's index, as formulas of the group's row and column.
  expr::Formulas index;
};

struct Grouping {
  std::deque<Group> groups;
  llvm::DenseMap<mlir::Operation *, Home> homes;
  /// The reductions that become folds. The others are unrolled.
  llvm::DenseSet<mlir::Operation *> folds;
};

struct GroupingRules {
  bool fuse = true;
  std::function<bool(expr::ReduceOp)> fusesRead, fusesWrite;
};

/// Decides which fusions there are. Every op without a home is recomputed where it is needed, and
/// so is one whose home is not in an earlier stage.
Grouping groupOps(mlir::ModuleOp module, const GroupingRules &rules);

} // namespace solder::fusion
