#include "compiler/trace/Rules.h"

#include "compiler/trace/Promotion.h"

#include <algorithm>
#include <numeric>

namespace solder::trace {
namespace {

void inferElementwise(Node &node, Operands operands, SizeRules &sizes) {
  inferElementwiseTypes(node, operands, sizes);
  node.conforms = Conforms::broadcasting;
  for (const Operand &x : operands.subspan(1))
    if (!x.shape.empty() && x.shape != node.shape)
      node.shape = sizes.broadcast(node.shape, x.shape);
}

} // namespace

void rules::full(const Inference &op) {
  op.sizes.checkGiven(op.attributes.shape);
  op.node.shape = op.attributes.shape;
  op.node.value = op.attributes.value;
  op.node.dtype = op.node.operandType =
      op.attributes.dtype.value_or(defaultType(constantNode(op.node.value).dtype));
}

void rules::arange(const Inference &op) {
  Formula stop = op.attributes.stop.value_or(0);
  op.sizes.checkLimits({stop});
  op.node.shape = {op.sizes.clamp(stop)};
  op.node.dtype = op.node.operandType = op.attributes.dtype.value_or(DType::i64);
  if (op.node.dtype == DType::boolean)
    op.sizes.refuse("cannot count in bool");
}

void rules::astype(const Inference &op) {
  op.node.dtype = op.attributes.dtype.value_or(op.node.dtype);
  op.node.isCopy = op.node.dtype == op.operands[0].dtype;
}

void rules::relabel(const Inference &op) {
  astype(op);
  if (op.operands[0].dtype != DType::f32 || !isNarrowFloat(op.node.dtype))
    op.sizes.refuse("takes an f32 tensor and a narrower float dtype; convert others with astype");
}

void rules::bitcast(const Inference &op) {
  astype(op);
  const DType from = op.operands[0].dtype, to = op.node.dtype;
  if (bytesOf(from) != bytesOf(to) || from == DType::boolean || to == DType::boolean)
    op.sizes.refuse("cannot read " + std::string(nameOf(from)) + " as " + std::string(nameOf(to)) +
                    "; the dtypes must be equally wide, and not bool");
}

void rules::randomBits(const Inference &op) {
  if (op.operands.size() > 2)
    op.sizes.refuse("takes a key, and perhaps a count to skip");
  for (const Operand &x : op.operands)
    if (!isInteger(x.dtype) || Formula::product(x.shape) != 1)
      op.sizes.refuse((&x == op.operands.data() ? "a key" : "a count to skip") +
                      std::string(" is one integer, not ").append(nameOf(x.dtype)) +
                      op.sizes.text(x.shape));
  op.node.step = op.attributes.step;
  op.node.dilation = op.attributes.dilation;
  if (op.node.step < 1 || op.node.dilation < 1)
    op.sizes.refuse("the streams and the run must be positive");
  op.sizes.checkElements({op.node.step, op.node.dilation});
  op.sizes.checkGiven(op.attributes.shape);
  op.node.shape = op.attributes.shape;
  op.node.value = op.attributes.value;
  op.node.dtype = op.attributes.dtype.value_or(DType::u32);
  if (op.node.dtype != DType::u32 && op.node.dtype != DType::u64)
    op.sizes.refuse("gives u32 or u64, not " + std::string(nameOf(op.node.dtype)));
}

void rules::identity(const Inference & /*op*/) {}

Node constantNode(Scalar value) {
  if (const auto *large = std::get_if<uint64_t>(&value); large != nullptr && *large <= INT64_MAX)
    value = int64_t(*large);
  constexpr DType kTypes[] = {DType::boolean, DType::i64, DType::u64, DType::f64};
  DType dtype = kTypes[value.index()];
  return {.op = Op::constant, .dtype = dtype, .operandType = dtype, .isWeak = true, .value = value};
}

std::vector<int> Inference::axes() const {
  const Shape &shape = operands[0].shape;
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

int Inference::axis() const {
  if (!attributes.axes || attributes.axes->size() != 1)
    sizes.refuse("needs exactly one axis");
  return sizes.axis(attributes.axes->front(), operands[0].shape);
}

size_t Inference::choice(std::initializer_list<std::string_view> words) const {
  const auto *found =
      attributes.choice ? std::ranges::find(words, *attributes.choice) : words.begin();
  if (found != words.end())
    return size_t(found - words.begin());
  std::string list;
  for (std::string_view word : words)
    list += (list.empty() ? "" : ", ") + quote(word);
  sizes.refuse(quote(*attributes.choice) + " is not one of " + list);
}

void Inference::requireIntegers(const Operand &indices) const {
  if (!isInteger(indices.dtype))
    sizes.refuse("the indices must be integers, not " + std::string(nameOf(indices.dtype)));
}

Node infer(Op op, Operands operands, const Attributes &attributes, SizeRules &sizes) {
  Node node{.op = op, .result = attributes.result};
  if (operands.empty() && familyOf(op) != Family::source)
    sizes.refuse("needs at least one tensor");
  if (!operands.empty()) {
    node.dtype = node.operandType = operands[0].dtype;
    node.shape = operands[0].shape;
  }
  switch (op) {
#define SOLDER_OP(name, summary, family, rule, ...)                                                \
  case Op::name:                                                                                   \
    rules::rule({node, operands, attributes, sizes});                                              \
    break;
#include <solder/ops.def>
  default:
    inferElementwise(node, operands, sizes);
  }
  sizes.checkLimits(node.shape);
  return node;
}

} // namespace solder::trace
