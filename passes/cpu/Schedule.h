#pragma once

#include "passes/cpu/ProductTiles.h"
#include "passes/cpu/Walk.h"

namespace solder::cpu {

/// One pass over a row's columns.
struct Sweep {
  llvm::SmallVector<expr::FoldOp> folds;
  llvm::SmallVector<expr::ArrangeOp, 1> sorts;
  llvm::SmallVector<mlir::Operation *> sinks;
  /// Costly values that it leaves in scratch memory for later sweeps.
  Values kept;
  int cost = 0; ///< For one vector.
  bool readsHeavily = false;

  /// What it must compute at each point.
  Values roots() const;
  /// Of its folds.
  Values results() const;
};

/// How a fusion runs on the CPU. Lanes run along its rows or along its columns, never both.
struct Schedule {
  /// If it has these, nothing else here applies.
  std::optional<ProductTiles> products;
  Walk rows, columns;
  /// Each sweep is a launch of its own, whose tasks take a part of the columns each, and another
  /// launch merges their partial results. Otherwise a task runs all the sweeps of its rows.
  ///
  /// Where the columns have an order, it means that a task takes many rows through one tile of
  /// columns before the next. Only with `hasParts` do several tasks share a row.
  bool isSplit = false, hasParts = false;
  /// Lanes run along the innermost columns, whatever would be faster.
  bool hasFixedOrder = false;
  Formula tilesPerPart = 1; ///< Of `columns`, if split.
  /// If the fusion sums down its columns too, the number of tasks, each with its own partial sums.
  std::optional<Formula> walkers;
  int64_t keptColumns = 0;   ///< The room for each kept value.
  int64_t sortedColumns = 0; ///< The room for a sort, which is a power of two.
  int64_t taskPoints = 1;    ///< Fewer points aren't worth waking a thread for.

  llvm::SmallVector<Sweep> sweeps;
  llvm::SmallVector<mlir::Operation *> rowSinks;
  /// Above 1, the row sinks are costly and the rows short. Then they wait until a task has swept
  /// all its rows, and run with this many lanes across those.
  int sinkLanes = 1;
  /// Reads that lie along the rows' second digit, and are turned in scratch memory tile by tile.
  llvm::SmallVector<expr::ReadOp> transposed;
  /// Where this is at least 0, the outputs are too large to be of use in the caches.
  Formula streamingMargin = -1;

  bool mayStream() const { return streamingMargin.asConstant().value_or(0) >= 0; }

  int lanes() const { return std::max(rows.lanes, columns.lanes); }
  Formula parts() const;
  std::string str() const;
};

/// What the caller demands of a schedule.
struct Demands {
  bool isBatchInvariant = false;
  /// Settings in the form of `Schedule::str`. Those that are unknown or can't be met are ignored.
  llvm::StringRef forced;
};

Schedule chooseSchedule(const FusionAnalysis &analysis, Sizes &sizes, const Isa &isa,
                        const Demands &demands);

/// Fills in `sweeps` and `rowSinks`. At most `maxKept` values are kept.
void planSweeps(Schedule &schedule, const FusionAnalysis &analysis, int maxKept);
/// Roughly the instructions that an op takes for one vector, not counting memory accesses.
int costOf(mlir::Operation *op);
/// Whether `op` is an access that moves a fair share of the fusion's bytes.
bool isHeavy(const FusionAnalysis &analysis, mlir::Operation *op);
/// Whether the fusion overwrites one of its inputs.
bool writesInPlace(const FusionAnalysis &analysis);

} // namespace solder::cpu
