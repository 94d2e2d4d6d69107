#pragma once

// The graph of pending ops.

#include "compiler/api/Reads.h"
#include "compiler/api/Sharing.h"
#include "compiler/api/Slabs.h"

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

/// An op's result, a constant, a traced function's parameter, or a `Read`. It is kept small, since
/// in a long chain recording costs mostly page faults.
class Value {
public:
  /// An op's result. The node gives only its op and types.
  Value(const trace::Node &node, ShapeRef shape, Few<ValueRef> &&args);
  /// A constant or a parameter.
  explicit Value(const trace::Node &node);
  /// What is about to become a read of `source`.
  explicit Value(const Stored &source);
  Value(const Value &) = delete;
  Value &operator=(const Value &) = delete;
  /// Doesn't recurse, however long the chain behind it.
  ~Value();

  // As in a `trace::Node`.
  trace::Op op = trace::Op::input;
  DType dtype, operandType;
  bool isWeak = false;
  /// Kept so that the op can be traced again with symbolic sizes. Null for most elementwise ops.
  AttributesRef attributes;
  /// Null until it meets a tensor that has one.
  runtime::Device *device = nullptr;
  /// The tracing on whose parameters or sizes it depends, or 0.
  uint64_t tracing = 0;

  const trace::Shape &shape() const;
  const ShapeRef &sharedShape() const { return sizes; }
  std::span<const ValueRef> args() const;
  /// A constant's value, or a parameter's position.
  const trace::Scalar &number() const { return std::get<trace::Scalar>(origin); }
  trace::Operand operand() const {
    return {dtype, isWeak, shape(), op == trace::Op::constant ? &number() : nullptr};
  }

  bool isRead() const { return std::holds_alternative<Read>(origin); }
  /// What a read reads.
  StoredRef source() const { return std::get<Read>(origin).source(); }
  static ValueRef readOf(const StoredRef &source);
  /// Turns a value into a read of `source`, and drops what it was computed from.
  static void makeRead(const ValueRef &value, StoredRef source);

  /// Points each read that overlaps the stored tensors `written`, and for which `survives` holds,
  /// at a copy.
  static void preserveReads(Tensors written, const std::function<bool(const Value &)> &survives);

private:
  void dropArguments();

  ShapeRef sizes;
  std::variant<trace::Scalar, Few<ValueRef>, Read> origin;
};

template <typename... Args> ValueRef makeValue(Args &&...args) {
  return std::allocate_shared<Value>(SlabAllocator<Value>(), std::forward<Args>(args)...);
}

/// What the copies of a `Tensor` share: exactly one of these.
struct Handle {
  ValueRef pending;
  StoredRef stored;
  /// The tracing during which it was made, or 0. Any other one captures it.
  uint64_t madeIn = 0;

  runtime::Device *device() const { return stored ? stored->device : pending->device; }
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
/// The tensor's memory, evaluating it if it is pending. For a weak value, that of a temporary.
StoredRef storedOf(const Tensor &tensor, runtime::Device *fallback = nullptr);

} // namespace solder::detail
