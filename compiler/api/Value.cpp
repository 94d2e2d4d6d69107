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

void Value::makeRead(const ValueRef &value, StoredRef source) {
  value->op = trace::Op::input;
  value->device = source->device;
  value->attributes.reset();
  value->dropArguments();
  if (auto *read = std::get_if<Read>(&value->origin))
    read->redirect(std::move(source));
  else
    value->origin.emplace<Read>(std::move(source), value);
}

void Value::preserveReads(Tensors written, const std::function<bool(const Value &)> &survives) {
  std::vector<ValueRef> endangered = Read::of(written);
  std::erase_if(endangered, [&](const ValueRef &value) { return !survives(*value); });
  if (endangered.empty())
    return;
  std::vector<StoredRef> sources(endangered.size());
  std::ranges::transform(endangered, sources.begin(), &Value::source);
  snapshot(sources);
  for (size_t i = 0; i < sources.size(); ++i)
    std::get<Read>(endangered[i]->origin).redirect(std::move(sources[i]));
}

} // namespace solder::detail
