#pragma once

#include "passes/fusion/Placement.h"
#include "passes/support/Sizes.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SetVector.h>

#include <deque>

namespace solder::fusion {

/// The tensors that a computation reads from memory, and its host scalars.
using Leaves = llvm::SmallSetVector<mlir::Value, 4>;

struct Settings {
  bool fuse = true;
  /// The CPU's only quick transpose is that of an elementwise kernel's reads.
  bool mayTransposeWrites = true;
  /// What a kernel reads decides the order of its sums, so it must not depend on the rows' number.
  bool batchInvariant = false;
};

/// A future fusion. Groups of one stage are independent of each other.
struct Group {
  Space space;
  int stage = 0;
  size_t number = 0; ///< In order of creation.
  /// The row-major position in the first reduction's source, as a formula of row and column.
  Formula order;
  Leaves leaves;
  int folds = 0, outputParameters = 0;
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

  /// The instructions for one element of all of `values` in a kernel of `stage`.
  int costOf(llvm::ArrayRef<mlir::Value> values, int stage) const;
  /// Whether one kernel has room for both.
  bool admits(const Group &host, const Group &guest) const;
  /// Moves `guest` into `host`, if they have the same space and there is room.
  bool merge(Group &host, Group &guest) const;
  /// Whether a store at `index` in a group with folds would transpose what the group reduces.
  bool isCrosswise(const Group &group, expr::StoreOp store, const expr::Formulas &index,
                   const Sizes &sizes) const;
};

/// The group that this one has become part of.
Group *resolve(Group *group);
bool isHostScalar(mlir::Value tensor);
int parametersOf(const Leaves &leaves);

/// Merges groups that read the same tensor in the same order, so that they share one pass over it.
void mergeSiblings(Grouping &grouping, const Sizes &sizes, const Settings &settings);
/// The values that these groups would compute in so many places that storing them costs less.
llvm::DenseSet<mlir::Value> findSharedValues(mlir::ModuleOp module, const Grouping &grouping,
                                             const Sizes &sizes,
                                             llvm::function_ref<int(mlir::Value)> costOf);

} // namespace solder::fusion
