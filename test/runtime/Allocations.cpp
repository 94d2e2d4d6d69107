// Counts heap allocations, for the tests of warm calls.

#include <cstdint>
#include <cstdlib>
#include <new>

namespace {
thread_local int64_t allocations = 0;
} // namespace

namespace solder::runtime::test {
int64_t heapAllocations() { return allocations; } // NOLINT(misc-use-internal-linkage)
} // namespace solder::runtime::test

void *operator new(size_t bytes, const std::nothrow_t & /*tag*/) noexcept {
  ++allocations;
  return std::malloc(bytes == 0 ? 1 : bytes);
}

void *operator new(size_t bytes) {
  if (void *memory = operator new(bytes, std::nothrow))
    return memory;
  throw std::bad_alloc();
}

void operator delete(void *memory) noexcept { std::free(memory); }
void operator delete(void *memory, size_t /*bytes*/) noexcept { std::free(memory); }
