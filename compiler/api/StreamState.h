#pragma once

#include "runtime/Device.h"

#include <atomic>

namespace solder::detail {

/// What a `Stream` refers to, and the work that waits until that stream can take it.
///
/// The host may destroy a borrowed stream without a word, so its handle is used only within a call
/// that is about to put work in it. Nor may a stream free memory while it captures a graph.
class StreamState : public std::enable_shared_from_this<StreamState> {
public:
  /// It is given the stream to work in.
  using Task = std::function<void(runtime::Stream)>;

  StreamState(runtime::Device &device, runtime::Stream handle, bool isOwned)
      : device(device), handle(handle), isOwned(isOwned) {}
  StreamState(const StreamState &) = delete;
  StreamState &operator=(const StreamState &) = delete;
  ~StreamState();

  /// Whether the handle is valid at any time and in any thread.
  bool isLasting() const;
  /// Whether any thread may put work in it now, which will then run.
  bool isAtHand() const noexcept;
  /// Whether all its work is done, and no more will come.
  bool hasEnded() const { return isClosed && device.isIdle(handle); }

  /// For a call that is about to use the stream. Runs the tasks that wait, unless it is capturing.
  runtime::Capture enter();
  /// Runs a task that lets go of `bytes` of memory, now or as soon as it can.
  void whenAtHand(size_t bytes, Task task);
  /// Waits for the whole device, and runs all its streams' tasks. False if there were none.
  static bool runAllTasks(runtime::Device &device);

  runtime::Device &device;
  const runtime::Stream handle;
  /// Set once no `Stream` refers to one that Solder made.
  std::atomic<bool> isClosed = false;

private:
  const bool isOwned;
  std::atomic<bool> hasTasks = false;
};

} // namespace solder::detail
