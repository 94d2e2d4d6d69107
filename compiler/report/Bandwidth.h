#pragma once

#include "runtime/Device.h"

namespace solder::report {

/// Data of this size or more is timed as if it came from memory. Smaller data is left in the
/// caches, as it is in practice.
inline constexpr size_t kLargeBytes = size_t{8} << 20;
/// Moving this much leaves nothing else in a cache.
inline constexpr size_t kBeyondCaches = size_t{200} << 20;

/// The bytes that a large copy reads and writes in a second. A host device copies with as many
/// threads as its kernels may use. It is measured once for each device and number of threads.
double copyBandwidth(runtime::Device &device, runtime::Stream stream);

} // namespace solder::report
