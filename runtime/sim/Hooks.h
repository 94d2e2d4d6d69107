#pragma once

// What a simulated kernel and the simulator agree on. Stored plans depend on all of it.

#include <array>
#include <cstdint>

namespace solder::runtime::sim {

/// One thread of a kernel. `shared` is its block's shared memory.
using Entry = void(const uint64_t *arguments, int32_t thread, int32_t block, char *shared);

/// The kind of an access. An ordinary one in global memory is exclusive: it must not race. What a
/// read-only load reads, no thread may write during the launch.
enum Access : uint8_t { kLoad = 0, kStore = 1, kShared = 2, kExclusive = 4, kReadonly = 8 };

/// The `DType`s of a product's left and right factors.
using Formats = std::array<int64_t, 2>;

/// A lane's share of a `kernel.mma`, in the order of its operands. Each starts its place.
struct Fragments {
  Formats formats;
  std::array<uint64_t, 4> tall;
  std::array<uint64_t, 2> flat;
  std::array<uint64_t, 4> sums;
};

/// A `kernel.load_tile` and its map.
struct TileLoad {
  int64_t offset, elementBytes, axes, lines, isTf32;
  std::array<int64_t, 5> extents, strides, corner;
};

/// A lane's share of a `kernel.group_mma`.
struct GroupMma {
  struct Matrix {
    /// In the block's shared memory; negative if the words take its place.
    int64_t byte, pitch, isTransposed;
  };

  Formats formats;
  int64_t steps, columns;
  Matrix left, right;
  std::array<uint32_t, 64> words;
  std::array<uint32_t, 128> sums;
};

// The functions that a kernel imports. Their integers are all i64. An access is given as a buffer,
// that buffer's size in bytes (unused for global memory), an offset in bytes, and a width in bytes
// to which it must be aligned. A `site` is a number that differs for each place in the kernel.

/// `pointer(buffer, size, offset, width, Access)`: checks an access, and gives its address.
inline constexpr const char *kAccessHook = "solder_sim_access";
/// `pointer(buffer, size, offset, width, rank)`: the same for a store to the shared memory of the
/// cluster's block `rank`.
inline constexpr const char *kRemoteHook = "solder_sim_remote";
/// `void(target, source, width)`: starts a copy between two checked addresses.
inline constexpr const char *kCopyHook = "solder_sim_copy";
/// `void()`: completes the thread's copies.
inline constexpr const char *kAwaitCopiesHook = "solder_sim_await_copies";
/// `i64(value, lanes, site)`: the value of the lane whose number is this one's xor `lanes`.
inline constexpr const char *kShuffleHook = "solder_sim_shuffle";
/// `i64(value, site)`: a bit for each lane of the warp that has the same value.
inline constexpr const char *kMatchHook = "solder_sim_match";
/// `void(Fragments *, site)`: a `kernel.mma`, which adds to the fragments' sums.
inline constexpr const char *kMmaHook = "solder_sim_mma";
/// `void(site)`: waits for the block's other threads.
inline constexpr const char *kBarrierHook = "solder_sim_barrier";
/// `void(isRelaxed)` and `void()`: the two halves of the cluster's barrier.
inline constexpr const char *kArriveHook = "solder_sim_cluster_arrive";
inline constexpr const char *kWaitHook = "solder_sim_cluster_wait";
/// `void(address, old)`: waits until the top bit of the i32 at a checked address isn't `old`'s.
inline constexpr const char *kAwaitFlipHook = "solder_sim_await_flip";
/// `void(address, epoch)`: waits until the upper half of the i64 at a checked address is `epoch`.
inline constexpr const char *kAwaitEpochHook = "solder_sim_await_epoch";
/// `void(address)`: an atomic operation on a checked address releases and acquires.
inline constexpr const char *kSynchronizeHook = "solder_sim_synchronize";

// For the ops of TileOps.td.

/// `void(site)`
inline constexpr const char *kSyncWarpHook = "solder_sim_sync_warp";
/// `void(mbarrier, arrivals)`
inline constexpr const char *kInitializeMbarrierHook = "solder_sim_mbarrier_init";
/// `void(mbarrier, bytes)`
inline constexpr const char *kArriveAtMbarrierHook = "solder_sim_mbarrier_arrive";
/// `void(mbarrier, parity)`
inline constexpr const char *kAwaitMbarrierHook = "solder_sim_mbarrier_wait";
/// `void(mbarrier)`
inline constexpr const char *kArriveAfterCopiesHook = "solder_sim_mbarrier_after_copies";
/// `void(const TileLoad *, buffer, panel, mbarrier)`
inline constexpr const char *kLoadTileHook = "solder_sim_load_tile";
/// `void(target, buffer, offset, bytes)`, with a checked target.
inline constexpr const char *kFillChunkHook = "solder_sim_fill_chunk";
/// `void(words, row, transposes, site)`, with a checked row.
inline constexpr const char *kLoadMatricesHook = "solder_sim_load_matrices";
/// `void(GroupMma *, site)`, which adds to the sums.
inline constexpr const char *kGroupMmaHook = "solder_sim_group_mma";
/// `void(pending, site)`
inline constexpr const char *kAwaitMmaHook = "solder_sim_await_mma";

} // namespace solder::runtime::sim
