#pragma once

#include "runtime/Device.h"
#include "runtime/host/Image.h"
#include "runtime/sim/Fiber.h"
#include "runtime/sim/GlobalRaces.h"
#include "runtime/sim/Hooks.h"

#include <array>
#include <deque>
#include <random>

namespace solder::runtime::sim {

inline constexpr int kWarpSize = 32;
/// Fills memory that a kernel must write before it reads: NaN as any float, -1 as an integer.
inline constexpr uint8_t kPoison = 0xff;

inline constexpr int kMostWarps = 32, kMostMbarriers = 64;
/// For each warp of a block and then each mbarrier, the time before which its accesses are past.
using Clock = std::array<uint32_t, kMostWarps + kMostMbarriers>;

/// One launch of a kernel.
struct Grid {
  const Launch &launch;
  Entry *entry;
  const uint64_t *arguments;
  std::span<const Region> regions; ///< If there are none, global accesses are taken on trust.
  const Stacks &stacks;
  std::minstd_rand random;
  GlobalRaces races{regions};
};

/// Blocks that are alive together; without clusters, one block. Each thread is a fiber that runs
/// until it must wait. A warp runs as far ahead of the others as its barriers let it, which is the
/// order that exposes a missing one.
class Cluster {
public:
  explicit Cluster(Grid &grid);

  /// Becomes the cluster that starts with block `firstBlock`, with no thread begun.
  void reset(int64_t firstBlock);
  /// Runs until every thread has ended, and gives true, or until the rest wait on global memory.
  /// It may also be preempted after an atomic access. Throws `Error` for a fault.
  bool run();
  /// Whether it was preempted, or some wait on global memory is over.
  bool canContinue() const;
  /// Frees the stacks for another cluster, and takes them back.
  void park();
  void unpark();

  /// The functions of Hooks.h.
  static std::span<const host::Import> hooks();

private:
  /// Counts barriers. An access at time t comes before whatever follows a barrier later than t.
  using Time = uint32_t;

  struct Copy {
    char *target;
    const char *source;
    int64_t width;
  };
  struct Thread {
    Fiber fiber;
    int id = 0, rank = 0; ///< Its number in the cluster, and its block's.
    bool hasEnded = false;
    int64_t shuffles = 0, clusterArrivals = 0, clusterWaits = 0;
    std::vector<Copy> copies;
  };
  /// The threads that have reached a shuffle or a barrier.
  struct Meeting {
    std::vector<Thread *> waiting;
    int64_t site = 0;
  };
  struct Warp {
    Meeting shuffle;
    /// Two sets, since a lane may reach the next shuffle before another has read this one.
    std::array<std::array<int64_t, kWarpSize>, 2> values;
    /// Of the lanes that wait at an mma. A lane's stack may be set aside, so they are copies.
    std::array<Fragments, kWarpSize> fragments;
    /// The same for a `group_mma`, and the chunks that each one reads until it is waited for.
    std::vector<GroupMma> lanes;
    std::deque<std::vector<const char *>> pendingReads;
    Clock known{};
  };
  struct Mbarrier {
    const char *address;
    /// What each phase needs, and what this one still does.
    int64_t arrivals, missing, bytes = 0;
    int64_t phase = 0;
    /// Of the arrivals so far, and of those up to the last phase's end.
    Clock gathered{}, released{};
    Meeting meeting;
  };
  struct Touch {
    int thread = -1;
    Time time = 0;
    /// For a load that lands at an mbarrier, that one's place in a `Clock`; else 0.
    int mbarrier = 0;
  };
  struct History {
    Touch store, load;
  };
  struct alignas(16) Chunk {
    std::array<char, 16> bytes;
  };
  struct Block {
    std::vector<Chunk> memory;
    std::vector<History> history; ///< For each byte of shared memory.
    Meeting barrier;
    int running = 0;
    Time lastBarrier = 0;
    Touch lastRemoteStore;

    char *shared() { return reinterpret_cast<char *>(memory.data()); }
  };
  /// A thread waits for another block to change a word.
  struct Watch {
    Thread *thread;
    const int32_t *address;
    /// It is over when the word's bits in `mask` are those of `wanted`.
    int32_t wanted, mask;

