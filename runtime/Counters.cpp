#include "runtime/Counters.h"
#include "runtime/Mutex.h"

#include <atomic>
#include <unordered_map>

namespace solder::runtime {
namespace {

Counters totals;

struct Ledger {
  Mutex mutex;
  std::unordered_map<const void *, size_t> sizes;
};

/// Never destroyed, since the host's static objects may free memory while it exits.
Ledger &ledger() {
  static auto *instance = new Ledger;
  return *instance;
}

} // namespace

Counters counters() {
  Counters copy;
  for (auto counter :
       {&Counters::compilations, &Counters::memoryHits, &Counters::diskHits, &Counters::launches,
        &Counters::allocations, &Counters::bytesAllocated, &Counters::bytesInUse})
    copy.*counter = std::atomic_ref(totals.*counter).load(std::memory_order_relaxed);
  return copy;
}

void count(int64_t Counters::*counter, int64_t amount) {
  std::atomic_ref(totals.*counter).fetch_add(amount, std::memory_order_relaxed);
}

void countAllocation(const void *memory, size_t bytes) {
  std::lock_guard lock(ledger().mutex);
  ledger().sizes[memory] = bytes;
  count(&Counters::allocations);
  count(&Counters::bytesAllocated, int64_t(bytes));
  count(&Counters::bytesInUse, int64_t(bytes));
}

void countRelease(const void *memory) noexcept {
  std::lock_guard lock(ledger().mutex);
  if (auto entry = ledger().sizes.extract(memory))
    count(&Counters::bytesInUse, -int64_t(entry.mapped()));
}

} // namespace solder::runtime
