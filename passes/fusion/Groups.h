#pragma once

#include "passes/analysis/Sizes.h"
#include "passes/fusion/Placement.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SetVector.h>

#include <deque>

namespace solder::fusion {

/// The tensors that a computation reads from memory, and its host scalars.
using Leaves = llvm::SmallSetVector<mlir::Value, 4>;

/// For roots that were planned together, each of which is a bit: the instructions that just these
/// roots need, for each set of them.
using Overlaps = llvm::SmallVector<std::pair<uint64_t, int>>;

/// What a kernel computes for some roots, which are stores, scatters, folds, scans and sorts.
struct Cone {
  Leaves leaves;
  /// Those of them that it gathers from, which no other reader walks in step with.
  Leaves gathered;
  /// Large values that another root may need too, and buffers that another may write a piece of.
  Leaves shared;
  /// The bits of its roots.
  llvm::SmallMapVector<const Overlaps *, uint64_t, 2> roots;
  int outputParameters = 0;

  void absorb(const Cone &other);
  bool fitsOneKernel() const;
};

struct Settings {
  bool fuse = true;
  /// The CPU's only quick transpose is that of an elementwise kernel's reads.
  bool mayTransposeWrites = true;
  /// What a kernel reads decides the order of its sums, so it must not depend on the rows' number.
  bool batchInvariant = false;
};

struct Cones {
  llvm::DenseMap<mlir::Operation *, Cone> ofRoots;
  std::deque<Overlaps> overlaps;
};

/// What may share a kernel with a root.
enum class Company : uint8_t { any, noOtherSort, noOtherFold, none };

/// A future fusion. Groups of one wave are independent of each other.
struct Group {
  Space space;
  int wave = 0;
  size_t number = 0; ///< In order of creation.
  /// The row-major position in the first reduction's source, as a formula of row and column.
  Formula order;
  Cone cone;
  /// Its roots that work on whole rows: folds, scans, sorts and some scatters.
  int folds = 0;
  Company company = Company::any;
  llvm::SmallVector<mlir::Operation *> roots;
  llvm::SmallSetVector<llvm::StringRef, 2> endings;
  Group *mergedInto = nullptr;

  /// Whether one kernel has room for both.
  bool admits(const Cone &guest, int guestFolds, Company guestCompany = Company::any) const;
  bool admits(const Group &guest) const { return admits(guest.cone, guest.folds, guest.company); }
  void absorb(Group &guest);
};

/// Where a root is computed.
struct Home {
  Group *group = nullptr;
  /// Its tensor's index, as formulas of the group's row and column.
  expr::Formulas index;
};

/// When a value can be computed, and the group whose folds it needs if that is in the same wave.
struct Tie {
  int wave = 0;
  Group *group = nullptr;
};

/// The scans and sorts, and the reductions that become folds. The other reductions are unrolled.
using Folds = llvm::DenseSet<mlir::Operation *>;

struct Grouping {
  std::deque<Group> groups;
  llvm::DenseMap<mlir::Operation *, Home> homes;
  /// For each value but the plain views.
  llvm::DenseMap<mlir::Value, Tie> ties;

  Tie tieOf(mlir::Value value) const;
};

/// The tensors that a root takes in.
mlir::OperandRange tensorsOf(mlir::Operation *root);
/// The axes of those that become its kernel's columns.
llvm::SmallVector<int> columnAxesOf(mlir::Operation *root);
/// The group that this one has become part of.
Group *resolve(Group *group);
/// Whether a root is a store that no kernel waits for, so that it may run in any later wave.
bool isFinal(mlir::Operation *root);

} // namespace solder::fusion
