#pragma once

#include <solder/export.h>

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

namespace solder {
namespace runtime {
class Device;
}
namespace detail {
struct Access;
class StreamState;
} // namespace detail

/// Where tensors live and kernels run: "cuda", "cuda:N", "cpu" or "cuda-sim".
class SOLDER_API Device {
public:
  /// The device that SOLDER_DEVICE names, else "cuda" if there is a GPU, else "cpu".
  Device();
  Device(const std::string &name);
  Device(const char *name) : Device(std::string(name != nullptr ? name : "")) {}
  /// The GPUs, then "cpu" and "cuda-sim".
  static std::vector<Device> present();

  /// "cuda:N", "cpu" or "cuda-sim".
  const std::string &name() const;
  /// Whether its memory is the process's own.
  bool is_host() const;

  friend bool operator==(Device a, Device b) { return a.impl == b.impl; }
  friend bool operator!=(Device a, Device b) { return a.impl != b.impl; }

private:
  friend struct detail::Access;
  explicit Device(runtime::Device *impl) : impl(impl) {}
  runtime::Device *impl;
};

/// A queue of work on a device, and a cheap handle to it. On a host device, work is finished when
/// the call that starts it returns.
class SOLDER_API Stream {
public:
  /// A new stream, which doesn't synchronize with the default one.
  static Stream create(Device device = {});
  /// The caller's `cudaStream_t` or `CUstream`; null is the default stream. Solder uses it only
  /// within calls that work in it, so tensors may outlive it.
  static Stream borrow(void *handle, Device device = {});
  /// The stream of this thread's innermost `StreamScope` for the device, else the default stream.
  static Stream current(Device device = {});

  // Moving copies, so that a stream is never empty.
  Stream(const Stream &) = default;
  Stream &operator=(const Stream &) = default;

  Device device() const;
  /// The `CUstream`; null on a host device.
  void *handle() const;
  /// Waits for the work so far, then throws if this thread's met an index out of range.
  void synchronize() const;
  /// Makes this stream's future work wait for what `other` holds now. The host doesn't wait.
  void wait_for(const Stream &other) const;

private:
  friend struct detail::Access;
  explicit Stream(std::shared_ptr<detail::StreamState> state) : state(std::move(state)) {}
  std::shared_ptr<detail::StreamState> state;
};

/// While it exists, this thread's work on the stream's device goes into that stream.
class SOLDER_API StreamScope {
public:
  /// With a `workspace`, aligned to 256 bytes, kernels keep their temporaries there.
  explicit StreamScope(const Stream &stream, void *workspace = nullptr,
                       std::size_t workspace_bytes = 0);
  StreamScope(const StreamScope &) = delete;
  StreamScope &operator=(const StreamScope &) = delete;
  ~StreamScope();

private:
  friend struct detail::Access;
  Stream stream;
  void *workspace;
  std::size_t workspaceBytes;
  const StreamScope *outer;
};

} // namespace solder
