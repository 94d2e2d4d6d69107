#pragma once

// The graph of pending ops.

#include "compiler/api/Memory.h"

#include <algorithm>

namespace solder::detail {

class Value;
using ValueRef = std::shared_ptr<Value>;

/// A fixed number of items, which take no heap memory unless there are more than any elementwise op
/// has. Recording an op spends most of its time allocating.
template <typename T> class Few {
public:
  explicit Few(size_t count) : count(count), many(count > kInline ? new T[count]() : nullptr) {}
  std::span<T> items() { return {many ? many.get() : few.data(), count}; }
  std::span<const T> items() const { return {many ? many.get() : few.data(), count}; }
  void clear() {
    std::ranges::fill(items(), T());
    count = 0;
  }

private:
  static constexpr size_t kInline = 3;
  size_t count;
  std::array<T, kInline> few = {};
  std::unique_ptr<T[]> many;
};

/// An op's result, a constant, a traced function's parameter, or a read: what some memory held when
/// an op was recorded. Reads are listed process-wide, so that a write can save their old contents.
class Value {
public:
  /// Takes its node from `makeNode`, which builds it in place.
  template <typename MakeNode>
  explicit Value(const MakeNode &makeNode, Few<ValueRef> &&args = Few<ValueRef>(0))
      : node(makeNode()), arguments(std::move(args)) {}
  Value(const Value &) = delete;
  Value &operator=(const Value &) = delete;
  /// Doesn't recurse, however long the chain behind it.
  ~Value();

  /// Its `args` are unused. A parameter's `value` is its position.
  trace::Node node;
  /// Kept so that the op can be traced again with symbolic sizes. Null for most elementwise ops.
  std::unique_ptr<const trace::Attributes> attributes;
  /// Null until it meets a tensor that has one.
  runtime::Device *device = nullptr;
  /// The tracing on whose parameters or sizes it depends, or 0.
  uint64_t tracing = 0;

  std::span<ValueRef> args() { return arguments.items(); }
  std::span<const ValueRef> args() const { return arguments.items(); }

  bool isRead() const { return isListed; }
  /// What a read reads.
  StoredRef source() const;
  /// Turns a value into a read of `source`, and drops what it was computed from.
  static void makeRead(const ValueRef &value, StoredRef source);

  /// Points each read that overlaps `written`, and for which `survives` holds, at a copy.
  static void preserveReads(std::span<const StoredRef> written,
                            const std::function<bool(const Value &)> &survives);

private:
  void dropArguments();

  Few<ValueRef> arguments;
  bool isListed = false;
  // Guarded by the list's mutex.
  StoredRef stored;
  std::weak_ptr<Value> self;
  Value *previous = nullptr, *next = nullptr;
};

/// What the copies of a `Tensor` share: exactly one of these.
struct Handle {
  ValueRef pending;
  StoredRef stored;

  runtime::Device *device() const { return stored ? stored->device : pending->device; }
};

Tensor tensorOf(ValueRef value);
Tensor tensorOf(StoredRef stored);
/// Throws for a scalar, and for a tensor that refers to nothing.
Handle &handleOf(const Tensor &tensor);
/// The tensor's value now: its pending value, a new read or a new constant.
ValueRef valueOf(const Tensor &tensor);
/// Checks an op and records it.
Tensor record(trace::Op op, std::span<Tensor> operands,
              std::unique_ptr<const trace::Attributes> attributes = nullptr);

/// The tensor's memory, evaluating it if it is pending. For a weak value, that of a temporary.
StoredRef storedOf(const Tensor &tensor);

} // namespace solder::detail
