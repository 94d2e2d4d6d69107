// The simulator's checks on memory: bounds, alignment, and races.

#include "runtime/sim/Cluster.h"

#include <algorithm>
#include <cinttypes>
#include <cstring>

namespace solder::runtime::sim {
namespace {

const char *describe(int64_t kind) {
  const bool isStore = (kind & kStore) != 0;
  if ((kind & kShared) != 0)
    return isStore ? "shared store" : "shared load";
  return isStore ? "global store" : "global load";
}

/// A pointer may be anything before it is checked, so it is compared as a number.
uintptr_t numberOf(const char *pointer) { return reinterpret_cast<uintptr_t>(pointer); }

ptrdiff_t argumentOf(const Grid &grid, const char *buffer) {
  const uint64_t *end = grid.arguments + grid.launch.arguments.size();
  return std::find(grid.arguments, end, numberOf(buffer)) - grid.arguments;
}

bool holds(const Region &region, uintptr_t address, int64_t width) {
  return numberOf(region.begin) <= address && address <= numberOf(region.end) &&
         static_cast<uintptr_t>(width) <= numberOf(region.end) - address;
}

} // namespace

char *Cluster::access(char *buffer, int64_t size, int64_t offset, int64_t width, int64_t kind) {
  checkBounds(buffer, size, offset, width, kind);
  if ((kind & kShared) == 0 && (kind & (kStore | kReadonly)) != 0 &&
      grid.races.breaksPromise(buffer + offset, width, (kind & kStore) != 0))
    fail("byte %" PRId64 " of argument %td is both written and loaded as read-only", offset,
         argumentOf(grid, buffer));
  if ((kind & kShared) != 0)
    checkShared(blocks[current->rank], buffer + offset, width, (kind & kStore) != 0);
  else if ((kind & kExclusive) == 0)
    mayPreempt = true;
  else if (int64_t other = grid.races.touch(visitor, buffer + offset, width, (kind & kStore) != 0);
           other >= 0)
    fail("race at byte %" PRId64
         " of argument %td: nothing orders this %s and an access by block %" PRId64,
         offset, argumentOf(grid, buffer), describe(kind), other);
  return buffer + offset;
}

void Cluster::synchronize(const void *address) { grid.races.synchronize(visitor, address); }

char *Cluster::remote(char *buffer, int64_t size, int64_t offset, int64_t width, int64_t rank) {
  checkBounds(buffer, size, offset, width, kShared | kStore);
  if (rank < 0 || rank >= std::ssize(blocks))
    fail("it stores to block %" PRId64 " of a cluster of %zu", rank, blocks.size());
  Block &target = blocks[rank];
  if (rank != current->rank) {
    if (current->clusterWaits == 0)
      fail("it stores to another block before a cluster barrier has shown that block started");
    if (target.running == 0)
      fail("it stores to a block that has ended");
    target.lastRemoteStore = {current->id, now};
  }
  char *address = target.shared() + (buffer - blocks[current->rank].shared()) + offset;
  checkShared(target, address, width, true);
  return address;
}

void Cluster::copy(char *target, const char *source, int64_t width) {
  std::memset(target, kPoison, width);
  current->copies.push_back({target, source, width});
}

void Cluster::awaitCopies() {
  for (const Copy &copy : current->copies) {
    checkShared(blocks[current->rank], copy.target, copy.width, true);
    std::memcpy(copy.target, copy.source, copy.width);
  }
  current->copies.clear();
}

void Cluster::checkBounds(const char *buffer, int64_t size, int64_t offset, int64_t width,
                          int64_t kind) {
  if ((kind & kShared) == 0)
    checkGlobal(buffer, offset, width, kind);
  else if (offset < 0 || offset > size - width)
    fail("%s of %" PRId64 " bytes out of bounds, at byte %" PRId64 " of %" PRId64, describe(kind),
         width, offset, size);
  if (((numberOf(buffer) + offset) & (width - 1)) != 0)
    fail("%s of %" PRId64 " bytes is misaligned, at byte %" PRId64 " of its buffer", describe(kind),
         width, offset);
}

void Cluster::checkGlobal(const char *buffer, int64_t offset, int64_t width, int64_t kind) {
  // The access must stay in its own buffer's region, not just land in some region.
  const auto allows = [&](const Region &region) {
    return holds(region, numberOf(buffer), 1) && holds(region, numberOf(buffer) + offset, width) &&
           (region.isWritable || (kind & kStore) == 0);
  };
  if (grid.regions.empty() || (lastRegion && allows(*lastRegion)))
    return;
  if (const auto found = std::ranges::find_if(grid.regions, allows); found != grid.regions.end()) {
    lastRegion = &*found;
    return;
  }
  fail("%s of %" PRId64 " bytes out of bounds%s, at byte %" PRId64 " of argument %td",
       describe(kind), width, (kind & kStore) != 0 ? " or to an input" : "", offset,
       argumentOf(grid, buffer));
}

bool Cluster::precedes(const Touch &touch) const {
  if (touch.time < lastClusterBarrier)
    return true;
  const Clock &known = warps[current->id / kWarpSize].known;
  if (touch.mbarrier != 0)
    return touch.time < known[touch.mbarrier];
  return touch.thread == current->id ||
         (threads[touch.thread].rank == current->rank &&
          (touch.time < blocks[current->rank].lastBarrier ||
           touch.time < known[touch.thread / kWarpSize % kMostWarps]));
}

/// Two stores never count as a race: lanes that hold the same result may all store it.
void Cluster::checkShared(Block &block, const char *address, int64_t width, bool isStore) {
  const int64_t start = address - block.shared();
  if (start < 0 || start + width > grid.launch.sharedBytes)
    fail("byte %" PRId64 " is outside the launch's %" PRId64 " bytes of shared memory", start,
         grid.launch.sharedBytes);
  for (History &history : std::span(block.history).subspan(start, width)) {
    const Touch &other = isStore ? history.load : history.store;
    if (!precedes(other))
      fail("race at byte %" PRId64 " of shared memory: no barrier separates this %s from the %s by "
           "thread %d of block %" PRId64,
           start, isStore ? "store" : "load", isStore ? "load" : "store",
           other.thread % grid.launch.threads, firstBlock + threads[other.thread].rank);
    (isStore ? history.store : history.load) = {current->id, now};
  }
}

} // namespace solder::runtime::sim
