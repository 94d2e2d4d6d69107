#pragma once

#include <solder/export.h>

#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

namespace solder {

/// One launch of a run.
struct KernelTime {
  std::string name;
  /// Where its ops were written, in short. Empty if that isn't known.
  std::string origin;
  /// What it reads and writes, by the compiler's count.
  std::int64_t bytes = 0;
  /// The median of its times.
  double seconds = 0;
  /// The time that those bytes take at the speed of a copy. Data in a cache can beat it.
  double floor_seconds = 0;
};

/// Each kernel's time beside its floor.
struct Profile {
  std::string device;
  /// What a large copy reads and writes in a second, as measured on that device.
  double copy_bytes_per_second = 0;
  /// In the order of their launches.
  std::vector<KernelTime> kernels;
};

/// A table with a line for each kernel.
SOLDER_API std::ostream &operator<<(std::ostream &out, const Profile &profile);

} // namespace solder
