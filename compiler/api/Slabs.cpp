#include "compiler/api/Slabs.h"

#include "runtime/PerThread.h"

#include <array>
#include <atomic>
#include <new>

namespace solder::detail {
namespace {

/// Small, since one object that lives long keeps its whole slab.
constexpr size_t kSlabBytes = 4000;

/// Each object in it follows a pointer to it.
struct Slab {
  /// The bytes that haven't been given back, and one more while a thread is carving it.
  std::atomic<size_t> held = kSlabBytes + 1;
  std::array<std::byte, kSlabBytes> bytes;

  void giveBack(size_t count) {
    if (held.fetch_sub(count, std::memory_order_acq_rel) == count)
      delete this;
  }
};

class Carver {
public:
  Carver() = default;
  Carver(const Carver &) = delete;
  Carver &operator=(const Carver &) = delete;
  ~Carver() { leave(); }

  void *carve(size_t bytes) {
    if (bytes > left) {
      if (bytes > kSlabBytes)
        throw std::bad_alloc();
      auto *fresh = new Slab;
      leave();
      slab = fresh;
      left = kSlabBytes;
    }
    std::byte *start = &slab->bytes[kSlabBytes - left];
    left -= bytes;
    return new (start) Slab *(slab) + 1;
  }

private:
  void leave() {
    if (slab)
      slab->giveBack(left + 1);
  }

  Slab *slab = nullptr;
  size_t left = 0;
};

} // namespace

void *allocateInSlab(size_t bytes) {
  return runtime::perThread<Carver>().carve(sizeof(void *) + bytes);
}

void freeInSlab(void *memory, size_t bytes) noexcept {
  static_cast<Slab **>(memory)[-1]->giveBack(sizeof(void *) + bytes);
}

} // namespace solder::detail
