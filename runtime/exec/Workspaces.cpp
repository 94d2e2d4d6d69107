#include "runtime/exec/Workspaces.h"

#include <algorithm>
#include <utility>

namespace solder::runtime {
namespace {

/// Nothing says when a stream is destroyed, so the arena that has been idle longest makes room.
constexpr size_t kMaxStreams = 64;
constexpr size_t kMinBytes = 256, kMaxHeadroom = size_t(64) << 20;

struct Registry {
  std::mutex mutex;
  std::map<Device *, std::unique_ptr<Workspaces>> devices;
};

Registry &registry() {
  static auto *instance = new Registry;
  return *instance;
}

} // namespace

void *Arena::scratch(size_t bytes) { return grow(shared, bytes, /*zeroed=*/false); }

void *Arena::counters(const std::shared_ptr<const void> &owner, size_t index, size_t bytes) {
  auto found = owned.find(owner.get());
  if (found == owned.end() || found->second.owner.expired()) {
    std::erase_if(owned, [](const auto &entry) { return entry.second.owner.expired(); });
    found = owned.emplace(owner.get(), Owned{owner, {}}).first;
  }
  std::vector<Buffer> &buffers = found->second.buffers;
  buffers.resize(std::max(buffers.size(), index + 1));
  return grow(buffers[index], bytes, /*zeroed=*/true);
}

void Arena::resetCounters(const void *owner) {
  if (auto found = owned.find(owner); found != owned.end())
    for (Buffer &buffer : found->second.buffers)
      retire(buffer);
}

void *Arena::grow(Buffer &buffer, size_t bytes, bool zeroed) {
  if (bytes <= buffer.bytes)
    return buffer.memory.get();
  // Headroom keeps a size that creeps upward from allocating at every step.
  size_t roomy = std::max({bytes, kMinBytes, buffer.bytes + std::min(buffer.bytes, kMaxHeadroom)});
  retire(buffer);
  buffer = {device.allocateLasting(roomy, zeroed), roomy};
  return buffer.memory.get();
}

void Arena::retire(Buffer &buffer) {
  if (isForGraph)
    retired.push_back(buffer.memory);
  buffer = {};
}

Workspaces &Workspaces::of(Device &device) {
  std::lock_guard lock(registry().mutex);
  std::unique_ptr<Workspaces> &workspaces = registry().devices[&device];
  if (!workspaces)
    workspaces.reset(new Workspaces(device));
  return *workspaces;
}

void Workspaces::releaseAll() {
  std::vector<std::vector<Entry>> released;
  std::lock_guard lock(registry().mutex);
  for (auto &[device, workspaces] : registry().devices) {
    std::lock_guard entriesLock(workspaces->mutex);
    released.emplace_back().swap(workspaces->entries);
  }
}

Workspaces::Lease Workspaces::lease(Stream stream, const Capture &capture) {
  std::shared_ptr<Arena> arena = device.isHost() ? anyIdle()
                                 : capture       ? forGraph(stream, capture)
                                                 : forStream(device.identify(stream));
  std::unique_lock lock(arena->mutex);
  return {std::move(arena), std::move(lock)};
}

std::shared_ptr<Arena> Workspaces::forStream(uint64_t id) {
  std::shared_ptr<Arena> evicted; // Freeing waits for the device, so it happens after the unlock.
  std::lock_guard lock(mutex);
  auto entry = std::ranges::find(entries, id, &Entry::stream);
  if (entry == entries.end()) {
    auto arena = std::make_shared<Arena>(device, /*isForGraph=*/false);
    entry = entries.size() < kMaxStreams ? entries.emplace(entries.end())
                                         : std::ranges::min_element(entries, {}, &Entry::lastUse);
    entry->stream = id;
    evicted = std::exchange(entry->arena, std::move(arena));
  }
  entry->lastUse = ++clock;
  return entry->arena;
}

std::shared_ptr<Arena> Workspaces::forGraph(Stream stream, const Capture &capture) {
  std::lock_guard lock(mutex);
  std::pair key(capture.id, stream);
  if (auto arena = graphs[key].lock())
    return arena;
  std::erase_if(graphs, [](const auto &entry) { return entry.second.expired(); });
  auto arena = std::make_shared<Arena>(device, /*isForGraph=*/true);
  graphs[key] = arena;
  return arena;
}

/// A host run is over when it returns, so any arena that no run holds will do.
std::shared_ptr<Arena> Workspaces::anyIdle() {
  std::lock_guard lock(mutex);
  for (Entry &entry : entries)
    if (entry.arena.use_count() == 1)
      return entry.arena;
  entries.push_back({.arena = std::make_shared<Arena>(device, /*isForGraph=*/false)});
  return entries.back().arena;
}

} // namespace solder::runtime
