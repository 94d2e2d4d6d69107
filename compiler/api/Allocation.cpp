#include "compiler/api/Allocation.h"
#include "runtime/Counters.h"

#include <algorithm>
#include <map>

namespace solder::detail {
namespace {

using Block = Allocation::Block;

void freeIn(runtime::Stream stream, const Block &block) {
  if (block.allocator)
    block.allocator->free(block.data, block.bytes, block.home);
  else
    Access::state(block.home).device.free(block.data, stream);
}

/// A block that no tensor needs, while it collects a fence from each stream that has used it. When
/// the last has let go, its home waits for them all and frees it.
class Leaving {
public:
  explicit Leaving(const Block &block) : block(block) {}
  Leaving(const Leaving &) = delete;
  Leaving &operator=(const Leaving &) = delete;
  ~Leaving() {
    StreamState &home = Access::state(block.home);
    try {
      home.whenAtHand(block.bytes, [&home, block = block, fences = fences](runtime::Stream stream) {
        for (const runtime::Fence &fence : fences)
          home.device.await(fence, stream);
        freeIn(stream, block);
      });
    } catch (...) { // NOLINT(bugprone-empty-catch): better lost than freed while it is in use.
    }
  }

  void waitFor(runtime::Stream guest) {
    runtime::Fence fence = Access::state(block.home).device.mark(guest);
    std::lock_guard lock(mutex);
    fences.push_back(std::move(fence));
  }

private:
  const Block block;
  std::mutex mutex;
  std::vector<runtime::Fence> fences;
};

/// The memory that one stream has allocated during one capture. The graph holds it, since each of
/// its launches uses the same addresses. Later tensors take the place of dropped ones.
class GraphMemory {
public:
  static std::shared_ptr<Allocation> allocate(size_t bytes, const Stream &home,
                                              const runtime::Capture &capture) {
    static auto *mutex = new std::mutex;
    static auto *all = new std::map<std::pair<uint64_t, StreamState *>, std::weak_ptr<GraphMemory>>;
    StreamState &stream = Access::state(home);
    std::lock_guard lock(*mutex);
    std::erase_if(*all, [](const auto &entry) { return entry.second.expired(); });
    std::weak_ptr<GraphMemory> &known = (*all)[{capture.id, &stream}];
    std::shared_ptr<GraphMemory> memory = known.lock();
    if (!memory) {
      known = memory = std::make_shared<GraphMemory>();
      stream.device.attach(capture, memory);
    }
    for (auto [same, end] = memory->bySize.equal_range(bytes); same != end; ++same)
      if (same->second.use_count() == 1)
        return same->second;
    Block block = {home, nullptr, stream.device.allocateAtOnce(bytes), bytes};
    return memory->bySize.emplace(bytes, std::make_shared<Allocation>(block, capture.id))->second;
  }

private:
  std::multimap<size_t, std::shared_ptr<Allocation>> bySize;
};

void *allocateIn(StreamState &stream, size_t bytes) {
  try {
    return stream.device.allocate(bytes, stream.handle);
  } catch (const Error &) {
    if (!StreamState::runAllTasks(stream.device))
      throw;
  }
  return stream.device.allocate(bytes, stream.handle);
}

} // namespace

std::shared_ptr<Allocation> Allocation::create(size_t bytes, const Stream &home) {
  StreamState &stream = Access::state(home);
  runtime::Capture capture = stream.enter();
  const Allocator *allocator = currentAllocator();
  if (capture && !allocator)
    return GraphMemory::allocate(bytes, home, capture);
  void *data = allocator ? allocateFrom(*allocator, bytes, home) : allocateIn(stream, bytes);
  return std::make_shared<Allocation>(Block{home, allocator, data, bytes}, capture.id);
}

Allocation::~Allocation() {
  try {
    if (guests.empty() && (block.allocator || home().isAtHand())) {
      freeIn(home().handle, block);
      return;
    }
    // From here on it is as idle as what the pool keeps.
    if (!block.allocator)
      runtime::countRelease(block.data);
    auto leaving = std::make_shared<Leaving>(block);
    for (const std::shared_ptr<StreamState> &guest : guests)
      guest->whenAtHand(block.bytes, [leaving](runtime::Stream in) { leaving->waitFor(in); });
  } catch (...) { // NOLINT(bugprone-empty-catch): the device has failed, and its next use says why.
  }
}

void Allocation::useIn(StreamState &stream, const runtime::Capture &current) {
  bool isHome = &stream == &home();
  if (current) {
    if (!isHome || current.id != capture)
      stream.device.attach(current, shared_from_this());
    awaitHome(stream);
    return;
  }
  if (isHome || stream.device.isHost())
    return;
  std::lock_guard lock(mutex);
  if (std::ranges::any_of(guests, [&](const auto &guest) { return guest.get() == &stream; }))
    return;
  awaitHome(stream);
  std::erase_if(guests, [](const auto &guest) { return guest->hasEnded(); });
  guests.push_back(stream.shared_from_this());
}

void Allocation::awaitHome(StreamState &stream) const {
  runtime::Device &device = stream.device;
  if (&stream == &home() || isReady)
    return;
  if (filled)
    device.await(filled, stream.handle);
  // A wait can't cross the edge of a graph. The host orders the graph's launches.
  else if (home().isLasting() &&
           device.captureOf(home().handle).id == device.captureOf(stream.handle).id)
    device.order(home().handle, stream.handle);
}

void Allocation::markFilled() {
  if (capture == 0)
    filled = home().device.mark(home().handle);
}

bool Allocation::mayBeReusedIn(const StreamState &stream) const {
  if (&stream != &home())
    return false;
  if (home().device.isHost())
    return true;
  std::lock_guard lock(mutex);
  return guests.empty() && !home().device.captureOf(home().handle);
}

} // namespace solder::detail
