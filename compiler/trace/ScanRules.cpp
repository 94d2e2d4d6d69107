// The shape and dtype rules of scans.

#include "compiler/trace/Limits.h"
#include "compiler/trace/Promotion.h"

namespace solder::trace {
namespace {

void scan(const Inference &op, DType dtype) {
  const Shape &shape = op.operands[0].shape;
  if (!op.attributes.axes && shape.size() != 1)
    op.sizes.refuse("needs an axis, since " + op.sizes.text(shape) + " doesn't have exactly one");
  op.node.axes = {op.attributes.axes ? op.axis() : 0};
  op.node.dtype = op.node.operandType = dtype;
  op.node.isReversed = op.attributes.reverse;
}

} // namespace

void rules::runningTotal(const Inference &op) {
  DType given = op.operands[0].dtype;
  const DType widest = isUnsignedInteger(given) ? DType::u64 : DType::i64;
  scan(op, op.attributes.dtype.value_or(isFloat(given) ? given : widest));
  if (op.node.dtype == DType::boolean)
    op.sizes.refuse("cannot count in bool");
  Formula &length = op.node.shape[op.node.axes[0]];
  length = length + int(op.attributes.includeInitial);
}

void rules::runningExtremum(const Inference &op) { scan(op, op.operands[0].dtype); }

void rules::runningReal(const Inference &op) {
  scan(op, isFloat(op.operands[0].dtype) ? op.operands[0].dtype : DType::f32);
}

void rules::userScan(const Inference &op) {
  const auto &[node, operands, attributes, sizes] = op;
  const size_t members = operands.size() / 2;
  if (operands.size() % 2 != 0 || members > kMaxScanMembers)
    sizes.refuse("takes 1 to " + std::to_string(kMaxScanMembers) +
                 " tensors, and one value of its combiner for each");
  for (size_t i = 0; i < members; ++i) {
    const Operand &x = operands[i], &combined = operands[members + i];
    if (x.shape.size() != node.shape.size())
      sizes.refuse("its tensors " + sizes.text(operands[0].shape) + " and " + sizes.text(x.shape) +
                   " must have the same rank");
    node.shape = sizes.broadcast(node.shape, x.shape);
    if (!combined.shape.empty())
      sizes.refuse("the combiner must work on single elements, but gives the shape " +
                   sizes.text(combined.shape) + "; scan a tensor that it needs with the others");
    if (commonType(std::array{x, combined}, sizes) != x.dtype)
      sizes.refuse("the combiner gives " + std::string(nameOf(combined.dtype)) + " for tensor " +
                   std::to_string(i) + ", which is " + std::string(nameOf(x.dtype)));
  }
  node.conforms = Conforms::broadcasting;
  scan(op, operands[node.result].dtype);
}

void rules::scanArgument(const Inference &op) {
  const auto *position = std::get_if<int64_t>(&op.attributes.value);
  if (position == nullptr || *position < 0 || *position >= int64_t(2 * kMaxScanMembers))
    op.sizes.refuse("its value must be a position among a combiner's arguments");
  op.node.value = *position;
  op.node.dtype = op.node.operandType = op.attributes.dtype.value_or(DType::f32);
}

} // namespace solder::trace
