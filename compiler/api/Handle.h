#pragma once

#include "compiler/api/Value.h"

namespace solder::detail {

/// What the copies of a `Tensor` share: a pending value or, from some moment on, memory. Threads
/// may share it.
class Handle {
public:
  Handle(ValueRef value, uint64_t madeIn)
      : madeIn(madeIn), tracing(value->tracing), pending(std::move(value)) {}
  explicit Handle(StoredRef stored) : memory(std::move(stored)), isStored(true) {}

  /// The tracing during which it was made, or 0. Any other one captures it.
  const uint64_t madeIn = 0;
  /// As in its `Value`.
  const uint64_t tracing = 0;
  /// Once the handle may be shared, use `pendingValue`.
  ValueRef pending;

  /// Null once it is stored.
  ValueRef pendingValue() const;
  /// Null while it is pending.
  const StoredRef &stored() const {
    return isStored.load(std::memory_order_acquire) ? memory : kNoMemory;
  }
  runtime::Device *device() const;
  /// Gives a pending tensor its elements. False if another thread was first.
  bool settle(StoredRef stored);

private:
  static inline const StoredRef kNoMemory;

  StoredRef memory;
  std::atomic<bool> isStored = false;
};

Tensor tensorOf(ValueRef value);
Tensor tensorOf(StoredRef stored);
/// Throws for a scalar, and for a tensor that refers to nothing.
Handle &handleOf(const Tensor &tensor);
/// The tensor's value now: its pending value, a new read or a new constant.
ValueRef valueOf(const Tensor &tensor);
/// Checks an op and records it.
Tensor record(trace::Op op, std::span<Tensor> operands, AttributesRef attributes = nullptr);

/// Evaluates a pending tensor that isn't weak, on `fallback` if it has no device yet.
void evalOn(const Tensor &tensor, runtime::Device *fallback);
/// The memory that the tensor itself keeps, once it is evaluated. Throws for a scalar.
const Stored &memoryOf(const Tensor &tensor);
/// The tensor's memory, evaluating it if it is pending. For a weak value, that of a temporary.
StoredRef storedOf(const Tensor &tensor, runtime::Device *fallback = nullptr);

/// Throws, naming `caller`, if what is written to `target` would be lost with it. It must be a copy
/// that the user can't reach.
void checkWriteIsSeen(std::string_view caller, const Tensor &target);

} // namespace solder::detail
