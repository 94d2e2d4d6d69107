#pragma once

#include "passes/gpu/scan/TileScan.h"

namespace solder::gpu {

/// Lets each tile of a row have a block of its own, in one pass over memory.
///
/// Blocks draw their tiles' numbers from a counter, so the tiles that one waits for have started.
/// Each publishes its tile's total, and the last of an aligned group of `threads` also that of the
/// group, and so on up. A tile combines the earlier totals of its own group on each level. Which
/// those are depends on its number alone, so every run gives the same bits.
///
/// A published word carries the launch's epoch in its upper half, so nothing needs clearing.
class LookBack {
public:
  /// Draws the block's ticket. There are `rowTiles` x `tiles` blocks.
  LookBack(KernelBuilder &kernel, const Traits &traits, const ScanSchedule &schedule, Sizes &sizes,
           const Formula &thread, const Formula &rowTiles, const Formula &tiles);

  /// What precedes the block's tile. `place.tile` is its tile of rows, and `place.part` its tile
  /// of those rows' columns.
  Partial before(TileScan &scan, const Place &place, Tuple total);

  Formula ticket;

private:
  KernelBuilder &kernel;
  Emitter &b;
  const ScanSchedule &schedule;
  /// The totals that one tile of rows has on each level.
  expr::Formulas counts;
  Formula rowTiles;
  /// The workspace's words that earlier scans have taken, after the counter.
  Formula used = 2;
  mlir::Value workspace, epoch;
};

} // namespace solder::gpu
