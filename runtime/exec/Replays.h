#pragma once

#include "runtime/Device.h"
#include "runtime/base/RecentList.h"

namespace solder::runtime {

/// Recordings of the runs that have come more than once. One thread uses it at a time.
class Replays {
public:
  /// Launches the steps from a recording, after changing those that differ from last time. If it
  /// gives false, it has launched nothing. `owner` keeps the steps' kernels alive.
  bool launch(Device &device, std::shared_ptr<const void> owner, std::span<const Step> steps,
              Stream stream);

private:
  /// A step as it was last launched.
  struct Recorded {
    const Kernel *kernel = nullptr;
    int64_t blocks = 0;
    std::vector<uint64_t> arguments;
  };
  /// A recording waits for its own earlier launches, so each stream has its own.
  struct Run {
    std::shared_ptr<const void> owner;
    uint64_t stream = 0;
    std::vector<Recorded> steps;
    std::unique_ptr<Recording> recording;
  };

  RecentList<Run> runs;
};

} // namespace solder::runtime
