// What the host devices share.

#include "runtime/Device.h"
#include "runtime/Counters.h"

#include <solder/error.h>

#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes)
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes)
#endif

namespace solder::runtime {

void Device::throwOutOfMemory(size_t bytes) const {
  throw Error(name() + " is out of memory: cannot allocate " + std::to_string(bytes) + " bytes");
}

/// Aligns by hand, and keeps the block's start just before the memory. glibc's `posix_memalign`
/// often passes over a freed block of the same size, so a call's output would fault in new pages.
void *Device::allocate(size_t bytes, Stream /*stream*/) {
  constexpr size_t kAlignment = 256;
  if (bytes == 0)
    return nullptr;
  void *block = bytes > SIZE_MAX - kAlignment ? nullptr : std::malloc(bytes + kAlignment);
  if (!block)
    throwOutOfMemory(bytes);
  void *memory =
      static_cast<char *>(block) + kAlignment - reinterpret_cast<uintptr_t>(block) % kAlignment;
  static_cast<void **>(memory)[-1] = block;
  ASAN_POISON_MEMORY_REGION(block, bytes + kAlignment);
  ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
  countAllocation(memory, bytes);
  return memory;
}

void Device::free(void *memory, Stream /*stream*/) noexcept {
  if (!memory)
    return;
  countRelease(memory);
  void **block = static_cast<void **>(memory) - 1;
  ASAN_UNPOISON_MEMORY_REGION(block, sizeof(void *));
  std::free(*block);
}

void Device::upload(void *device, const void *host, size_t bytes, Stream stream) {
  copy(device, host, bytes, stream);
}

void Device::download(void *host, const void *device, size_t bytes, Stream stream) {
  copy(host, device, bytes, stream);
}

void Device::copy(void *to, const void *from, size_t bytes, Stream /*stream*/) {
  if (bytes != 0)
    std::memmove(to, from, bytes);
}

void Device::fill(void *memory, uint8_t byte, size_t bytes, Stream /*stream*/) {
  if (bytes != 0)
    std::memset(memory, byte, bytes);
}

std::shared_ptr<void> Device::allocateLasting(size_t bytes, bool zeroed) {
  std::shared_ptr<void> memory(allocate(bytes, nullptr), [this](void *p) { free(p, nullptr); });
  if (zeroed)
    fill(memory.get(), 0, bytes, nullptr);
  return memory;
}

MappedMemory Device::allocateMapped(size_t bytes) {
  void *memory = std::calloc(bytes, 1);
  if (!memory)
    throwOutOfMemory(bytes);
  return {memory, reinterpret_cast<uintptr_t>(memory)};
}

Fence Device::stamp(Stream /*stream*/) {
  return std::make_shared<std::chrono::steady_clock::time_point>(std::chrono::steady_clock::now());
}

double Device::secondsBetween(const Fence &start, const Fence &end) {
  const auto timeOf = [](const Fence &fence) {
    return *static_cast<std::chrono::steady_clock::time_point *>(fence.get());
  };
  return std::chrono::duration<double>(timeOf(end) - timeOf(start)).count();
}

double Device::time(Stream stream, const std::function<void()> &work) {
  const Fence start = stamp(stream);
  work();
  return secondsBetween(start, stamp(stream));
}

} // namespace solder::runtime
