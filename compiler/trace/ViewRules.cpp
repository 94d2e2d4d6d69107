// The shape rules of views and gathers.

#include "compiler/trace/Limits.h"
#include "compiler/trace/Promotion.h"

#include <algorithm>

namespace solder::trace {
namespace {

Shape reshaped(const Shape &from, const Shape &given, SizeRules &sizes) {
  if (std::ranges::count(given, Formula(-1)) > 1)
    sizes.refuse("only one size of " + sizes.text(given) + " may be -1");
  Shape to = given;
  auto open = std::ranges::find(to, Formula(-1));
  if (open != to.end())
    *open = 1;
  sizes.checkGiven(to);
  Formula elements = Formula::product(from), known = Formula::product(to);
  if (open != to.end()) {
    if (known == 0)
      sizes.refuse("any size would do for the -1 in " + sizes.text(given) + "; give it");
    *open = elements.exactDiv(known).value_or(elements / known);
    known = known * *open;
  }
  sizes.same(elements, known, [&] {
    return "cannot turn " + sizes.text(from) + " into " + sizes.text(given) +
           "; the number of elements must stay the same";
  });
  return to;
}

Shape broadcastTo(const Shape &from, const Shape &to, SizeRules &sizes) {
  sizes.checkGiven(to);
  auto why = [&] {
    return "cannot broadcast " + sizes.text(from) + " to " + sizes.text(to) +
           "; each trailing size must match or be a fixed 1";
  };
  if (from.size() > to.size())
    sizes.refuse(why());
  for (size_t i = 0; i < from.size(); ++i)
    if (from[i] != 1)
      sizes.same(from[i], to[to.size() - from.size() + i], why);
  return to;
}

/// Whether a slice's bound counts from the end. One whose sign is unknown must not be negative.
bool isFromEnd(const Formula &bound, SizeRules &sizes) {
  if (!bound.isConstant())
    sizes.checkLimits({bound});
  if ((-1 - bound).isNonNegative())
    return true;
  sizes.atLeast(bound, 0,
                [&] { return "the bound " + sizes.text(bound) + " must not be negative"; });
  return false;
}

Formula clampToLimit(const Formula &bound) {
  return bound.isConstant() ? std::clamp(bound.constantTerm(), -kMaxElements, kMaxElements) : bound;
}

/// A symbolic slice's start may lie past the end, where its length is 0. Leaving it there keeps
/// `x[1:-1]`, `x[2:]` and `x[:-2]` provably the same length, and their addresses linear.
void inferSlice(Node &node, const Attributes &attributes, SizeRules &sizes) {
  if (attributes.step <= 0)
    sizes.refuse("the step must be positive, not " + std::to_string(attributes.step) +
                 "; reverse an axis with flip");
  Formula &size = node.shape[node.axes[0]];
  Formula start = clampToLimit(attributes.start.value_or(0));
  Formula stop = clampToLimit(attributes.stop.value_or(kMaxElements));
  if (isFromEnd(start, sizes))
    start = start == -kMaxElements ? 0 : atLeastZero(size + start);
  if (isFromEnd(stop, sizes))
    stop = size + stop;
  else
    // The lesser of the two, in terms that cancel against `x[stop:]` when the pieces are joined.
    stop = stop == kMaxElements ? size : size - atLeastZero(size - stop);
  int64_t step = std::min(attributes.step, kMaxElements);
  size = Formula::ceilDiv(atLeastZero(stop - start), step);
  node.start = size == 0 ? 0 : start;
  node.step = size == 0 || size == 1 ? 1 : step;
}

void inferPad(Node &node, const Attributes &attributes, SizeRules &sizes) {
  for (const Formula &width : {attributes.before, attributes.after}) {
    sizes.checkLimits({width});
    sizes.atLeast(width, 0, [&] {
      return "the padding " + sizes.text(width) + " must not be negative; shorten with slice";
    });
  }
  Formula &size = node.shape[node.axes[0]];
  size = attributes.before + size + attributes.after;
  node.start = attributes.before;
  node.value = attributes.value;
}

void inferConcat(Node &node, Operands operands, SizeRules &sizes) {
  size_t axis = node.axes[0];
  node.dtype = node.operandType = commonType(operands, sizes);
  for (const Operand &x : operands.subspan(1)) {
    auto why = [&] {
      return "cannot join " + sizes.text(operands[0].shape) + " and " + sizes.text(x.shape) +
             " along axis " + std::to_string(axis) + "; the other sizes must match";
    };
    if (x.shape.size() != node.shape.size())
      sizes.refuse(why());
    for (size_t i = 0; i < node.shape.size(); ++i)
      node.shape[i] =
          i == axis ? node.shape[i] + x.shape[i] : sizes.same(node.shape[i], x.shape[i], why);
    sizes.checkLimits(node.shape);
  }
}

void inferGather(Node &node, const Operand &indices, SizeRules &sizes) {
  if (!isSignedInteger(indices.dtype) && !isUnsignedInteger(indices.dtype))
    sizes.refuse("the indices must be integers, not " + std::string(nameOf(indices.dtype)));
  int axis = node.axes[0];
  if (node.op == Op::take) {
    auto at = node.shape.erase(node.shape.begin() + axis);
    node.shape.insert(at, indices.shape.begin(), indices.shape.end());
    return;
  }
  if (indices.shape.size() != node.shape.size())
    sizes.refuse("the indices " + sizes.text(indices.shape) + " must have the rank of the tensor " +
                 sizes.text(node.shape));
  node.shape[axis] = indices.shape[axis];
  node.shape = sizes.broadcast(node.shape, indices.shape);
}

void inferPermutation(Node &node, const Shape &from, const Attributes &attributes,
                      const SizeRules &sizes) {
  node.axes = axesOf(attributes, from, sizes);
  if (node.axes.size() != from.size())
    sizes.refuse("must name each axis of " + sizes.text(from) + " once, but names " +
                 std::to_string(node.axes.size()));
  for (size_t i = 0; i < from.size(); ++i)
    node.shape[i] = from[node.axes[i]];
}

} // namespace

void inferView(Node &node, Operands operands, const Attributes &attributes, SizeRules &sizes) {
  if (operands.empty())
    sizes.refuse("needs at least one tensor");
  const Operand &x = operands[0];
  node.dtype = node.operandType = x.dtype;
  node.shape = x.shape;
  switch (node.op) {
  case Op::reshape:
    node.shape = reshaped(x.shape, attributes.shape, sizes);
    return;
  case Op::broadcast_to:
    node.shape = broadcastTo(x.shape, attributes.shape, sizes);
    return;
  case Op::permute_dims:
    inferPermutation(node, x.shape, attributes, sizes);
    return;
  case Op::flip:
    node.axes = axesOf(attributes, x.shape, sizes);
    std::ranges::sort(node.axes);
    return;
  default:
    node.axes = {axisOf(attributes, x.shape, sizes)};
  }
  if (node.op == Op::slice)
    inferSlice(node, attributes, sizes);
  else if (node.op == Op::pad)
    inferPad(node, attributes, sizes);
  else if (node.op == Op::concat)
    inferConcat(node, operands, sizes);
  else
    inferGather(node, operands[1], sizes);
}

} // namespace solder::trace
