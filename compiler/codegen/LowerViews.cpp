#include "compiler/codegen/Lowerings.h"
#include "compiler/trace/SizeRules.h"

using namespace mlir;
using solder::expr::Formulas;
using solder::expr::shapeOf;

namespace solder::codegen {
namespace {

/// Which of `size` elements stands at `place`, which is at most `reach` beyond their ends.
Formula continued(trace::Padding padding, const Formula &place, const Formula &size,
                  const Formula &reach) {
  if (padding == trace::Padding::edge)
    return Formula::min(Formula::max(place, 0), size - 1);
  if (padding == trace::Padding::wrap)
    return place % size;
  // A symmetric mirror stands beyond the last element, and a reflecting one on it.
  const int gap = padding == trace::Padding::symmetric ? 1 : 0;
  const Formula period = Formula::max(2 * (size - 1 + gap), 1);
  const Formula forward =
      (size - 1 + gap - reach).isNonNegative() ? Formula::max(place, -gap - place) : place % period;
  return Formula::min(forward, period - gap - forward);
}

Value pad(TensorBuilder &tensors, const trace::Node &node, Value x) {
  int axis = node.axes.front();
  if (const Formula size = shapeOf(x)[axis];
      node.padding != trace::Padding::constant && size != node.shape[axis]) {
    Formulas index = expr::indexOf(node.shape);
    index[axis] = continued(node.padding, index[axis] - node.start, size,
                            Formula::max(node.start, node.shape[axis] - node.start - size));
    return tensors.view(x, node.shape, index);
  }
  Formulas before = node.shape, after = node.shape;
  before[axis] = node.start;
  after[axis] = node.shape[axis] - node.start - shapeOf(x)[axis];
  return tensors.concat({tensors.fill(before, node.value, node.dtype), x,
                         tensors.fill(after, node.value, node.dtype)},
                        axis);
}

Value tile(TensorBuilder &tensors, const trace::Node &node, Value x) {
  Formulas sizes = shapeOf(x), own = expr::indexOf(node.shape), index;
  for (size_t axis = 0, added = own.size() - sizes.size(); axis < sizes.size(); ++axis) {
    bool repeats = node.shape[added + axis] != sizes[axis];
    index.push_back(repeats ? own[added + axis] % sizes[axis] : own[added + axis]);
  }
  return tensors.view(x, node.shape, index);
}

Value roll(TensorBuilder &tensors, const trace::Node &node, Value x) {
  bool isFlat = node.axes.size() < node.shifts.size();
  Formulas shape = isFlat ? Formulas{Formula::product(node.shape)} : node.shape;
  Formulas index = expr::indexOf(shape);
  for (auto [axis, shift] : llvm::zip(isFlat ? std::vector{0} : node.axes, node.shifts))
    index[axis] = (index[axis] - shift) % shape[axis];
  return tensors.reshape(tensors.view(tensors.reshape(x, shape), shape, index), node.shape);
}

/// Joins what lies before the part, the stretch that it covers, and what lies after it.
Value sliceUpdate(TensorBuilder &tensors, const trace::Node &node, Value x, Value part) {
  int axis = node.axes.front();
  Formula span = trace::spanOf(shapeOf(part)[axis], node.step), end = node.start + span;
  if (span == 0)
    return x;
  Formulas shape = node.shape;
  shape[axis] = span;
  Formulas index = expr::indexOf(shape);
  Formula gap = index[axis] % node.step;
  index[axis] = index[axis] / node.step;
  Value stretch = tensors.view(part, shape, index);
  if (gap != 0)
    stretch = tensors.map(shape, {stretch, tensors.slice(x, axis, node.start, span)},
                          [&](ArrayRef<Scalar> values) {
                            Scalar distance = tensors.evaluate(gap);
                            return select(distance == distance.like(0), values[0], values[1]);
                          });
  return tensors.concat({tensors.slice(x, axis, 0, node.start), stretch,
                         tensors.slice(x, axis, end, node.shape[axis] - end)},
                        axis);
}

} // namespace

Value lowerView(TensorBuilder &tensors, const trace::Node &node, ValueRange operands) {
  Value x = operands.front();
  Formulas own = expr::indexOf(node.shape), index = own;
  switch (node.op) {
  case trace::Op::reshape:
    return tensors.reshape(x, node.shape);
  case trace::Op::broadcast_to:
    return tensors.broadcast(x, node.shape);
  case trace::Op::permute_dims:
  case trace::Op::matrix_transpose:
    for (auto [position, axis] : llvm::enumerate(node.axes))
      index[axis] = own[position];
    return tensors.view(x, node.shape, index);
  case trace::Op::flip:
    for (int axis : node.axes)
      index[axis] = node.shape[axis] - 1 - own[axis];
    return tensors.view(x, node.shape, index);
  case trace::Op::roll:
    return roll(tensors, node, x);
  case trace::Op::slice:
    return tensors.slice(x, node.axes[0], node.start, node.shape[node.axes[0]], node.step);
  case trace::Op::pad:
    return pad(tensors, node, x);
  case trace::Op::concat:
    return tensors.concat(operands, node.axes[0]);
  case trace::Op::tile:
    return tile(tensors, node, x);
  case trace::Op::sliding_window:
    index[node.axes[0]] = own[node.axes[0]] * node.step + own.back() * node.dilation;
    index.pop_back();
    return tensors.view(x, node.shape, index);
  case trace::Op::slice_update:
    return sliceUpdate(tensors, node, x, operands[1]);
  default:
    refuseOp(node.op);
  }
}

} // namespace solder::codegen
