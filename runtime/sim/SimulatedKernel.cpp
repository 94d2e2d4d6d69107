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

void runGrid(Grid &grid, int64_t blocks) {
  // Unless a launch is cooperative, it can't count on more than a few blocks being alive together.
  constexpr size_t kFewClusters = 8;
  std::vector<int32_t> order(blocks / grid.launch.clusterBlocks);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, grid.random);

  // All clusters take turns on one set of stacks, and one that has ended serves as the next.
  std::list<Cluster> ended, alive;
  while (!order.empty() || !alive.empty()) {
    auto next = std::ranges::find_if(alive, &Cluster::canContinue);
    const bool mayStart =
        !order.empty() && (grid.launch.isCooperative || alive.size() < kFewClusters);
    if (mayStart && (next == alive.end() || grid.random() % 2 == 0)) {
      if (ended.empty())
        ended.emplace_back(grid);
      next = ended.begin();
      alive.splice(alive.end(), ended, next);
      next->reset(int64_t(order.back()) * grid.launch.clusterBlocks);
      order.pop_back();
    } else if (next != alive.end()) {
      next->unpark();
    } else {
      throw Error("cuda-sim: " + grid.launch.entry +
                  ": deadlock at a grid barrier or a look-back that other blocks never reach");
    }
    const bool hasEnded = next->run();
    if (!hasEnded)
      next->park();
    std::list<Cluster> &list = hasEnded ? ended : alive;
    list.splice(list.end(), alive, next);
  }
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
