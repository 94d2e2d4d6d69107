#include "runtime/sim/Cluster.h"

#include <solder/error.h>

#include <algorithm>
#include <cinttypes>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <utility>

namespace solder::runtime::sim {
namespace {

thread_local Cluster *active = nullptr;
constexpr int kMostPreemptions = 24;

} // namespace

/// A method of the running cluster, as a function that kernels can call.
template <typename Result, typename... Arguments, Result (Cluster::*Method)(Arguments...)>
struct Cluster::Hook<Method> {
  static Result call(Arguments... arguments) { return (active->*Method)(arguments...); }
};

std::span<const host::Import> Cluster::hooks() {
  static const auto &table = *new std::vector<host::Import>{
      {kAccessHook, Hook<&Cluster::access>::call},
      {kRemoteHook, Hook<&Cluster::remote>::call},
      {kCopyHook, Hook<&Cluster::copy>::call},
      {kAwaitCopiesHook, Hook<&Cluster::awaitCopies>::call},
      {kShuffleHook, Hook<&Cluster::shuffle>::call},
      {kBarrierHook, Hook<&Cluster::barrier>::call},
      {kArriveHook, Hook<&Cluster::arrive>::call},
      {kWaitHook, Hook<&Cluster::wait>::call},
      {kAwaitFlipHook, Hook<&Cluster::awaitFlip>::call},
      {kAwaitEpochHook, Hook<&Cluster::awaitEpoch>::call},
      {kMatchHook, Hook<&Cluster::match>::call},
      {kMmaHook, Hook<&Cluster::mma>::call},
      {kSynchronizeHook, Hook<&Cluster::synchronize>::call},
      {kSyncWarpHook, Hook<&Cluster::syncWarp>::call},
      {kInitializeMbarrierHook, Hook<&Cluster::initializeMbarrier>::call},
      {kArriveAtMbarrierHook, Hook<&Cluster::arriveAtMbarrier>::call},
      {kAwaitMbarrierHook, Hook<&Cluster::awaitMbarrier>::call},
      {kArriveAfterCopiesHook, Hook<&Cluster::arriveAfterCopies>::call},
      {kLoadTileHook, Hook<&Cluster::loadTile>::call},
      {kFillChunkHook, Hook<&Cluster::fillChunk>::call},
      {kLoadMatricesHook, Hook<&Cluster::loadMatrices>::call},
      {kGroupMmaHook, Hook<&Cluster::groupMma>::call},
      {kAwaitMmaHook, Hook<&Cluster::awaitMma>::call},
  };
  return table;
}

Cluster::Cluster(Grid &grid)
    : grid(grid), threads(static_cast<size_t>(grid.launch.threads) * grid.launch.clusterBlocks),
      warps(threads.size() / kWarpSize), blocks(grid.launch.clusterBlocks) {
  // A fiber must not allocate where it can be helped: an exception can't cross a kernel's frame.
  ready.reserve(threads.size());
  watches.reserve(threads.size());
  mbarriers.reserve(kMostMbarriers);
  clusterBarrier.waiting.reserve(threads.size());
  for (Warp &warp : warps)
    warp.shuffle.waiting.reserve(kWarpSize);
  for (Block &block : blocks) {
    block.memory.resize((grid.launch.sharedBytes + sizeof(Chunk) - 1) / sizeof(Chunk));
    block.history.resize(grid.launch.sharedBytes);
    block.barrier.waiting.reserve(grid.launch.threads);
  }
}

void Cluster::reset(int64_t first) {
  firstBlock = first;
  visitor = {first};
  preemptions = 0;
  mbarriers.clear();
  clusterPhases = 0;
  clusterArrivals = 0;
  hasRelaxedArrival = false;
  lastClusterBarrier = ++now; // The last cluster's accesses are all in the past.
  for (Block &block : blocks) {
    std::fill_n(block.shared(), grid.launch.sharedBytes, kPoison);
    block.running = grid.launch.threads;
  }

  std::vector<int> order(warps.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, grid.random);
  for (const int warp : order) {
    const int scramble = static_cast<int>(grid.random() % kWarpSize);
    for (int lane = 0; lane < kWarpSize; ++lane) {
      const int id = warp * kWarpSize + (lane ^ scramble);
      Thread &thread = threads[id];
      thread.id = id;
      thread.rank = id / grid.launch.threads;
      thread.hasEnded = false;
      thread.shuffles = thread.clusterArrivals = thread.clusterWaits = 0;
      thread.copies.clear();
      thread.fiber.start(grid.stacks, id, runThread);
      ready.push_back(&thread);
    }
  }
}

bool Cluster::run() {
  active = this;
  std::erase_if(watches, [&](const Watch &watch) {
    if (watch.isOver())
      ready.push_back(watch.thread);
    return watch.isOver();
  });
  while (!ready.empty()) {
    current = ready.back();
    ready.pop_back();
    current->fiber.resume();
    if (fault[0] != '\0')
      throw Error("cuda-sim: " + grid.launch.entry + ", " + nameOf(current->id) + ": " +
                  fault.data());
    // Parking is slow, so a cluster that makes many such accesses is preempted at few of them.
    if (std::exchange(mayPreempt, false) && !ready.empty() &&
        grid.random() % (2 << preemptions) == 0) {
      preemptions = std::min(preemptions + 4, kMostPreemptions);
      return false;
    }
  }
  if (!watches.empty())
    return false;
  checkForDeadlock();
  return true;
}

bool Cluster::canContinue() const {
  return !ready.empty() || std::ranges::any_of(watches, &Watch::isOver);
}

void Cluster::park() {
  for (Thread &thread : threads)
    if (!thread.hasEnded)
      thread.fiber.park();
}

void Cluster::unpark() {
  for (Thread &thread : threads)
    if (!thread.hasEnded)
      thread.fiber.unpark();
}

void Cluster::runThread() {
  Cluster &cluster = *active;
  const Grid &grid = cluster.grid;
  const Thread &thread = *cluster.current;
  grid.entry(grid.arguments, thread.id % grid.launch.threads,
             static_cast<int32_t>(cluster.firstBlock + thread.rank),
             cluster.blocks[thread.rank].shared());
  cluster.endThread();
}

void Cluster::endThread() {
  Block &block = blocks[current->rank];
  current->hasEnded = true;
  if (--block.running == 0 && !precedes(block.lastRemoteStore))
    fail("its block ends, but no cluster barrier follows another block's store to it");
  current->fiber.suspend();
}

void Cluster::checkForDeadlock() const {
  const auto check = [&](const Meeting &meeting, const char *what) {
    if (!meeting.waiting.empty())
      throw Error("cuda-sim: " + grid.launch.entry + ", " + nameOf(meeting.waiting[0]->id) +
                  ": deadlock at " + what + " that other threads never reach");
  };
  for (const Mbarrier &barrier : mbarriers)
    check(barrier.meeting, "an mbarrier");
  for (const Warp &warp : warps)
    check(warp.shuffle, "a shuffle");
  for (const Block &block : blocks)
    check(block.barrier, "a barrier");
  check(clusterBarrier, "a cluster barrier");
}

std::string Cluster::nameOf(int thread) const {
  return "block " + std::to_string(firstBlock + thread / grid.launch.threads) + ", thread " +
         std::to_string(thread % grid.launch.threads);
}

// NOLINTNEXTLINE(modernize-avoid-variadic-functions): a fiber that is dropped can't own a string.
void Cluster::fail(const char *format, ...) {
  va_list values;
  va_start(values, format);
  std::vsnprintf(fault.data(), fault.size(), format, values);
  va_end(values);
  current->fiber.suspend();
  __builtin_unreachable();
}

void Cluster::meet(Meeting &meeting, int64_t site, const char *what) {
  if (!meeting.waiting.empty() && meeting.site != site)
    fail("divergent %s: it is at number %" PRId64 ", and thread %d at number %" PRId64, what, site,
         meeting.waiting[0]->id % grid.launch.threads, meeting.site);
  meeting.site = site;
  meeting.waiting.push_back(current);
}

/// The order of the threads is reversed at random, so that no warp is always ahead.
void Cluster::release(Meeting &meeting) {
  if (meeting.waiting.size() > kWarpSize && grid.random() % 2 == 0)
    std::ranges::reverse(meeting.waiting);
  ready.insert(ready.end(), meeting.waiting.begin(), meeting.waiting.end());
  meeting.waiting.clear();
}

std::span<const int64_t> Cluster::exchange(int64_t value, int64_t site) {
  Thread &thread = *current;
  Warp &warp = warps[thread.id / kWarpSize];
  auto &values = warp.values[thread.shuffles++ % 2];
  values[thread.id % kWarpSize] = value;
  meet(warp.shuffle, site, "shuffle");
  if (warp.shuffle.waiting.size() == kWarpSize)
    release(warp.shuffle);
  thread.fiber.suspend();
  return values;
}

int64_t Cluster::shuffle(int64_t value, int64_t lanes, int64_t site) {
  const std::span<const int64_t> values = exchange(value, site);
  return values[(current->id ^ lanes) & (kWarpSize - 1)];
}

int64_t Cluster::match(int64_t value, int64_t site) {
  const std::span<const int64_t> values = exchange(value, site);
  int64_t peers = 0;
  for (int lane = 0; lane < kWarpSize; ++lane)
    peers |= int64_t(values[lane] == value) << lane;
  return peers;
}

void Cluster::barrier(int64_t site) {
  Block &block = blocks[current->rank];
  meet(block.barrier, site, "barrier");
  if (std::ssize(block.barrier.waiting) == grid.launch.threads) {
    block.lastBarrier = ++now;
    release(block.barrier);
  }
  current->fiber.suspend();
}

void Cluster::arrive(int64_t isRelaxed) {
  if (current->clusterArrivals++ != current->clusterWaits)
    fail("it arrives at the cluster's barrier twice without waiting");
  hasRelaxedArrival |= isRelaxed != 0;
  if (++clusterArrivals < threads.size())
    return;
  if (!hasRelaxedArrival)
    lastClusterBarrier = ++now;
  ++clusterPhases;
  clusterArrivals = 0;
  hasRelaxedArrival = false;
  release(clusterBarrier);
}

void Cluster::wait() {
  if (++current->clusterWaits != current->clusterArrivals)
    fail("it waits at the cluster's barrier without arriving");
  if (clusterPhases >= current->clusterWaits)
    return;
  clusterBarrier.waiting.push_back(current);
  current->fiber.suspend();
}

void Cluster::awaitFlip(const int32_t *address, int64_t old) {
  if (!grid.launch.isCooperative)
    fail("it waits for other blocks, but the launch is not cooperative");
  await({current, address, ~static_cast<int32_t>(old), INT32_MIN});
}

void Cluster::awaitEpoch(const int32_t *address, int64_t epoch) {
  await({current, address + 1, static_cast<int32_t>(epoch), -1});
}

void Cluster::await(const Watch &watch) {
  if (watch.isOver())
    return;
  watches.push_back(watch);
  current->fiber.suspend();
}

} // namespace solder::runtime::sim
