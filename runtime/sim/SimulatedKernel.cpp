#include "runtime/sim/SimulatedKernel.h"

#include "runtime/PerThread.h"
#include "runtime/sim/Cluster.h"

#include <solder/error.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <list>
#include <numeric>

namespace solder::runtime::sim {
namespace {

// CUDA's limits that `Target` doesn't hold.
constexpr int kMaxThreads = 1024;
constexpr int64_t kMaxBlocks = INT32_MAX;
constexpr int64_t kMaxBlocksPerMultiprocessor = 32;
constexpr int64_t kReservedSharedBytes = 1024;

/// Each launch has an order of its own, so a result that depends on it differs between runs.
unsigned nextSeed() {
  static std::atomic<unsigned> launches = 0;
  return ++launches * 2654435761U;
}

/// Gives each cluster that waits on global memory its turn, until all have ended.
void finish(std::list<Cluster> &waiting, const Launch &launch) {
  while (!waiting.empty()) {
    const auto next = std::ranges::find_if(waiting, &Cluster::canContinue);
    if (next == waiting.end())
      throw Error("cuda-sim: " + launch.entry +
                  ": deadlock at a grid barrier that other blocks never reach");
    next->unpark();
    if (next->run())
      waiting.erase(next);
    else
      next->park();
  }
}

void runGrid(Grid &grid, int64_t blocks) {
  std::vector<int32_t> order(blocks / grid.launch.clusterBlocks);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, grid.random);

  // All clusters take turns on one set of stacks, and one that has ended serves as the next.
  std::list<Cluster> running, waiting;
  for (const int64_t number : order) {
    if (running.empty())
      running.emplace_back(grid);
    Cluster &cluster = running.front();
    cluster.reset(number * grid.launch.clusterBlocks);
    if (!cluster.run()) {
      cluster.park();
      waiting.splice(waiting.end(), running);
    }
  }
  finish(waiting, grid.launch);
}

} // namespace

SimulatedKernel::SimulatedKernel(const Target &target, Launch launch, Entry *entry,
                                 size_t stackBytes)
    : shape(std::move(launch)), entry(entry), stackBytes(stackBytes) {
  require(shape.threads > 0 && shape.threads <= kMaxThreads && shape.threads % kWarpSize == 0,
          "a block must have 1 to 32 whole warps");
  require(shape.clusterBlocks > 0 && shape.clusterBlocks <= target.maxClusterBlocks,
          "its cluster has more blocks than the device allows");
  require(shape.sharedBytes >= 0 && shape.sharedBytes <= target.sharedBytesPerBlock,
          "it needs more shared memory than a block can have");
  residentBlocks =
      target.multiprocessors *
      std::min({kMaxBlocksPerMultiprocessor,
                int64_t{target.threadsPerMultiprocessor / shape.threads},
                target.sharedBytesPerMultiprocessor / (shape.sharedBytes + kReservedSharedBytes)});
}

void SimulatedKernel::launch(int64_t blocks, std::span<const uint64_t> arguments,
                             Stream /*stream*/) const {
  launchWithin(blocks, arguments, {});
}

void SimulatedKernel::launchWithin(int64_t blocks, std::span<const uint64_t> arguments,
                                   std::span<const Region> regions) const {
  require(blocks <= kMaxBlocks, "a grid must have fewer than 2^31 blocks");
  require(blocks % shape.clusterBlocks == 0, "a grid must be a whole number of clusters");
  require(!shape.isCooperative || blocks <= residentBlocks,
          "a cooperative grid must fit on the device at once");
  for (const Region &region : regions)
    if (region.isFresh)
      std::fill(const_cast<char *>(region.begin), const_cast<char *>(region.end), kPoison);

  Stacks &stacks = perThread<Stacks>();
  stacks.reserve(static_cast<size_t>(shape.threads) * shape.clusterBlocks, stackBytes);
  Grid grid{shape, entry, arguments.data(), regions, stacks, std::minstd_rand(nextSeed())};
  runGrid(grid, blocks);
}

void SimulatedKernel::require(bool holds, const char *rule) const {
  if (!holds)
    throw Error("cuda-sim: cannot launch " + shape.entry + ": " + rule);
}

} // namespace solder::runtime::sim
