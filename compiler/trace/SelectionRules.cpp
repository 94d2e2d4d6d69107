// The shape and dtype rules of sorting and searching.

#include "compiler/trace/Promotion.h"

namespace solder::trace {

void rules::sorted(const Inference &op) {
  op.node.axes = {op.axis()};
  op.node.isReversed = op.attributes.reverse;
}

void rules::sortingOrder(const Inference &op) {
  sorted(op);
  op.node.dtype = DType::i64;
}

void rules::topK(const Inference &op) {
  const int axis = op.axis();
  const Formula k = op.attributes.stop.value_or(0);
  op.sizes.checkLimits({k});
  auto why = [&] {
    return "cannot take " + op.sizes.text(k) + " elements along axis " + std::to_string(axis) +
           " of " + op.sizes.text(op.operands[0].shape);
  };
  op.sizes.atLeast(k, 0, why);
  op.sizes.atLeast(op.node.shape[axis] - k, 0, why);
  op.node.shape[axis] = k;
  op.node.axes = {axis};
  op.node.isReversed = op.choice({"largest", "smallest"}) == 0;
  op.node.dtype = op.node.result == 0 ? op.node.dtype : DType::i64;
}

void rules::searchSorted(const Inference &op) {
  const auto &[node, operands, attributes, sizes] = op;
  if (operands.size() != 2 && operands.size() != 3)
    sizes.refuse("takes a sorted tensor, the values to look for, and perhaps a sorter");
  const Shape &sorted = operands[0].shape, &sought = operands[1].shape;
  auto why = [&] {
    return "cannot look for " + sizes.text(sought) + " in " + sizes.text(sorted) +
           ", which must have one axis, or the same sizes but for the last";
  };
  if (sorted.empty() || (sorted.size() > 1 && sorted.size() != sought.size()))
    sizes.refuse(why());
  for (size_t axis = 0; axis + 1 < sorted.size(); ++axis)
    sizes.same(sorted[axis], sought[axis], why);
  if (operands.size() == 3) {
    op.requireIntegers(operands[2]);
    auto unlike = [&] { return "the sorter must have the shape " + sizes.text(sorted); };
    if (operands[2].shape.size() != sorted.size())
      sizes.refuse(unlike());
    for (size_t axis = 0; axis < sorted.size(); ++axis)
      sizes.same(sorted[axis], operands[2].shape[axis], unlike);
  }
  // They compare as they would in `less`, where a number may lie outside the tensor's dtype.
  Node comparison{.op = Op::less};
  inferElementwiseTypes(comparison, operands.first(2), sizes);
  node.operandType = comparison.operandType;
  node.dtype = DType::i64;
  node.shape = sought;
  node.axes = {int(sorted.size()) - 1};
  node.isReversed = op.choice({"left", "right"}) == 1;
}

} // namespace solder::trace
