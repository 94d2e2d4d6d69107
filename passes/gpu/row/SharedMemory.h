#pragma once

#include "passes/gpu/row/Schedule.h"

namespace solder::gpu {

/// The shared memory of one block of a row kernel. The legalizer fits a schedule to these counts,
/// and the emitter sizes its buffers by them. `--allocate-shared-memory` checks that the kernel,
/// once its reductions are expanded, has kept within `totalBytes`.
class SharedMemory {
public:
  /// It follows later changes to `schedule`.
  SharedMemory(const Traits &traits, const RowSchedule &schedule, Sizes &sizes)
      : traits(traits), schedule(schedule), sizes(sizes) {}

  /// The elements of each read that is kept, and of each access that goes through a tile.
  int64_t keptElements() const;
  int64_t tileElements() const;
  /// Those of each of a walker's column sums; 0 if they are in registers.
  int64_t columnTotalElements() const;
  /// At most what the block's warps take to combine the states of all folds.
  int64_t warpBytes() const;
  int64_t totalBytes() const;

private:
  int64_t blockRows() const { return int64_t(schedule.groups) * schedule.rows; }

  const Traits &traits;
  const RowSchedule &schedule;
  Sizes &sizes;
};

} // namespace solder::gpu
