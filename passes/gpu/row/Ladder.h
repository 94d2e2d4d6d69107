#pragma once

#include "passes/gpu/row/Schedule.h"

namespace solder::gpu {

/// Where a thread stands among those that reduce a tile of rows.
struct Place {
  kernel::PartitionAttr partition;
  Formula rank, group;
  /// The block's tile of rows, and its part of their columns.
  Formula tile, tiles, part, parts;
};

/// For a block of `groups` groups of `threads`, whose neighbouring lanes share a row or don't.
kernel::PartitionAttr partitionOf(mlir::Builder &b, bool alongRow, int threads, int groups);

/// Climbs from a thread's state, which is a tuple for each of its rows, to the whole rows'.
struct Ladder {
  using State = llvm::SmallVector<mlir::Value>;

  /// Unless `everywhere`, only the threads of rank 0 in one block get the result.
  State climb(State state, bool everywhere) const;

  KernelBuilder &kernel;
  const Place &place;
  RowSchedule::Join join;
  /// The members of a tuple, and what emits its identity and merges two.
  size_t width;
  llvm::function_ref<State()> identity;
  llvm::function_ref<State(mlir::ValueRange, mlir::ValueRange)> merge;

private:
  State acrossGrid(const State &state, bool everywhere) const;
  void addCombiner(mlir::Operation *reduction) const;
};

} // namespace solder::gpu
