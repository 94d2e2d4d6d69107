// The shape and dtype rules of scatters.

#include "compiler/trace/Outsiders.h"
#include "compiler/trace/Promotion.h"

#include <algorithm>

namespace solder::trace {
namespace {

/// Each of the operand's trailing sizes must be that of `shape`, or a fixed 1.
void requireBroadcast(const Inference &op, const char *what, const Shape &own, const Shape &shape) {
  auto why = [&] {
    return std::string("cannot broadcast the ") + what + " " + op.sizes.text(own) + " to " +
           op.sizes.text(shape);
  };
  if (own.size() > shape.size())
    op.sizes.refuse(why());
  for (size_t i = 0; i < own.size(); ++i)
    if (own[i] != 1)
      op.sizes.same(own[i], shape[shape.size() - own.size() + i], why);
}

/// The result keeps its dtype, so the updates must fit that, but for a float's rounding.
void takeUpdates(const Inference &op, const Shape &shape) {
  const Operand &updates = op.operands.back();
  const DType dtype = op.node.dtype;
  op.sizes.checkLimits(shape);
  requireBroadcast(op, "updates", updates.shape, shape);
  const Operand target{dtype, false, shape};
  if (!isFloat(dtype) && commonType(std::array{target, updates}, op.sizes) != dtype)
    op.sizes.refuse("cannot put " + std::string(nameOf(updates.dtype)) + " into " +
                    std::string(nameOf(dtype)) + "; convert one with astype");
  if (updates.constant)
    NumberUse{op.node.op, op.operands.size() - 1, dtype, dtype}.check(*updates.constant);
  op.node.combine = Combine(op.choice({"set", "add", "multiply", "min", "max"}));
  op.node.inAnyOrder = op.attributes.anyOrder;
}

} // namespace

void rules::scatterAt(const Inference &op) {
  std::vector<int> &axes = op.node.axes = op.axes();
  if (op.operands.size() < 3 || axes.size() + 2 != op.operands.size() ||
      !std::ranges::is_sorted(axes))
    op.sizes.refuse("needs its axes in rising order, one index tensor for each, and the updates");
  Shape common;
  for (const Operand &indices : op.operands.subspan(1, axes.size())) {
    op.requireIntegers(indices);
    common = op.sizes.broadcast(common, indices.shape);
  }
  for (const Operand &indices : op.operands.subspan(1, axes.size()))
    requireBroadcast(op, "indices", indices.shape, common);
  Shape shape = op.node.shape;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis)
    shape.erase(shape.begin() + *axis);
  shape.insert(shape.begin() + axes.front(), common.begin(), common.end());
  takeUpdates(op, shape);
}

void rules::scatterAlongAxis(const Inference &op) {
  const Operand &indices = op.operands[1];
  const int axis = op.axis();
  op.node.axes = {axis};
  op.requireIntegers(indices);
  Shape shape = op.node.shape;
  if (indices.shape.size() != shape.size())
    op.sizes.refuse("the indices " + op.sizes.text(indices.shape) +
                    " must have the rank of the tensor " + op.sizes.text(shape));
  shape[axis] = indices.shape[axis];
  requireBroadcast(op, "indices", indices.shape, shape);
  takeUpdates(op, shape);
}

void rules::bincount(const Inference &op) {
  if (op.operands.size() > 2)
    op.sizes.refuse("takes the bins' numbers, and perhaps their weights");
  op.requireIntegers(op.operands[0]);
  op.node.shape = {op.attributes.stop.value_or(0)};
  op.sizes.checkGiven(op.node.shape);
  op.node.axes = {0};
  op.node.combine = Combine::add;
  op.node.dtype = DType::i64;
  if (op.operands.size() == 2) {
    const Operand &weights = op.operands[1];
    requireBroadcast(op, "weights", weights.shape, op.operands[0].shape);
    if (isFloat(weights.dtype) || weights.dtype == DType::u64)
      op.node.dtype = weights.isWeak ? defaultType(weights.dtype) : weights.dtype;
  }
  op.node.operandType = op.node.dtype;
}

} // namespace solder::trace
