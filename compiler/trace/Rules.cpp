#include "compiler/trace/Rules.h"

#include "compiler/trace/Promotion.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace solder::trace {
namespace {

void inferElementwise(Node &node, Operands operands, SizeRules &sizes) {
  inferElementwiseTypes(node, operands, sizes);
  node.shape = operands[0].shape;
  for (const Operand &x : operands.subspan(1))
    if (!x.shape.empty() && x.shape != node.shape)
      node.shape = sizes.broadcast(node.shape, x.shape);
}

void inferSource(Node &node, const Attributes &attributes, SizeRules &sizes) {
  if (node.op == Op::full) {
    sizes.checkGiven(attributes.shape);
    node.shape = attributes.shape;
    node.value = attributes.value;
    node.dtype = attributes.dtype.value_or(defaultType(constantNode(node.value).dtype));
  } else {
    Formula stop = attributes.stop.value_or(0);
    sizes.checkLimits({stop});
    node.shape = {atLeastZero(stop)};
    node.dtype = attributes.dtype.value_or(DType::i64);
    if (node.dtype == DType::boolean)
      sizes.refuse("cannot count in bool");
  }
  node.operandType = node.dtype;
}

DType reductionOperandType(Op op, DType operand) {
  switch (op) {
  case Op::sum:
  case Op::prod:
    return isFloat(operand) || operand == DType::u64 ? operand : DType::i64;
  case Op::mean:
  case Op::var:
  case Op::logsumexp:
    return isFloat(operand) ? operand : DType::f32;
  case Op::any:
  case Op::all:
    return DType::boolean;
  default:
    return operand;
  }
}

double correctionOf(const Attributes &attributes, const SizeRules &sizes) {
  double correction = std::visit([](auto x) { return double(x); }, attributes.value);
  if (!std::isfinite(correction))
    sizes.refuse("the correction must be finite");
  return correction;
}

void inferReduction(Node &node, const Operand &x, const Attributes &attributes, SizeRules &sizes) {
  bool findsIndex = node.op == Op::argmax || node.op == Op::argmin;
  bool isExtremum =
      findsIndex || node.op == Op::max || node.op == Op::min || node.op == Op::max_abs;
  node.operandType = reductionOperandType(node.op, x.dtype);
  node.dtype = findsIndex ? DType::i64 : node.operandType;
  node.axes = findsIndex ? std::vector{axisOf(attributes, x.shape, sizes)}
                         : axesOf(attributes, x.shape, sizes);
  std::ranges::sort(node.axes);
  if (node.op == Op::var)
    node.value = correctionOf(attributes, sizes);
  node.shape.reserve(x.shape.size());
  for (int axis = 0; axis < std::ssize(x.shape); ++axis) {
    bool isReduced = std::ranges::binary_search(node.axes, axis);
    if (isReduced && isExtremum)
      sizes.atLeast(x.shape[axis], 1, [&] {
        return "axis " + std::to_string(axis) + " of " + sizes.text(x.shape) + " must not be empty";
      });
    if (!isReduced || attributes.keepdims)
      node.shape.push_back(isReduced ? 1 : x.shape[axis]);
  }
}

} // namespace

Node constantNode(Scalar value) {
  if (const auto *large = std::get_if<uint64_t>(&value); large != nullptr && *large <= INT64_MAX)
    value = int64_t(*large);
  constexpr DType kTypes[] = {DType::boolean, DType::i64, DType::u64, DType::f64};
  DType dtype = kTypes[value.index()];
  return {.op = Op::constant, .dtype = dtype, .operandType = dtype, .isWeak = true, .value = value};
}

std::vector<int> axesOf(const Attributes &attributes, const Shape &shape, const SizeRules &sizes) {
  std::vector<int> axes;
  if (!attributes.axes) {
    axes.resize(shape.size());
    std::iota(axes.begin(), axes.end(), 0);
    return axes;
  }
  for (int64_t given : *attributes.axes) {
    int axis = sizes.axis(given, shape);
    if (std::ranges::count(axes, axis) != 0)
      sizes.refuse("axis " + std::to_string(axis) + " is named twice");
    axes.push_back(axis);
  }
  return axes;
}

int axisOf(const Attributes &attributes, const Shape &shape, const SizeRules &sizes) {
  if (!attributes.axes || attributes.axes->size() != 1)
    sizes.refuse("needs exactly one axis");
  return sizes.axis(attributes.axes->front(), shape);
}

Node infer(Op op, Operands operands, const Attributes &attributes, SizeRules &sizes) {
  Node node{.op = op};
  if (isElementwise(op)) {
    inferElementwise(node, operands, sizes);
  } else if (isReduction(op)) {
    inferReduction(node, operands[0], attributes, sizes);
  } else if (op == Op::astype) {
    node.operandType = operands[0].dtype;
    node.dtype = attributes.dtype.value_or(node.operandType);
    node.shape = operands[0].shape;
  } else if (op == Op::full || op == Op::arange) {
    inferSource(node, attributes, sizes);
  } else {
    inferView(node, operands, attributes, sizes);
  }
  sizes.checkLimits(node.shape);
  return node;
}

} // namespace solder::trace
