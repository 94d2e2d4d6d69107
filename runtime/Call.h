#pragma once

// What a caller hands to a run.

#include "runtime/Device.h"

namespace solder::runtime {

/// A tensor that the caller owns, as are its shape and strides.
struct TensorView {
  /// The element at index 0; for a scalar input, a host address. May be null if there is none.
  void *data = nullptr;
  DType dtype = DType::f32;
  int rank = 0;
  const int64_t *shape = nullptr;
  const int64_t *strides = nullptr; ///< In elements. Null means dense and row-major.
};
using Views = std::span<const TensorView>;

/// A caller's source of temporary memory, asked at each run that needs any. The memory must be
/// aligned to 256 bytes and usable in the stream's order. `free` is called as soon as the run's
/// launches are in the stream.
struct Allocator {
  std::function<void *(size_t bytes, Stream stream)> allocate;
  std::function<void(void *memory, size_t bytes, Stream stream)> free;
};

struct RunOptions {
  Stream stream = nullptr;
  /// The caller's memory for temporaries, aligned to 256 bytes. If null, `allocator` is asked, and
  /// if that is null too Solder uses memory that it keeps for the stream.
  void *workspace = nullptr;
  size_t workspaceBytes = 0;
  const Allocator *allocator = nullptr;
  /// What `stream` is capturing, from a caller that has just asked.
  std::optional<Capture> capture;
  /// The address of a `FaultRecord` that takes the place of this thread's error flag.
  uint64_t errorFlag = 0;
  /// Launch a run that comes again from a `Recording`, unless the stream is capturing.
  bool replays = false;
  /// Called with each launch's index in the plan, just before it. A replay doesn't call it.
  const std::function<void(size_t launch)> *beforeLaunch = nullptr;
};

/// The value of each of the signature's size symbols. Throws unless the inputs' count, dtypes and
/// shapes fit the signature and pass its checks.
std::vector<int64_t> bindSizes(const Signature &signature, Views inputs);
/// Throws if a size is negative or the element count overflows.
std::vector<int64_t> evaluateShape(const Parameter &parameter, std::span<const int64_t> sizes);

} // namespace solder::runtime
