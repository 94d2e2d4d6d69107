#pragma once

#include <cstddef>

namespace solder::detail {

void *allocateInSlab(size_t bytes);
void freeInSlab(void *memory, size_t bytes) noexcept;

/// Carves small objects out of its thread's current slab, without the lock that `malloc` takes once
/// its few cached blocks are gone. Any thread may free them, and a slab goes with its last object.
template <typename T> struct SlabAllocator {
  using value_type = T; // NOLINT(readability-identifier-naming)

  SlabAllocator() = default;
  template <typename Other> explicit SlabAllocator(const SlabAllocator<Other> & /*other*/) {}
  bool operator==(const SlabAllocator &) const = default;

  T *allocate(size_t count) {
    static_assert(alignof(T) <= alignof(void *));
    return static_cast<T *>(allocateInSlab(count * sizeof(T)));
  }
  void deallocate(T *memory, size_t count) noexcept { freeInSlab(memory, count * sizeof(T)); }
};

} // namespace solder::detail
