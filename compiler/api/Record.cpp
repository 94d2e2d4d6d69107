// From tensors to the graph of pending ops.

#include "compiler/api/Handle.h"
#include "compiler/api/Numbers.h"
#include "compiler/api/Scopes.h"
#include "compiler/api/Tracing.h"
#include "compiler/trace/Outsiders.h"
#include "compiler/trace/Promotion.h"
#include "runtime/PerThread.h"

#include <solder/array_api.h>

#include <algorithm>

namespace solder::detail {
namespace {

bool isSymbolic(const trace::Attributes &attributes) {
  auto varies = [](const Formula &size) { return !size.isConstant(); };
  return std::ranges::any_of(attributes.shape, varies) || varies(attributes.before) ||
         varies(attributes.after) || varies(attributes.start.value_or(0)) ||
         varies(attributes.stop.value_or(0));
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
    trace::checkConstants(node, operands);
    return makeValue(node, *shape, std::move(args));
  }
  trace::Node node = trace::infer(op, operands, attributes ? *attributes : *noAttributes, rules);
  if (trace::isElementwise(op))
    trace::checkConstants(node, operands);
  return makeValue(node, share(node.shape), std::move(args));
}

/// Whether the rules chose f32 for want of a float tensor or a dtype to decide.
bool fellBackOnF32(const Value &value, const trace::Attributes *attributes) {
  if (value.isWeak || (attributes && attributes->dtype) ||
      (value.dtype != DType::f32 && value.operandType != DType::f32))
    return false;
  return std::ranges::none_of(
      value.args(), [](const ValueRef &arg) { return isFloat(arg->dtype) && !arg->isWeak; });
}

/// Records the same op with an f64 operand, so that a saved trace doesn't depend on the setting.
Tensor recordInF64(const Value &value, AttributesRef attributes) {
  std::vector<Tensor> operands;
  for (const ValueRef &arg : value.args())
    operands.push_back(tensorOf(arg));
  if (operands.empty()) {
    trace::Attributes wide = *attributes;
    wide.dtype = DType::f64;
    return record(value.op, operands, share(std::move(wide)));
  }
  const bool startsWithSelector = trace::isChoice(value.op) || value.op == trace::Op::bincount;
  Tensor &deciding = operands[startsWithSelector ? 1 : 0];
  deciding = astype(std::move(deciding), DType::f64);
  return record(value.op, operands, std::move(attributes));
}

} // namespace

ValueRef valueOf(const Tensor &tensor) {
  if (const auto &scalar = Access::scalar(tensor))
    return makeValue(trace::constantNode(numberOf(*scalar)));
  const Handle &handle = handleOf(tensor);
  // A function reads what it captures at each call, so that needs memory of its own.
  if (Tracing *tracing = Tracing::current()) {
    if (tracing->id != handle.madeIn)
      evalOn(tensor, tracing->device);
    if (std::optional<size_t> written = tracing->findTarget(tensor))
      return handleOf(tracing->assigned[*written]).pendingValue();
  }
  ValueRef pending = handle.pendingValue();
  return pending ? std::move(pending) : Value::readOf(handle.stored());
}

Tensor record(trace::Op op, std::span<Tensor> operands, AttributesRef attributes) {
  Tracing *tracing = Tracing::current();
  // The builder collects the checks later, when it is given the finished graph.
  std::vector<runtime::SizeCheck> checks;
  std::span<const std::string> symbols;
  std::span<const int64_t> examples;
  if (tracing) {
    symbols = tracing->builder.signature().symbols;
    examples = tracing->builder.examples;
  }
  trace::SizeRules rules(op, symbols, checks, examples);

  Few<ValueRef> args(operands.size());

  runtime::Device *device = nullptr;
  bool isTraced = tracing && attributes && isSymbolic(*attributes);
  for (size_t i = 0; i < operands.size(); ++i) {
    const Value &arg = *(args.items()[i] = valueOf(operands[i]));
    // A temporary must not seem to be held by the user until the end of the statement.
    Access::handle(operands[i]).reset();
    runtime::Device *own = arg.device;
    if (device && own && own != device)
      rules.refuse("its operands are on " + device->name() + " and " + own->name() +
                   "; move one with Tensor::to");
    device = device ? device : own;
    isTraced |= arg.tracing != 0;
  }
  ValueRef value = resultOf(op, std::move(args), attributes.get(), rules);
  if (default_float() == DType::f64 && !(tracing && tracing->isForFrontEnd) &&
      fellBackOnF32(*value, attributes.get()))
    return recordInF64(*value, std::move(attributes));
  // The caller may use the result's shape, and drop the result.
  for (const runtime::SizeCheck &check : checks) {
    const bool isEquality = check.relation == runtime::SizeCheck::Relation::equal;
    if (const Formula gap = check.lhs - check.rhs; !examples.empty())
      tracing->assume(isEquality ? gap : Formula::min(gap, 0), 0);
  }
  if (!tracing)
    Value::noteIfSlice(value);
  value->device.store(device, std::memory_order_relaxed);
  value->attributes = std::move(attributes);
  value->place = currentOrigin();
  value->tracing = isTraced && tracing ? tracing->id : 0;
  return tensorOf(std::move(value));
}

} // namespace solder::detail
