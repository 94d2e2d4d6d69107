#include "passes/gpu/row/SharedMemory.h"

#include "passes/gpu/row/ColumnSums.h"

namespace solder::gpu {

int64_t SharedMemory::keptElements() const {
  if (schedule.keep != RowSchedule::Keep::shared)
    return 0;
  return blockRows() * schedule.threads * schedule.chunks * schedule.columns;
}

int64_t SharedMemory::tileElements() const {
  return schedule.isTiled ? blockRows() * lengthBucket(traits.columns, sizes) : 0;
}

int64_t SharedMemory::columnTotalElements() const {
  int bytes = ColumnSums::bytesPerColumnIn(traits.fusion);
  int64_t columns = bytes == 0 ? 0 : lengthBucket(traits.columns, sizes);
  return ColumnSums(columns).fitsRegisters(bytes) ? 0 : int64_t(llvm::alignTo(columns, kWarpSize));
}

int64_t SharedMemory::warpBytes() const {
  int lanes = schedule.lanes == RowSchedule::Lanes::columns
                  ? std::min(schedule.threads, kWarpSize)
                  : std::max(1, kWarpSize / schedule.groups);
  int64_t warps = schedule.threads / lanes;
  // A slot for each warp, and one each for the block's and the cluster's total.
  return (warps > 1 ? warps + 2 : 0) * blockRows() * traits.stateBytes;
}

int64_t SharedMemory::totalBytes() const {
  constexpr int64_t kPaddingPerFold = 128;
  // A grid reduction combines within the block twice. In a cluster, every block holds a copy of
  // every block's states.
  int64_t bytes = schedule.join == RowSchedule::Join::grid
                      ? 2 * warpBytes()
                      : warpBytes() + schedule.parts * blockRows() * traits.stateBytes;
  bytes += kPaddingPerFold * int64_t(traits.folds.size() + 1) + keptElements() * traits.keptBytes;
  bytes += columnTotalElements() * ColumnSums::bytesPerColumnIn(traits.fusion);
  for (const Access &access : traits.accesses)
    if (schedule.isTiled && traits.isDense(access))
      bytes += tileElements() * access.bytes;
  return bytes;
}

} // namespace solder::gpu
