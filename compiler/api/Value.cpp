#include "compiler/api/Value.h"

#include <algorithm>
#include <mutex>

namespace solder::detail {
namespace {

std::mutex readsMutex;
/// Atomic so that a write can see without the mutex that nothing is pending.
std::atomic<Value *> firstRead = nullptr;

/// "cpu" and "cuda-sim" share the process's memory.
bool sharesMemory(const runtime::Device &a, const runtime::Device &b) {
  return &a == &b || (a.isHost() && b.isHost());
}

} // namespace

Value::Value(const trace::Node &node, ShapeRef shape, Few<ValueRef> &&args)
    : op(node.op), dtype(node.dtype), operandType(node.operandType), isWeak(node.isWeak),
      sizes(std::move(shape)), origin(std::move(args)) {}

Value::Value(const trace::Node &node)
    : op(node.op), dtype(node.dtype), operandType(node.operandType), isWeak(node.isWeak),
      sizes(share(node.shape)), origin(node.value) {}

Value::Value(const Stored &source)
    : dtype(source.dtype), operandType(source.dtype), sizes(share(source.shape())) {}

Value::~Value() {
  if (isRead()) {
    std::lock_guard lock(readsMutex);
    Value *previous = read().previous, *next = read().next;
    if (previous)
      previous->read().next = next;
    else
      firstRead.store(next, std::memory_order_relaxed);
    if (next)
      next->read().previous = previous;
  }
  dropArguments();
}

const trace::Shape &Value::shape() const {
  static const auto *none = new trace::Shape;
  return sizes ? *sizes : *none;
}

std::span<const ValueRef> Value::args() const {
  const auto *arguments = std::get_if<Few<ValueRef>>(&origin);
  return arguments ? arguments->items() : std::span<const ValueRef>();
}

void Value::dropArguments() {
  auto *arguments = std::get_if<Few<ValueRef>>(&origin);
  if (!arguments)
    return;
  // Destructors nest only so deep. What lies beyond waits in a list for the outermost one.
  constexpr int kDeepest = 16;
  struct Nesting {
    int depth = 0;
    std::vector<ValueRef> *postponed = nullptr;
  };
  thread_local Nesting threadNesting;
  Nesting &nesting = threadNesting;
  std::vector<ValueRef> postponed;
  if (nesting.depth++ == 0)
    nesting.postponed = &postponed;
  if (nesting.depth > kDeepest)
    std::ranges::move(arguments->items(), std::back_inserter(*nesting.postponed));
  arguments->clear();
  while (!postponed.empty()) {
    ValueRef last = std::move(postponed.back());
    postponed.pop_back();
  }
  --nesting.depth;
}

StoredRef Value::source() const {
  std::lock_guard lock(readsMutex);
  return std::get<Read>(origin).stored;
}

void Value::makeRead(const ValueRef &value, StoredRef source) {
  value->op = trace::Op::input;
  value->device = source->device;
  value->attributes.reset();
  value->dropArguments();
  // The former source is dropped after the lock is, since that may run the user's code.
  std::lock_guard lock(readsMutex);
  if (value->isRead())
    return value->read().stored.swap(source);
  Value *next = firstRead.load(std::memory_order_relaxed);
  value->origin = Read{std::move(source), value, nullptr, next};
  if (next)
    next->read().previous = value.get();
  firstRead.store(value.get(), std::memory_order_relaxed);
}

void Value::preserveReads(Tensors written, const std::function<bool(const Value &)> &survives) {
  if (!firstRead.load(std::memory_order_relaxed))
    return;
  std::vector<std::pair<ValueRef, StoredRef>> endangered;
  {
    std::lock_guard lock(readsMutex);
    for (Value *value = firstRead; value; value = value->read().next) {
      const Read &read = value->read();
      Extent extent = read.stored->extent();
      bool isHit = std::ranges::any_of(written, [&](const Tensor &tensor) {
        const StoredRef &target = Access::handle(tensor)->stored;
        return sharesMemory(*target->device, *read.stored->device) &&
               target->extent().meets(extent);
      });
      if (isHit && survives(*value))
        endangered.emplace_back(read.self.lock(), read.stored);
    }
  }
  std::map<Extent, std::shared_ptr<void>> copies;
  for (const auto &[value, source] : endangered) {
    if (!value)
      continue; // Another thread is destroying it.
    StoredRef copy = snapshot(*source, copies);
    std::lock_guard lock(readsMutex);
    value->read().stored.swap(copy);
  }
}

} // namespace solder::detail
