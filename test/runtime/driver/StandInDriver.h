#pragma once

// A libcuda.so.1 that runs no kernel. It shows one GPU, checks how it is called, and keeps a log.

#include <cuda.h>

#include <cstdint>
#include <vector>

namespace solder::runtime::test {

struct StandInDriver {
  /// Its kernels all have four parameters.
  struct Launch {
    unsigned blocks = 0, clusterBlocks = 1;
    std::vector<uint64_t> arguments;
    bool isFromGraph = false;
  };

  std::vector<Launch> launches;
  /// The stream that is capturing, and whether a call has ended that capture.
  CUstream capturing = nullptr;
  bool isCaptureBroken = false;
  bool canRegisterMemory = true;
};

[[gnu::visibility("default")]] StandInDriver &standInDriver();

} // namespace solder::runtime::test
