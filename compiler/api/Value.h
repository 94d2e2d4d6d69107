#pragma once

// The graph of pending ops.

#include "compiler/api/Reads.h"
#include "compiler/api/Sharing.h"
#include "compiler/api/Slabs.h"
#include "runtime/Mutex.h"

#include <algorithm>

namespace solder::detail {

class Value;
using ValueRef = std::shared_ptr<Value>;

/// A fixed number of items, which take no heap memory unless there are more than any elementwise op
/// has. Recording an op spends most of its time allocating.
template <typename T> class Few {
public:
  explicit Few(size_t count = 0) : count(count), many(count > kInline ? new T[count]() : nullptr) {}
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

  /// Evaluation turns a value into a read while other threads may hold it. This guards what that
  /// changes. No value may be dropped under it, since that can run the user's code.
  static runtime::Mutex &mutex();

  // As in a `trace::Node`. An op's result keeps these when it becomes a read.
  const trace::Op op = trace::Op::input;
  const DType dtype, operandType;
  const bool isWeak = false;

  // These, `args` and `isRead` need the mutex once the value is shared.
  /// Changes whenever it is given a new source.
  uint8_t version = 0;
  /// For a read, the runs that have a `Claim` on it, and the process that they are in.
  uint8_t forkDepth = 0;
  int16_t runs = 0;
  /// For how many evaluations it and the values behind it were held, as Carried.cpp counts them.
  std::atomic<uint8_t> generation = 0;
  /// Kept so that the op can be traced again with symbolic sizes. Null for most elementwise ops.
  AttributesRef attributes;

  /// Null until it meets a tensor that has one.
  std::atomic<runtime::Device *> device = nullptr;
  /// The tracing on whose parameters or sizes it depends, or 0.
  uint64_t tracing = 0;
  /// Where its op was written, or null.
  trace::OriginRef place;

  const trace::Shape &shape() const;
  const ShapeRef &sharedShape() const { return sizes; }
  std::span<const ValueRef> args() const;
  /// A constant's value, or a parameter's position.
  const trace::Scalar &number() const { return std::get<trace::Scalar>(origin); }
  trace::Operand operand() const {
    return {dtype, isWeak, shape(), op == trace::Op::constant ? &number() : nullptr};
  }

  bool isRead() const { return std::holds_alternative<Read>(origin); }
  /// What a read reads. For a 16-bit float that is not yet rounded, that is an f32 tensor.
  StoredRef source() const { return std::get<Read>(origin).source(); }
  static ValueRef readOf(const StoredRef &source);
  /// Turns a value into a read of `source`, and drops what it was computed from.
  static void makeRead(const ValueRef &value, StoredRef source, bool takesDevice = true);

  /// Lets a read know of a new value that is a slice of it, or a slice of such a slice.
  static void noteIfSlice(const ValueRef &value);
  /// Points each of the reads for which `survives` holds at a copy of its source. Where only a
  /// slice uses one, that becomes a read of a copy of its own elements.
  static void preserveReads(std::span<const ValueRef> reads,
                            const std::function<bool(const Value &)> &survives);

private:
  void dropArguments();
  /// The innermost slice through which all uses of a read pass, as a view of its source. Nulls if
  /// there is none.
  static std::pair<ValueRef, Tensor> onlySliceOf(const ValueRef &read);

  ShapeRef sizes;
  std::variant<trace::Scalar, Few<ValueRef>, Read> origin;
};

template <typename... Args> ValueRef makeValue(Args &&...args) {
  return std::allocate_shared<Value>(SlabAllocator<Value>(), std::forward<Args>(args)...);
}

} // namespace solder::detail

#include "compiler/api/Handle.h"
