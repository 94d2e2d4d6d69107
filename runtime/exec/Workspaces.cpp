#include "runtime/exec/Workspaces.h"

#include <algorithm>
#include <utility>

namespace solder::runtime {
namespace {

/// Nothing says when a stream is destroyed, so a new one takes over the arena that has been idle
/// longest. The first few streams keep theirs, which spares their runs the cost of a fence.
constexpr size_t kMaxStreams = 64, kFirstStreams = 16;
constexpr size_t kMinBytes = 256, kMaxHeadroom = size_t(64) << 20;

struct Registry {
  Mutex mutex;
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
    for (auto entry = owned.begin(); entry != owned.end();) {
      if (!entry->second.owner.expired()) {
        ++entry;
        continue;
      }
      for (Buffer &buffer : entry->second.buffers)
        retire(buffer);
      entry = owned.erase(entry);
    }
    found = owned.emplace(owner.get(), Owned{owner, {}}).first;
  }
  std::vector<Buffer> &buffers = found->second.buffers;
  buffers.resize(std::max(buffers.size(), index + 1));
  return grow(buffers[index], bytes, /*zeroed=*/true);
}

void Arena::resetCounters(const void *owner) {
  if (auto found = owned.find(owner); found != owned.end())
    for (Buffer &buffer : found->second.buffers)
      buffer.bytes = 0; // The next run replaces it.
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
  if (kind == Kind::ofGraph)
    retired.push_back(buffer.memory);
  else if (buffer.memory)
    device.synchronize(stream);
  buffer = {};
}

void Arena::startRun(Stream next, uint64_t id) {
  if (endOfLastRun && id != streamId)
    device.await(endOfLastRun, next);
  stream = next;
  streamId = id;
}

void Arena::endRun() noexcept {
  try {
    if (kind == Kind::passedOn)
      endOfLastRun = device.mark(stream);
  } catch (...) { // NOLINT(bugprone-empty-catch): the stream has failed, and its next use says why.
  }
}

Workspaces &Workspaces::of(Device &device) {
  std::lock_guard lock(registry().mutex);
  std::unique_ptr<Workspaces> &workspaces = registry().devices[&device];
  if (!workspaces)
    workspaces.reset(new Workspaces(device));
  return *workspaces;
}

void Workspaces::releaseAll() {
  std::map<Device *, std::vector<Entry>> released;
  {
    std::lock_guard lock(registry().mutex);
    for (auto &[device, workspaces] : registry().devices) {
      std::lock_guard entriesLock(workspaces->mutex);
      workspaces->entries.removeIf([&, owner = device](const Entry &entry) {
        bool isIdle = entry.arena.use_count() == 1;
        if (isIdle)
          released[owner].push_back(entry);
        return isIdle;
      });
    }
  }
  for (auto &[device, entries] : released)
    device->waitForAll();
}

Workspaces::Lease::Lease(Workspaces &from, Stream stream, const Capture &capture) {
  uint64_t id = capture ? 0 : from.device.identify(stream);
  held = from.device.isHost() ? from.anyIdle()
         : capture            ? from.forGraph(stream, capture)
                              : from.forStream(id);
  lock = std::unique_lock(held->mutex);
  held->startRun(stream, id);
}

std::shared_ptr<Arena> Workspaces::forStream(uint64_t id) {
  std::lock_guard lock(mutex);
  if (Entry *own = entries.use([&](const Entry &entry) { return entry.stream == id; }))
    return own->arena;
  if (entries.size() < kMaxStreams) {
    auto kind = entries.size() < kFirstStreams ? Arena::Kind::ofOneStream : Arena::Kind::passedOn;
    return entries.add({id, std::make_shared<Arena>(device, kind)}).arena;
  }
  Entry idlest = entries.takeIdlest(
      [](const Entry &entry) { return entry.arena->kind == Arena::Kind::passedOn; });
  return entries.add({id, idlest.arena}).arena;
}

std::shared_ptr<Arena> Workspaces::forGraph(Stream stream, const Capture &capture) {
  std::lock_guard lock(mutex);
  std::pair key(capture.id, stream);
  if (auto arena = graphs[key].lock())
    return arena;
  std::erase_if(graphs, [](const auto &entry) { return entry.second.expired(); });
  auto arena = std::make_shared<Arena>(device, Arena::Kind::ofGraph);
  graphs[key] = arena;
  return arena;
}

/// A host run is over when it returns, so any arena that no run holds will do.
std::shared_ptr<Arena> Workspaces::anyIdle() {
  std::lock_guard lock(mutex);
  for (const Entry &entry : entries.items())
    if (entry.arena.use_count() == 1)
      return entry.arena;
  return entries.add({.arena = std::make_shared<Arena>(device, Arena::Kind::ofOneStream)}).arena;
}

} // namespace solder::runtime
