#include "runtime/IndexErrors.h"
#include "runtime/PerThread.h"

#include <solder/error.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <list>
#include <mutex>

#include <pthread.h>

namespace solder::runtime {
namespace {

constexpr const char *kMessage =
    "an index of a gather (such as take) or of a scatter was out of range "
    "for its axis; the results that depend on it are unspecified";

struct Flag {
  Device *device = nullptr;
  int32_t *word = nullptr;
  uint64_t address = 0;
  /// The one that it was last used in.
  Stream stream = nullptr;
  bool isForGraphs = false;

  bool isRaised() const { return std::atomic_ref(*word).load() != 0; }
  /// Lowers it, and says whether it was raised.
  bool take() const { return isRaised() && std::atomic_ref(*word).exchange(0) != 0; }
};

/// All the process's flags. They are never freed, since a kernel may raise one at any later time.
class Flags {
public:
  static Flags *&instance() {
    static auto *flags = new Flags;
    return flags;
  }

  Flag &provide(Device &device, Stream stream, bool isForGraphs) {
    std::lock_guard lock(mutex);
    Flag *flag = reuse(device);
    flag = flag ? flag : create(device);
    flag->stream = stream;
    flag->isForGraphs = isForGraphs;
    if (isForGraphs)
      shared.push_back(flag);
    return *flag;
  }

  void abandon(Flag &flag) {
    std::lock_guard lock(mutex);
    if (!flag.isForGraphs)
      shared.push_back(&flag);
  }

  bool takeShared(const Device &device, Stream stream) {
    std::lock_guard lock(mutex);
    bool wasRaised = false;
    for (const Flag *flag : shared)
      wasRaised |= flag->device == &device && flag->stream == stream && flag->take();
    return wasRaised;
  }

private:
  /// Mapped memory is slow to get, so flags are cut from slabs.
  struct Slab {
    Device *device;
    MappedMemory memory;
    size_t used = 0;
  };
  static constexpr size_t kSlabWords = 1024;
  /// An ended thread's kernels may still be running, so its flag waits behind this many others.
  static constexpr size_t kMostShared = 1024;

  Flag *reuse(const Device &device) {
    if (shared.size() < kMostShared)
      return nullptr;
    auto oldest = std::ranges::find_if(shared, [&](const Flag *flag) {
      return flag->device == &device && !flag->isForGraphs && !flag->isRaised();
    });
    if (oldest == shared.end())
      return nullptr;
    Flag *flag = *oldest;
    shared.erase(oldest);
    return flag;
  }

  Flag *create(Device &device) {
    auto slab = std::ranges::find_if(
        slabs, [&](const Slab &x) { return x.device == &device && x.used < kSlabWords; });
    if (slab == slabs.end()) {
      slab = slabs.insert(slab, {&device, device.allocateMapped(kSlabWords * sizeof(int32_t))});
      // Registered after the device's driver has started, it runs before that shuts down.
      std::atexit([] { instance()->reportAtExit(); });
    }
    size_t index = slab->used++;
    return &all.emplace_back(Flag{&device, static_cast<int32_t *>(slab->memory.host) + index,
                                  slab->memory.address + index * sizeof(int32_t)});
  }

  void reportAtExit() {
    // The GPU may also hold work of the host's that never ends, such as a collective.
    constexpr std::chrono::seconds kPatience(2);
    std::lock_guard lock(mutex);
    auto deadline = std::chrono::steady_clock::now() + kPatience;
    for (const Slab &slab : slabs)
      slab.device->waitForAllUntil(deadline);
    slabs.clear();
    if (std::ranges::count_if(all, &Flag::take) > 0)
      std::fprintf(stderr, "solder: error: %s. No later call could report it.\n", kMessage);
  }

  /// A forked child never takes it, since it starts with flags of its own.
  std::mutex mutex;
  std::list<Slab> slabs;
  std::deque<Flag> all;
  /// Those of graphs and of ended threads, oldest first.
  std::vector<Flag *> shared;
};

struct ThreadFlags {
  ~ThreadFlags() {
    for (Flag *flag : flags)
      Flags::instance()->abandon(*flag);
  }

  bool take() const { return std::ranges::count_if(flags, &Flag::take) > 0; }

  std::vector<Flag *> flags;
};

/// The parent's errors are the parent's to report, and a child may lack the GPU's mapped memory.
[[gnu::constructor]] void startAfreshAfterForks() {
  pthread_atfork(nullptr, nullptr, [] {
    perThread<ThreadFlags>().flags.clear();
    Flags::instance() = new Flags;
  });
}

} // namespace

uint64_t errorFlagFor(Device &device, Stream stream, bool isCapturing) {
  std::vector<Flag *> &own = perThread<ThreadFlags>().flags;
  auto found = std::ranges::find_if(own, [&](const Flag *flag) {
    return flag->device == &device && flag->isForGraphs == isCapturing &&
           (!isCapturing || flag->stream == stream);
  });
  if (found == own.end())
    return own.emplace_back(&Flags::instance()->provide(device, stream, isCapturing))->address;
  if (!isCapturing)
    (*found)->stream = stream;
  return (*found)->address;
}

void reportIndexErrors() {
  if (perThread<ThreadFlags>().take())
    throw Error(kMessage);
}

void reportIndexErrors(Device &device, Stream stream) {
  bool isOwn = perThread<ThreadFlags>().take();
  if (Flags::instance()->takeShared(device, stream) || isOwn)
    throw Error(kMessage);
}

} // namespace solder::runtime
