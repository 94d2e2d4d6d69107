#include "runtime/IndexErrors.h"
#include "runtime/FaultRecord.h"
#include "runtime/PerThread.h"
#include "runtime/SiteTags.h"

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

std::string messageFor(const FaultRecord &record) {
  const int64_t stored = int64_t(record.head) >> FaultRecord::kTagBits;
  const bool isUnsigned = stored < 0;
  const int64_t bound = isUnsigned ? ~stored : stored;
  const std::string site = SiteTags::textOf(record.head % (1U << FaultRecord::kTagBits));
  // A kernel that stores no more than the tag has left the bound 0, and says nothing of the index.
  const bool hasIndex = record.head != FaultRecord::kNoSite && bound < FaultRecord::kLargestBound &&
                        (record.index < 0 || record.index >= bound);
  const std::string index =
      isUnsigned ? std::to_string(uint64_t(record.index)) : std::to_string(record.index);
  return (site.empty() ? "a gather or a scatter" : site) + ": " +
         (hasIndex
              ? "index " + index + " is out of range for an axis of size " + std::to_string(bound)
              : "an index is out of range for its axis") +
         "; the results that depend on it are unspecified";
}

/// The first of several raised flags is the one that is reported.
using Found = std::optional<FaultRecord>;

struct Flag {
  Device *device = nullptr;
  FaultRecord *record = nullptr;
  uint64_t address = 0;
  /// The one that it was last used in.
  Stream stream = nullptr;
  bool isForGraphs = false;

  bool isRaised() const { return std::atomic_ref(record->head).load() != 0; }
  /// Lowers it, and sets `found` if it was the first to be raised.
  void take(Found &found) const {
    if (!isRaised())
      return;
    // A kernel may still be storing others, so both halves are read at once.
    using Halves = uint64_t __attribute__((vector_size(sizeof(FaultRecord))));
    const Halves halves = *reinterpret_cast<const volatile Halves *>(record);
    if (std::atomic_ref(record->head).exchange(0) != 0 && !found)
      found = FaultRecord{halves[0], int64_t(halves[1])};
  }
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

  void takeShared(const Device &device, Stream stream, Found &found) {
    std::lock_guard lock(mutex);
    for (const Flag *flag : shared)
      if (flag->device == &device && flag->stream == stream)
        flag->take(found);
  }

private:
  /// Mapped memory is slow to get, so flags are cut from slabs.
  struct Slab {
    Device *device;
    MappedMemory memory;
    size_t used = 0;
  };
  static constexpr size_t kSlabRecords = 1024;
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
        slabs, [&](const Slab &x) { return x.device == &device && x.used < kSlabRecords; });
    if (slab == slabs.end()) {
      slab =
          slabs.insert(slab, {&device, device.allocateMapped(kSlabRecords * sizeof(FaultRecord))});
      // Registered after the device's driver has started, it runs before that shuts down.
      std::atexit([] { instance()->reportAtExit(); });
    }
    size_t index = slab->used++;
    return &all.emplace_back(Flag{&device, static_cast<FaultRecord *>(slab->memory.host) + index,
                                  slab->memory.address + index * sizeof(FaultRecord)});
  }

  void reportAtExit() {
    // The GPU may also hold work of the host's that never ends, such as a collective.
    constexpr std::chrono::seconds kPatience(2);
    std::lock_guard lock(mutex);
    auto deadline = std::chrono::steady_clock::now() + kPatience;
    for (const Slab &slab : slabs)
      slab.device->waitForAllUntil(deadline);
    slabs.clear();
    Found found;
    for (const Flag &flag : all)
      flag.take(found);
    if (found)
      std::fprintf(stderr, "solder: error: %s. No later call could report it.\n",
                   messageFor(*found).c_str());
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

  Found take() const {
    Found found;
    for (const Flag *flag : flags)
      flag->take(found);
    return found;
  }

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
  if (const Found found = perThread<ThreadFlags>().take())
    throw Error(messageFor(*found));
}

void reportIndexErrors(Device &device, Stream stream) {
  Found found = perThread<ThreadFlags>().take();
  Flags::instance()->takeShared(device, stream, found);
  if (found)
    throw Error(messageFor(*found));
}

} // namespace solder::runtime
