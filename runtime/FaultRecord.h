#pragma once

#include <cstdint>

namespace solder::runtime {

/// What a kernel leaves at the error flag's address, in one store, when an index is out of range.
struct alignas(16) FaultRecord {
  static constexpr int kTagBits = 24;
  /// The tag of no site. The kernels of a version 1 plan file store only this.
  static constexpr uint32_t kNoSite = 1;
  /// Stands for this size and any larger one.
  static constexpr int64_t kLargestBound = (int64_t(1) << 39) - 1;

  /// The site's tag, which is never 0, and above it the size of the axis. For an unsigned
  /// index, the size's bits are inverted.
  uint64_t head = 0;
  /// One that is in range means that the kernel no longer had it.
  int64_t index = 0;
};

} // namespace solder::runtime
