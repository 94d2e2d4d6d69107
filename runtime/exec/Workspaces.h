#pragma once

// The memory that runs need besides their tensors.

#include "runtime/Device.h"
#include "runtime/Mutex.h"
#include "runtime/base/RecentList.h"

#include <map>
#include <mutex>
#include <unordered_map>

namespace solder::runtime {

/// The workspaces of work that runs in order: one stream, or one stream's part of a captured graph.
/// All programs share its scratch memory, while each plan has counters of its own.
class Arena {
public:
  enum class Kind : uint8_t {
    ofOneStream,
    /// It may pass to another stream, so it marks where each run ends.
    passedOn,
    ofGraph,
  };
  Arena(Device &device, Kind kind) : device(device), kind(kind) {}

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
  void startRun(Stream next, uint64_t id);
  void endRun() noexcept;

  Device &device;
  Kind kind;
  /// Held while a run is enqueued, so that threads which share a stream can't interleave launches.
  std::mutex mutex;
  /// That of the run in progress, or of the last.
  Stream stream = nullptr;
  uint64_t streamId = 0;
  Fence endOfLastRun;
  Buffer shared;
  std::unordered_map<const void *, Owned> owned;
  /// Outgrown buffers, which a graph's earlier nodes still use.
  std::vector<std::shared_ptr<void>> retired;
};

/// A device's arenas.
class Workspaces {
public:
  /// The sole use of an arena.
  class Lease {
  public:
    /// With a capture, the caller must attach the arena to the graph.
    Lease(Workspaces &from, Stream stream, const Capture &capture);
    Lease(const Lease &) = delete;
    Lease &operator=(const Lease &) = delete;
    ~Lease() { held->endRun(); }

    const std::shared_ptr<Arena> &arena() const { return held; }

  private:
    std::shared_ptr<Arena> held;
    std::unique_lock<std::mutex> lock;
  };

  static Workspaces &of(Device &device);
  /// Waits for every device and frees its idle arenas, except those that graphs hold.
  static void releaseAll();

private:
  struct Entry {
    uint64_t stream = 0;
    std::shared_ptr<Arena> arena;
  };

  explicit Workspaces(Device &device) : device(device) {}
  std::shared_ptr<Arena> forStream(uint64_t id);
  std::shared_ptr<Arena> forGraph(Stream stream, const Capture &capture);
  std::shared_ptr<Arena> anyIdle();

  Device &device;
  Mutex mutex;
  RecentList<Entry> entries;
  std::map<std::pair<uint64_t, Stream>, std::weak_ptr<Arena>> graphs;
};

} // namespace solder::runtime
