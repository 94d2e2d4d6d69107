#pragma once

#include "compiler/api/Access.h"

#include <mutex>

namespace solder::detail {

/// Memory for tensors, from Solder's pool or the allocator hook. It belongs to the stream that
/// allocated it, its home. It is freed after the work of every stream that has used it, and a graph
/// that uses it holds it.
class Allocation : public std::enable_shared_from_this<Allocation> {
public:
  /// What a free needs.
  struct Block {
    Stream home;
    const Allocator *allocator = nullptr;
    void *data = nullptr;
    size_t bytes = 0;
  };

  static std::shared_ptr<Allocation> create(size_t bytes, const Stream &home);
  Allocation(const Block &block, uint64_t capture) : block(block), capture(capture) {}
  Allocation(const Allocation &) = delete;
  Allocation &operator=(const Allocation &) = delete;
  ~Allocation();

  void *data() const { return block.data; }
  /// Call it before work that uses the memory goes in `stream`, which is capturing `current`.
  void useIn(StreamState &stream, const runtime::Capture &current);
  /// The same for a read that the host waits for.
  void awaitHome(StreamState &stream) const;
  /// Other streams need wait only for what its home holds now.
  void markFilled();
  /// The host has waited for its contents, so other streams need not.
  void markReady() { isReady = true; }
  void markWritten() { isReady.store(false, std::memory_order_relaxed); }
  /// Whether a run in `stream` may overwrite it once no tensor needs its contents. A graph would
  /// find its own result there the next time.
  bool mayBeReusedIn(const StreamState &stream) const;

private:
  StreamState &home() const { return Access::state(block.home); }

  const Block block;
  /// The one that it was allocated in, or 0.
  const uint64_t capture;
  std::atomic<bool> isReady = false;
  runtime::Fence filled;

  mutable std::mutex mutex;
  /// The other streams that have used it.
  std::vector<std::shared_ptr<StreamState>> guests;
};

} // namespace solder::detail
