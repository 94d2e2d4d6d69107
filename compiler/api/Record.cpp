// From tensors to the graph of pending ops.

#include "compiler/api/Numbers.h"
#include "compiler/api/Tracing.h"
#include "compiler/api/Value.h"

#include <algorithm>

namespace solder::detail {
namespace {

bool isSymbolic(const trace::Attributes &attributes) {
  auto varies = [](const Formula &size) { return !size.isConstant(); };
  return std::ranges::any_of(attributes.shape, varies) || varies(attributes.before) ||
         varies(attributes.after) || varies(attributes.start.value_or(0)) ||
         varies(attributes.stop.value_or(0));
}

Tensor tensorOf(Handle &&handle) {
  Tensor tensor;
  Access::handle(tensor) = std::make_shared<Handle>(std::move(handle));
  return tensor;
}

} // namespace

Tensor tensorOf(ValueRef value) { return tensorOf(Handle{.pending = std::move(value)}); }
Tensor tensorOf(StoredRef stored) { return tensorOf(Handle{.stored = std::move(stored)}); }

Handle &handleOf(const Tensor &tensor) {
  Handle *handle = Access::handle(tensor).get();
  if (!handle)
    throw Error(Access::scalar(tensor)
                    ? "expected a tensor, not a number"
                    : "the tensor refers to nothing: it was never set, or was moved from");
  if (handle->pending && handle->pending->tracing != 0 && !Tracing::find(handle->pending->tracing))
    throw Error("a tensor from inside a compiled function was used outside it; return it instead");
  return *handle;
}

ValueRef valueOf(const Tensor &tensor) {
  if (const auto &scalar = Access::scalar(tensor))
    return std::make_shared<Value>([&] { return trace::constantNode(numberOf(*scalar)); });
  const Handle &handle = handleOf(tensor);
  if (handle.pending)
    return handle.pending;
  std::span<const int64_t> shape = handle.stored->shape();
  auto read = std::make_shared<Value>([&] {
    return trace::Node{.dtype = handle.stored->dtype, .shape = {shape.begin(), shape.end()}};
  });
  Value::makeRead(read, handle.stored);
  return read;
}

Tensor record(trace::Op op, std::span<Tensor> operands,
              std::unique_ptr<const trace::Attributes> attributes) {
  static const auto *noAttributes = new trace::Attributes;
  Tracing *tracing = Tracing::current();
  // The builder collects the checks later, when it is given the finished graph.
  std::vector<runtime::SizeCheck> checks;
  std::span<const std::string> symbols;
  if (tracing)
    symbols = tracing->builder.signature().symbols;
  trace::SizeRules rules(op, symbols, checks);

  Few<ValueRef> args(operands.size());
  Few<const trace::Node *> nodes(operands.size());
  runtime::Device *device = nullptr;
  bool isTraced = tracing && attributes && isSymbolic(*attributes);
  for (size_t i = 0; i < operands.size(); ++i) {
    const Value &arg = *(args.items()[i] = valueOf(operands[i]));
    // A temporary must not seem to be held by the user until the end of the statement.
    Access::handle(operands[i]).reset();
    if (device && arg.device && arg.device != device)
      rules.refuse("its operands are on " + device->name() + " and " + arg.device->name() +
                   "; move one with Tensor::to");
    device = device ? device : arg.device;
    isTraced |= arg.tracing != 0;
    nodes.items()[i] = &arg.node;
  }
  auto value = std::make_shared<Value>(
      [&] {
        return trace::infer(op, nodes.items(), attributes ? *attributes : *noAttributes, rules);
      },
      std::move(args));
  value->device = device;
  value->attributes = std::move(attributes);
  value->tracing = isTraced && tracing ? tracing->id : 0;
  return tensorOf(std::move(value));
}

} // namespace solder::detail
