#include "compiler/api/Access.h"
#include "runtime/Counters.h"
#include "runtime/Mutex.h"
#include "runtime/Waiting.h"
#include "runtime/cpu/Threads.h"

#include <list>

namespace solder {
namespace {

std::atomic<const Allocator *> allocatorInUse = nullptr;
std::atomic<bool> mayCompile = true;

} // namespace

void allow_compiling(bool allowed) { mayCompile = allowed; }
bool detail::isCompilingAllowed() { return mayCompile.load(std::memory_order_relaxed); }

void set_cpu_threads(int limit) { runtime::cpu::setThreadLimit(limit); }

void set_wait_hook(WaitHook hook) { runtime::setWaitHook(hook); }

void set_allocator(Allocator allocator) {
  if (bool(allocator.allocate) != bool(allocator.free))
    throw Error("set_allocator: give both `allocate` and `free`, or neither");
  // Tensors refer to the allocator that they came from until the process ends.
  static auto *kept = new std::list<Allocator>;
  static auto *mutex = new runtime::Mutex;
  std::lock_guard lock(*mutex);
  allocatorInUse = allocator.allocate ? &kept->emplace_back(std::move(allocator)) : nullptr;
}

const Allocator *detail::currentAllocator() { return allocatorInUse; }

void *detail::allocateFrom(const Allocator &allocator, size_t bytes, const Stream &stream) {
  void *memory = allocator.allocate(bytes, stream);
  if (!memory)
    throw Error(stream.device().name() + " is out of memory: the allocator refused " +
                std::to_string(bytes) + " bytes");
  if (reinterpret_cast<uintptr_t>(memory) % 256 != 0) {
    allocator.free(memory, bytes, stream);
    throw Error("the allocator gave memory that is not aligned to 256 bytes");
  }
  return memory;
}

int64_t counter(Counter which) {
  runtime::Counters all = runtime::counters();
  std::array values = {all.compilations, all.memoryHits,     all.diskHits,  all.launches,
                       all.allocations,  all.bytesAllocated, all.bytesInUse};
  return values.at(size_t(which));
}

const char *version() { return SOLDER_VERSION; }

} // namespace solder