    bool isOver() const { return ((*address ^ wanted) & mask) == 0; }
  };

  // Scheduling, in Cluster.cpp.
  static void runThread();
  void endThread();
  void release(Meeting &meeting);
  void meet(Meeting &meeting, int64_t site, const char *what);
  void checkForDeadlock() const;
  std::string nameOf(int thread) const;
  /// Ends the launch with a message, formatted as by `printf`, about the running thread.
  [[noreturn]] __attribute__((format(printf, 2, 3))) void fail(const char *format, ...);

  int64_t shuffle(int64_t value, int64_t lanes, int64_t site);
  int64_t match(int64_t value, int64_t site);
  /// Gives the value of each lane of the warp.
  std::span<const int64_t> exchange(int64_t value, int64_t site);
  void barrier(int64_t site);
  void arrive(int64_t isRelaxed);
  void wait();
  void awaitFlip(const int32_t *address, int64_t old);
  void awaitEpoch(const int32_t *address, int64_t epoch);
  void await(const Watch &watch);

  // Memory, in Accesses.cpp.
  char *access(char *buffer, int64_t size, int64_t offset, int64_t width, int64_t kind);
  char *remote(char *buffer, int64_t size, int64_t offset, int64_t width, int64_t rank);
  void copy(char *target, const char *source, int64_t width);
  void awaitCopies();
  void synchronize(const void *address);
  void checkBounds(const char *buffer, int64_t size, int64_t offset, int64_t width, int64_t kind);
  void checkGlobal(const char *buffer, int64_t offset, int64_t width, int64_t kind);
  void checkShared(Block &block, const char *address, int64_t width, bool isStore);
  bool precedes(const Touch &touch) const;

  // Tiles, in Tiles.cpp.
  void initializeMbarrier(const char *address, int64_t arrivals);
  void arriveAtMbarrier(const char *address, int64_t bytes);
  void awaitMbarrier(const char *address, int64_t parity);
  void arriveAfterCopies(const char *address);
  void loadTile(const TileLoad *load, char *buffer, char *panel, const char *address);
  void fillChunk(char *target, char *buffer, int64_t offset, int64_t filled);
  void loadMatrices(uint16_t *halves, const char *row, int64_t transposes, int64_t site);
  Mbarrier &mbarrierAt(const char *address);
  int agentOf(const Mbarrier &barrier) const;
  /// Ends the phase, if it lacks nothing.
  void settle(Mbarrier &barrier);
  /// Fills a chunk with `filled` bytes and then zeros.
  void storeFor(const Mbarrier &barrier, char *target, const char *source, int64_t filled);

  // Products, in TensorCores.cpp.
  void mma(Fragments *own, int64_t site);
  void groupMma(GroupMma *mma, int64_t site);
  void awaitMma(int64_t pending, int64_t site);
  void syncWarp(int64_t site);
  /// Waits for the warp's lanes. The last one calls `whenAllHaveCome`.
  void meetWarp(int64_t site, const char *what, auto whenAllHaveCome);
  /// Some rows of the left or the right matrix, whose chunks are added to `chunks`.
  std::vector<double> gather(const GroupMma &mma, size_t side, int firstRow, int64_t rows,
                             std::vector<const char *> &chunks);
  void multiplyTiles(Warp &warp, const GroupMma &mma);

  template <auto Method> struct Hook;

  Grid &grid;
  int64_t firstBlock = 0;
  std::vector<Thread> threads;
  std::vector<Warp> warps;
  std::vector<Block> blocks;
  std::vector<Thread *> ready; ///< The last runs next.
  std::vector<Watch> watches;
  std::vector<Mbarrier> mbarriers;
  /// Whether a thread has just made an atomic access to global memory.
  bool mayPreempt = false;
  /// The chance of being preempted halves with each step of this.
  int preemptions = 0;
  GlobalRaces::Visitor visitor;
  Thread *current = nullptr;
  const Region *lastRegion = nullptr;

  Meeting clusterBarrier;
  int64_t clusterPhases = 0; ///< How often all threads have arrived.
  size_t clusterArrivals = 0;
  bool hasRelaxedArrival = false;
  Time now = 0, lastClusterBarrier = 0;
  std::array<char, 256> fault{};
};

} // namespace solder::runtime::sim
