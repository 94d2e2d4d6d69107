#include "runtime/sim/GlobalRaces.h"

#include <solder/error.h>

#include <sys/mman.h>

#include <algorithm>

namespace solder::runtime::sim {

GlobalRaces::GlobalRaces(std::span<const Region> regions) {
  for (const Region &region : regions) {
    if (!region.isWritable)
      continue;
    const size_t bytes = size_t(region.end - region.begin) * sizeof(History);
    void *pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED)
      throw Error("cuda-sim: out of memory for the history of a tensor's accesses");
    watched.push_back({region.begin,
                       region.end,
                       {static_cast<History *>(pages), [bytes](History *x) { munmap(x, bytes); }}});
  }
}

std::span<GlobalRaces::History> GlobalRaces::historyOf(const char *address, int64_t width) const {
  // An input may share an output's memory, so the address alone counts.
  const auto region = std::ranges::find_if(
      watched, [&](const Watched &x) { return x.begin <= address && address + width <= x.end; });
  if (region == watched.end())
    return {};
  return {region->history.get() + (address - region->begin), size_t(width)};
}

bool GlobalRaces::breaksPromise(const char *address, int64_t width, bool isStore) {
  for (History &history : historyOf(address, width)) {
    (isStore ? history.isWritten : history.isReadonly) = true;
    if (history.isWritten && history.isReadonly)
      return true;
  }
  return false;
}

int64_t GlobalRaces::touch(const Visitor &visitor, const char *address, int64_t width,
                           bool isStore) {
  const auto races = [&](const Touch &touch) {
    const int64_t other = int64_t(touch.clusterPlusOne) - 1;
    return other >= 0 && other != visitor.cluster &&
           std::ranges::none_of(visitor.acquired, [&](const Clock *clock) {
             const auto released = clock->find(other);
             return released != clock->end() && int(touch.epoch) < released->second;
           });
  };
  for (History &history : historyOf(address, width)) {
    for (const Touch &touch : {history.store, isStore ? history.load : Touch{}})
      if (races(touch))
        return touch.clusterPlusOne - 1;
    // A cluster's own load must not hide another's from its store.
    if (isStore || !races(history.load))
      (isStore ? history.store : history.load) = {uint32_t(visitor.cluster + 1),
                                                  uint32_t(visitor.epoch)};
  }
  return -1;
}

void GlobalRaces::synchronize(Visitor &visitor, const void *address) {
  Clock &clock = clocks[address];
  clock[visitor.cluster] = ++visitor.epoch;
  visitor.acquired.push_back(&clock);
}

} // namespace solder::runtime::sim
