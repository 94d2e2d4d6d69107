#include "compiler/api/Value.h"

#include <algorithm>

namespace solder::detail {

Value::Value(const trace::Node &node, ShapeRef shape, Few<ValueRef> &&args)
    : op(node.op), dtype(node.dtype), operandType(node.operandType), isWeak(node.isWeak),
      sizes(std::move(shape)), origin(std::move(args)) {}

Value::Value(const trace::Node &node)
    : op(node.op), dtype(node.dtype), operandType(node.operandType), isWeak(node.isWeak),
      sizes(share(node.shape)), origin(node.value) {}

Value::Value(const Stored &source)
    : dtype(source.dtype), operandType(source.dtype), device(source.device),
      sizes(share(source.shape())) {}

Value::~Value() { dropArguments(); }

runtime::Mutex &Value::mutex() {
  static auto *instance = new runtime::Mutex;
  return *instance;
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

ValueRef Value::readOf(const StoredRef &source) {
  ValueRef value = makeValue(*source);
  value->origin.emplace<Read>(source, value);
  return value;
}

void Value::makeRead(const ValueRef &value, StoredRef source, bool takesDevice) {
  // The arguments, or the earlier source, are dropped after the unlock.
  Few<ValueRef> arguments;
  StoredRef earlier;
  std::lock_guard lock(mutex());
  ++value->version;
  if (takesDevice)
    value->device = source->device;
  value->attributes.reset();
  if (auto *read = std::get_if<Read>(&value->origin)) {
    earlier = read->redirect(std::move(source));
    return;
  }
  if (auto *own = std::get_if<Few<ValueRef>>(&value->origin))
    arguments = std::move(*own);
  value->origin.emplace<Read>(std::move(source), value);
}

void Value::preserveReads(std::span<const ValueRef> reads,
                          const std::function<bool(const Value &)> &survives) {
  std::vector<ValueRef> endangered;
  std::vector<StoredRef> sources;
  for (const ValueRef &read : reads) {
    if (!survives(*read))
      continue;
    // Copying scattered elements takes a kernel.
    constexpr int64_t kSmallShare = 4;
    auto [slice, view] = isCompilingAllowed() ? onlySliceOf(read) : std::pair<ValueRef, Tensor>();
    if (slice && view.size() * kSmallShare <= read->source()->elements()) {
      makeRead(slice, handleOf(view.copy()).stored());
    } else {
      endangered.push_back(read);
      sources.push_back(read->source());
    }
  }
  snapshot(sources);
  for (size_t i = 0; i < sources.size(); ++i)
    makeRead(endangered[i], std::move(sources[i]));
}

} // namespace solder::detail
