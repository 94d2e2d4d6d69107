// The shape and dtype rules of reductions.

#include "compiler/trace/Rules.h"

#include <algorithm>
#include <cmath>

namespace solder::trace {
namespace {

/// Drops or keeps the axes, for a reduction that computes in `dtype`.
void reduce(const Inference &op, std::vector<int> axes, DType dtype) {
  Shape &shape = op.node.shape;
  std::ranges::sort(axes);
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    shape[*axis] = 1;
    if (!op.attributes.keepdims)
      shape.erase(shape.begin() + *axis);
  }
  op.node.axes = std::move(axes);
  op.node.dtype = op.node.operandType = dtype;
}

void requireElements(const Inference &op) {
  const Shape &shape = op.operands[0].shape;
  for (int axis : op.node.axes)
    op.sizes.atLeast(shape[axis], 1, [&] {
      return "axis " + std::to_string(axis) + " of " + op.sizes.text(shape) + " must not be empty";
    });
}

} // namespace

void rules::total(const Inference &op) {
  DType dtype = op.operands[0].dtype;
  reduce(op, op.axes(), isFloat(dtype) || dtype == DType::u64 ? dtype : DType::i64);
}

void rules::average(const Inference &op) {
  DType dtype = op.operands[0].dtype;
  reduce(op, op.axes(), isFloat(dtype) ? dtype : DType::f32);
}

void rules::variance(const Inference &op) {
  double correction = std::visit([](auto x) { return double(x); }, op.attributes.value);
  if (!std::isfinite(correction))
    op.sizes.refuse("the correction must be finite");
  op.node.value = correction;
  average(op);
}

void rules::truth(const Inference &op) { reduce(op, op.axes(), DType::boolean); }

void rules::extremum(const Inference &op) {
  reduce(op, op.axes(), op.operands[0].dtype);
  requireElements(op);
}

/// Along one axis, or in row-major order among all the elements.
void rules::position(const Inference &op) {
  extremum(op);
  op.node.dtype = DType::i64;
}

} // namespace solder::trace
