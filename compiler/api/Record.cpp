// From tensors to the graph of pending ops.

#include "compiler/api/Numbers.h"
#include "compiler/api/Tracing.h"
#include "compiler/api/Value.h"
#include "compiler/trace/Promotion.h"
#include "runtime/PerThread.h"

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

/// The shape that all the arguments share, but for those of rank 0. Null if they differ.
const ShapeRef *commonShape(std::span<const ValueRef> args) {
  const ShapeRef *common = &args[0]->sharedShape();
  for (const ValueRef &arg : args.subspan(1)) {
    if (!*common)
      common = &arg->sharedShape();
    else if (arg->sharedShape() && arg->sharedShape() != *common)
      return nullptr;
  }
  return common;
}

ValueRef resultOf(trace::Op op, Few<ValueRef> &&args, const trace::Attributes *attributes,
                  trace::SizeRules &rules) {
  static const auto *noAttributes = new trace::Attributes;
  auto &operands = runtime::perThread<std::vector<trace::Operand>>();
  operands.clear();
  for (const ValueRef &arg : args.items())
    operands.push_back(arg->operand());
  // Most ops keep a shape that has been checked already.
  if (const ShapeRef *shape = trace::isElementwise(op) ? commonShape(args.items()) : nullptr) {
    trace::Node node{.op = op};
    trace::inferElementwiseTypes(node, operands, rules);
    return makeValue(node, *shape, std::move(args));
  }
  trace::Node node = trace::infer(op, operands, attributes ? *attributes : *noAttributes, rules);
  return makeValue(node, share(node.shape), std::move(args));
}

} // namespace

Tensor tensorOf(ValueRef value) {
  Tracing *tracing = Tracing::current();
  return tensorOf(Handle{.pending = std::move(value), .madeIn = tracing ? tracing->id : 0});
}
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
    return makeValue(trace::constantNode(numberOf(*scalar)));
  const Handle &handle = handleOf(tensor);
  // A function reads what it captures at each call, so that needs memory of its own.
  if (Tracing *tracing = handle.pending ? Tracing::current() : nullptr;
      tracing && tracing->id != handle.madeIn)
    evalOn(tensor, tracing->device);
  if (handle.pending)
    return handle.pending;
  return Value::readOf(handle.stored);
}

Tensor record(trace::Op op, std::span<Tensor> operands, AttributesRef attributes) {
  Tracing *tracing = Tracing::current();
  // The builder collects the checks later, when it is given the finished graph.
  std::vector<runtime::SizeCheck> checks;
  std::span<const std::string> symbols;
  if (tracing)
    symbols = tracing->builder.signature().symbols;
  trace::SizeRules rules(op, symbols, checks);

  Few<ValueRef> args(operands.size());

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
  }
  ValueRef value = resultOf(op, std::move(args), attributes.get(), rules);
  value->device = device;
  value->attributes = std::move(attributes);
  value->tracing = isTraced && tracing ? tracing->id : 0;
  return tensorOf(Handle{.pending = std::move(value), .madeIn = tracing ? tracing->id : 0});
}

} // namespace solder::detail
