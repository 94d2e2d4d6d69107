#include "runtime/sim/Fiber.h"

#include <solder/error.h>

// Boost's public fibers unwind their stacks when dropped, which generated code doesn't allow, and
// hide the stack pointer that parking needs.
#include <boost/context/detail/fcontext.hpp>
#include <sys/mman.h>

#include <algorithm>

namespace solder::runtime::sim {

namespace fcontext = boost::context::detail;

/// For the hooks, libm, the dynamic linker and signal handlers.
constexpr size_t kSpareBytes = 48 << 10;
constexpr size_t kPageBytes = 4096;
/// Keeps the stacks' tops from all falling in the same cache sets.
constexpr size_t kStaggerBytes = 320;

Stacks::~Stacks() {
  if (base)
    munmap(base, mapped);
}

void Stacks::reserve(size_t count, size_t kernelBytes) {
  pitch = std::max(pitch, (kernelBytes + kSpareBytes) / kPageBytes * kPageBytes + kStaggerBytes);
  if (count * pitch <= mapped)
    return;
  void *pages = mmap(nullptr, count * pitch, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED)
    throw Error("cuda-sim: out of memory for the threads' stacks");
  if (base)
    munmap(base, mapped);
  base = static_cast<char *>(pages);
  mapped = count * pitch;
  madvise(base, mapped, MADV_NOHUGEPAGE);
}

void Fiber::start(const Stacks &stacks, size_t stack, void (*body)()) {
  top = stacks.top(stack);
  entry = body;
  context = fcontext::make_fcontext(top, stacks.bytesEach(), [](fcontext::transfer_t from) {
    auto *fiber = static_cast<Fiber *>(from.data);
    fiber->resumer = from.fctx;
    fiber->entry();
  });
}

void Fiber::resume() { context = fcontext::jump_fcontext(context, this).fctx; }

void Fiber::suspend() { resumer = fcontext::jump_fcontext(resumer, nullptr).fctx; }

// A suspended context is the lowest address in use on its stack.
void Fiber::park() { parked.assign(static_cast<char *>(context), top); }

void Fiber::unpark() { std::ranges::copy(parked, static_cast<char *>(context)); }

} // namespace solder::runtime::sim
