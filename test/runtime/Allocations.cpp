// Counts heap allocations, for the tests of warm calls. The operators are weak because
// ThreadSanitizer brings its own.

#include <cstdint>
#include <cstdlib>
#include <new>

namespace {
thread_local int64_t allocations = 0;
} // namespace

namespace solder::runtime::test {
int64_t heapAllocations() { return allocations; } // NOLINT(misc-use-internal-linkage)
} // namespace solder::runtime::test

[[gnu::weak]] void *operator new(size_t bytes, const std::nothrow_t & /*tag*/) noexcept {
  ++allocations;
  return std::malloc(bytes == 0 ? 1 : bytes);
}

[[gnu::weak]] void *operator new(size_t bytes) {
  if (void *memory = operator new(bytes, std::nothrow))
    return memory;
  throw std::bad_alloc();
}

[[gnu::weak]] void operator delete(void *memory) noexcept { std::free(memory); }
[[gnu::weak]] void operator delete(void *memory, size_t /*bytes*/) noexcept { std::free(memory); }
