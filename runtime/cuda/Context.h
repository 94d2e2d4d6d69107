#pragma once

// The contexts that Solder works in.

#include "runtime/cuda/Driver.h"

#include <atomic>
#include <mutex>

namespace solder::runtime::cuda {

/// A handle that is made on first use, and again after a failure.
template <typename Handle> class Lazy {
public:
  template <typename Create> Handle get(Create create) {
    if (Handle known = peek())
      return known;
    std::lock_guard lock(mutex);
    if (!handle)
      handle = create();
    return handle;
  }
  Handle peek() const { return handle.load(std::memory_order_acquire); }

private:
  std::mutex mutex;
  std::atomic<Handle> handle = nullptr;
};

/// A GPU's primary context, which holds all of Solder's code and memory. Green contexts share those
/// with it, but run their streams on only some of the multiprocessors.
class PrimaryContext {
public:
  explicit PrimaryContext(CUdevice device) : device(device) {}

  /// Makes it on first use, since that costs a large part of a second and hundreds of megabytes.
  /// Throws if the host has reset it since.
  CUcontext get();
  /// For destructors. Null after a reset, which has destroyed all that they would.
  CUcontext ifIntact() const noexcept;
  /// The context to make current for work in `stream`. A default stream is that of the current
  /// context, so a green one of this GPU stays.
  CUcontext forWorkIn(CUstream stream);
  /// The green context that `stream` runs in, or null.
  CUcontext greenContextOf(CUstream stream);
  /// How many of them `green` has, or the whole GPU for null.
  int multiprocessorsOf(CUcontext green) const;

private:
  CUdevice device;
  Lazy<CUcontext> handle;
  /// A reset keeps the handle and changes this.
  unsigned long long id = 0;
};

/// Unlike its handle, it is never used for another context.
uint64_t idOf(CUcontext context);
int attributeOf(CUdevice device, CUdevice_attribute attribute);

/// Makes a context current while it lives. Never throws, so that destructors can use it: if it
/// fails, so does the call that it was made for.
class ContextScope {
public:
  explicit ContextScope(CUcontext context);
  ContextScope(const ContextScope &) = delete;
  ContextScope &operator=(const ContextScope &) = delete;
  ~ContextScope();

private:
  bool isPushed = false;
};

/// For loading, allocating, freeing and waiting, which would otherwise break a graph capture that
/// is under way in this or another thread. It is safe because none of that belongs in the graph.
class SetupScope {
public:
  explicit SetupScope(CUcontext context);
  SetupScope(const SetupScope &) = delete;
  SetupScope &operator=(const SetupScope &) = delete;
  ~SetupScope();

private:
  ContextScope scope;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
};

} // namespace solder::runtime::cuda
