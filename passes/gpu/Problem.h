#pragma once

#include "dialects/kernel/KernelOps.h"
#include "passes/gpu/Traits.h"

namespace solder::gpu {

using kernel::kMaxAccessBytes;
using kernel::kWarpSize;
using llvm::divideCeilSigned;

/// The threads that a multiprocessor holds when each has 64 registers.
inline constexpr int kResidentThreads = 1024;
inline constexpr int kMaxBlockThreads = 1024;
/// Unrolled instructions, which the driver's compile time grows with.
inline constexpr int kMaxInstructions = 4096;
/// The points that a thread may hold in registers.
inline constexpr int kMaxPoints = 64;

/// One fusion that is to be scheduled, and the GPU and settings that it is scheduled for.
class Problem {
public:
  struct Settings {
    bool crossBlock = true, batchInvariant = false;
  };
  /// Rewrites the fusion's symbolic sizes to show the alignment that they have now.
  Problem(expr::FusionOp fusion, Sizes &sizes, Settings settings);

  bool isContiguousAlongRow() const;
  /// The bucket of the row length, and a coarser one of a count of rows or tiles.
  int64_t length() const;
  int64_t roughly(const Formula &count, int64_t ceiling) const;
  /// The most points that a thread may compute in one unrolled batch.
  int mostPoints() const;
  /// Equal for fusions that are likely to have the same best schedule.
  std::string tuningKey() const;

  Sizes &sizes;
  Settings settings;
  runtime::Target target;
  std::shared_ptr<const Traits> traits;

private:
  bool hasFewRows() const;
  void exposeAlignment(expr::FusionOp fusion);
};

inline int ceilPow2(int64_t x) {
  return int(llvm::PowerOf2Ceil(std::clamp<int64_t>(x, 1, 1 << 30)));
}
inline int floorPow2(int64_t x) {
  return int(llvm::bit_floor(uint64_t(std::clamp<int64_t>(x, 1, 1 << 30))));
}
/// The largest power of two up to `x` that lies in [1, high].
inline int powerOfTwoIn(int x, int high) { return floorPow2(std::min(x, high)); }

} // namespace solder::gpu
