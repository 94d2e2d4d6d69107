// Which threads share an output, worked out from the partitioning alone.

#include "dialects/kernel/KernelOps.h"

#include <bit>

using namespace mlir;

namespace solder::kernel {
namespace {

/// The number formed by the thread's digits along the axes that are, or are not, split.
Formula coordinate(PartitionAttr partition, const Formula &thread, bool alongSplit) {
  Formula result;
  int stride = 1, weight = 1;
  for (auto [axis, extent] : llvm::enumerate(partition.getExtents())) {
    if (partition.getSplit()[axis] == alongSplit) {
      result = result + thread / stride % extent * weight;
      weight *= extent;
    }
    stride *= extent;
  }
  return result;
}

} // namespace

LogicalResult PartitionAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                    ArrayRef<int> extents, DenseBoolArrayAttr split) {
  if (int64_t(extents.size()) != split.size())
    return emitError() << "a partition needs one split flag for each axis";
  int64_t threads = 1;
  for (int extent : extents) {
    threads *= extent;
    if (extent < 1 || threads > 1024 || (threads % kWarpSize != 0 && kWarpSize % threads != 0))
      return emitError() << "a partition's axes must tile whole warps, in at most 1024 threads";
  }
  if (threads < kWarpSize)
    return emitError() << "a partition must cover at least one warp";
  return success();
}

int PartitionAttr::threads() const { return llvm::product_of(getExtents()); }

int PartitionAttr::ranks() const {
  int count = 1;
  for (auto [axis, extent] : llvm::enumerate(getExtents()))
    count *= getSplit()[axis] ? extent : 1;
  return count;
}

int PartitionAttr::laneMask() const {
  int mask = 0;
  for (int bit = 1; bit < kWarpSize; bit *= 2)
    mask |= rankOf(bit) == 0 ? 0 : bit;
  return mask;
}

int PartitionAttr::sharingLanes() const { return 1 << std::popcount(unsigned(laneMask())); }
Formula PartitionAttr::rankOf(const Formula &thread) const {
  return coordinate(*this, thread, true);
}
Formula PartitionAttr::groupOf(const Formula &thread) const {
  return coordinate(*this, thread, false);
}

} // namespace solder::kernel
