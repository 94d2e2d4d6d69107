#pragma once

#include <cstdint>
#include <string>

namespace solder::runtime {

/// What the compiler knows of a device. The defaults are an H100's.
struct Target {
  enum class Kind : uint8_t { cuda, cudaSim, cpu };
  Kind kind = Kind::cuda;
  std::string model = "NVIDIA H100 80GB HBM3";

  int computeCapability = 90;
  int multiprocessors = 132;
  int threadsPerMultiprocessor = 2048;
  int64_t sharedBytesPerMultiprocessor = 233472;
  int64_t sharedBytesPerBlock = 232448; ///< With the opt-in.
  int64_t l2Bytes = 52428800;
  int maxClusterBlocks = 16; ///< 1 without clusters.
  bool hasCooperativeLaunch = true;

  /// The features that host code may use, as LLVM spells them: "+avx2,+fma". For `cpu` and
  /// `cuda-sim`.
  std::string hostFeatures;
};

} // namespace solder::runtime
