#pragma once

// The memory that runs need besides their tensors.

#include "runtime/Device.h"

#include <map>
#include <mutex>
#include <unordered_map>

namespace solder::runtime {

/// The workspaces of work that runs in order: one stream, or one stream's part of a captured graph.
/// All programs share its scratch memory, while each plan has counters of its own.
class Arena {
public:
  Arena(Device &device, bool isForGraph) : device(device), isForGraph(isForGraph) {}

  void *scratch(size_t bytes);
  /// Memory that was zero when `owner` first got it. It is freed some time after `owner` is.
  void *counters(const std::shared_ptr<const void> &owner, size_t index, size_t bytes);
  /// For a run that stopped half way, and may have left its counters unfit for the next.
  void resetCounters(const void *owner);

private:
  friend class Workspaces;
  struct Buffer {
    std::shared_ptr<void> memory;
    size_t bytes = 0;
  };
  struct Owned {
    std::weak_ptr<const void> owner;
    std::vector<Buffer> buffers;
  };

  void *grow(Buffer &buffer, size_t bytes, bool zeroed);
  void retire(Buffer &buffer);

  Device &device;
  bool isForGraph;
  /// Held while a run is enqueued, so that threads which share a stream can't interleave launches.
  std::mutex mutex;
  Buffer shared;
  std::unordered_map<const void *, Owned> owned;
  /// Outgrown buffers, which a graph's earlier nodes still use.
  std::vector<std::shared_ptr<void>> retired;
};

/// A device's arenas.
class Workspaces {
public:
  /// The sole use of an arena.
  struct Lease {
    std::shared_ptr<Arena> arena;
    std::unique_lock<std::mutex> lock;
  };

  static Workspaces &of(Device &device);
  /// Frees every device's arenas, except those that graphs hold. Later runs allocate again.
  static void releaseAll();

  /// With a capture, the caller must attach the arena to the graph.
  Lease lease(Stream stream, const Capture &capture);

private:
  struct Entry {
    uint64_t stream = 0, lastUse = 0;
    std::shared_ptr<Arena> arena;
  };

  explicit Workspaces(Device &device) : device(device) {}
  std::shared_ptr<Arena> forStream(uint64_t id);
  std::shared_ptr<Arena> forGraph(Stream stream, const Capture &capture);
  std::shared_ptr<Arena> anyIdle();

  Device &device;
  std::mutex mutex;
  uint64_t clock = 0;
  std::vector<Entry> entries;
  std::map<std::pair<uint64_t, Stream>, std::weak_ptr<Arena>> graphs;
};

} // namespace solder::runtime
