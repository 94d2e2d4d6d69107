#include "compiler/api/Handle.h"

#include "compiler/api/Tracing.h"

namespace solder::detail {
namespace {

/// Handles share a few mutexes, which keeps them small without making threads take turns.
runtime::Mutex &mutexOf(const Handle *handle) {
  constexpr size_t kMutexes = 61;
  static auto *mutexes = new std::array<runtime::Mutex, kMutexes>;
  return (*mutexes)[reinterpret_cast<uintptr_t>(handle) % kMutexes];
}

template <typename... Args> Tensor newTensor(Args &&...args) {
  Tensor tensor;
  Access::handle(tensor) = std::make_shared<Handle>(std::forward<Args>(args)...);
  return tensor;
}

} // namespace

ValueRef Handle::pendingValue() const {
  if (stored())
    return nullptr;
  std::lock_guard lock(mutexOf(this));
  return pending;
}

runtime::Device *Handle::device() const {
  const ValueRef unfinished = pendingValue();
  return unfinished ? unfinished->device.load() : stored()->device;
}

bool Handle::settle(StoredRef stored) {
  ValueRef finished; // Dropping it may run the user's code, so that happens after the unlock.
  std::lock_guard lock(mutexOf(this));
  if (!pending)
    return false;
  finished.swap(pending);
  memory = std::move(stored);
  isStored.store(true, std::memory_order_release);
  return true;
}

Tensor tensorOf(ValueRef value) {
  Tracing *tracing = Tracing::current();
  return newTensor(std::move(value), tracing ? tracing->id : 0);
}

Tensor tensorOf(StoredRef stored) { return newTensor(std::move(stored)); }

Handle &handleOf(const Tensor &tensor) {
  Handle *handle = Access::handle(tensor).get();
  if (!handle)
    throw Error(Access::scalar(tensor)
                    ? "expected a tensor, not a number"
                    : "the tensor refers to nothing: it was never set, or was moved from");
  if (handle->tracing != 0 && !Tracing::find(handle->tracing))
    throw Error("a tensor from inside a compiled function was used outside it; return it instead");
  return *handle;
}

void checkWriteIsSeen(std::string_view caller, const Tensor &target) {
  if (Access::handle(target).use_count() != 1)
    return;
  const StoredRef &stored = handleOf(target).stored();
  const bool isViewOfTemporary =
      stored && !stored->isWhole && !stored->isBorrowed && stored->owner.use_count() == 1;
  if (!stored || isViewOfTemporary)
    throw Error(std::string(caller) +
                ": the target is a temporary value, so nothing would see the write. Ops such as "
                "slice and reshape give new values; Tensor::view gives a window on a tensor");
}

} // namespace solder::detail
