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
    if (const Formula &size = to[to.size() - from.size() + i]; !sizes.broadcasts(from[i], size))
      sizes.same(from[i], size, why);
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

int64_t stepOf(const Attributes &attributes, const SizeRules &sizes) {
  if (attributes.step <= 0)
    sizes.refuse("the step must be positive, not " + std::to_string(attributes.step) +
                 "; reverse an axis with flip");
  return std::min(attributes.step, kMaxElements);
}

} // namespace

/// A symbolic slice's start may lie past the end, where its length is 0. Leaving it there keeps
/// `x[1:-1]`, `x[2:]` and `x[:-2]` provably the same length, and their addresses linear.
void rules::slice(const Inference &op) {
  const auto &[node, operands, attributes, sizes] = op;
  node.axes = {op.axis()};
  int64_t step = stepOf(attributes, sizes);
  Formula &size = node.shape[node.axes[0]];
  Formula start = clampToLimit(attributes.start.value_or(0));
  Formula stop = clampToLimit(attributes.stop.value_or(kMaxElements));
  if (isFromEnd(start, sizes))
    start = start == -kMaxElements ? 0 : sizes.clamp(size + start);
  if (isFromEnd(stop, sizes))
    stop = size + stop;
  else
    // The lesser of the two, in terms that cancel against `x[stop:]` when the pieces are joined.
    stop = stop == kMaxElements ? size : size - sizes.clamp(size - stop);
  size = Formula::ceilDiv(sizes.clamp(stop - start), step);
  node.start = size == 0 ? 0 : start;
  node.step = size == 0 || size == 1 ? 1 : step;
}

Node resizeNode(const Node &source, int axis, const Formula &size) {
  Node slice{.op = Op::slice,
             .dtype = source.dtype,
             .operandType = source.dtype,
             .isResize = true,
             .shape = source.shape,
             .axes = {axis}};
  slice.shape[axis] = size;
  return slice;
}

void rules::pad(const Inference &op) {
  const auto &[node, operands, attributes, sizes] = op;
  node.axes = {op.axis()};
  for (const Formula &width : {attributes.before, attributes.after}) {
    sizes.checkLimits({width});
    sizes.atLeast(width, 0, [&] {
      return "the padding " + sizes.text(width) + " must not be negative; shorten with slice";
    });
  }
  Formula &size = node.shape[node.axes[0]];
  node.padding = Padding(op.choice({"constant", "edge", "reflect", "symmetric", "wrap"}));
  if (node.padding != Padding::constant && attributes.before + attributes.after != 0)
    sizes.atLeast(size, 1, [] { return "an empty axis can be padded only with a constant"; });
  size = attributes.before + size + attributes.after;
  node.start = attributes.before;
  node.value = attributes.value;
}

void rules::concat(const Inference &op) {
  const auto &[node, operands, attributes, sizes] = op;
  node.axes = {op.axis()};
  node.conforms = Conforms::besideAxis;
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

void rules::reshape(const Inference &op) {
  op.node.shape = reshaped(op.operands[0].shape, op.attributes.shape, op.sizes);
}

void rules::broadcast(const Inference &op) {
  op.node.shape = broadcastTo(op.operands[0].shape, op.attributes.shape, op.sizes);
  op.node.conforms = Conforms::broadcasting;
  op.node.isCopy = op.node.shape == op.operands[0].shape;
}

void rules::permutation(const Inference &op) {
  const Shape &from = op.operands[0].shape;
  op.node.axes = op.axes();
  if (op.node.axes.size() != from.size())
    op.sizes.refuse("must name each axis of " + op.sizes.text(from) + " once, but names " +
                    std::to_string(op.node.axes.size()));
  for (size_t i = 0; i < from.size(); ++i)
    op.node.shape[i] = from[op.node.axes[i]];
}

void rules::transposition(const Inference &op) {
  Shape &shape = op.node.shape;
  if (shape.size() < 2)
    op.sizes.refuse("needs at least two axes, not the shape " + op.sizes.text(shape));
  op.node.axes = op.axes();
  std::swap(op.node.axes.end()[-2], op.node.axes.back());
  std::swap(shape.end()[-2], shape.back());
}

void rules::flip(const Inference &op) {
  op.node.axes = op.axes();
  std::ranges::sort(op.node.axes);
}

/// Without axes, the tensor is rolled as if it were flat.
void rules::roll(const Inference &op) {
  const Shape &shifts = op.attributes.shape;
  for (const Formula &shift : shifts)
    if (int64_t fixed = shift.constantTerm(); fixed > kMaxElements || fixed < -kMaxElements)
      op.sizes.refuse("the shift " + op.sizes.text(shift) + " is above the limit of 2^48");
    else
      op.sizes.checkLimits({shift});
  for (int64_t axis : op.attributes.axes.value_or(std::vector<int64_t>()))
    op.node.axes.push_back(op.sizes.axis(axis, op.node.shape));
  size_t axes = op.attributes.axes ? op.node.axes.size() : 1;
  if (shifts.size() != 1 && shifts.size() != axes)
    op.sizes.refuse("has " + std::to_string(shifts.size()) + " shifts for " + std::to_string(axes) +
                    " axes; give one, or one for each");
  op.node.shifts = shifts.size() == 1 ? Shape(axes, shifts[0]) : shifts;
}

void rules::tile(const Inference &op) {
  const Shape &counts = op.attributes.shape;
  op.sizes.checkGiven(counts);
  Shape &shape = op.node.shape;
  if (counts.size() > shape.size())
    shape.insert(shape.begin(), counts.size() - shape.size(), 1);
  // Whole, first, so that the products below can't overflow.
  Shape factors = shape;
  factors.insert(factors.end(), counts.begin(), counts.end());
  op.sizes.checkElements(factors);
  std::transform(counts.rbegin(), counts.rend(), shape.rbegin(), shape.rbegin(), std::multiplies());
}

void rules::slidingWindow(const Inference &op) {
  const auto &[node, operands, attributes, sizes] = op;
  node.axes = {op.axis()};
  if (attributes.step <= 0 || attributes.dilation <= 0)
    sizes.refuse("the step and the dilation must be positive, not " +
                 std::to_string(attributes.step) + " and " + std::to_string(attributes.dilation));
  node.step = std::min(attributes.step, kMaxElements);
  node.dilation = std::min(attributes.dilation, kMaxElements);
  const Formula size = attributes.stop.value_or(0), length = node.shape[node.axes[0]];
  sizes.checkElements({size, node.dilation});
  sizes.atLeast(size, 1, [&] { return "the size must be positive, not " + op.sizes.text(size); });
  const Formula span = (size - 1) * node.dilation + 1;
  sizes.atLeast(length - span, 0, [&] {
    return "a window that spans " + op.sizes.text(span) + " doesn't fit an axis of " +
           op.sizes.text(length);
  });
  node.shape[node.axes[0]] = sizes.clamp((length - span) / node.step + 1);
  node.shape.push_back(size);
}

void rules::sliceUpdate(const Inference &op) {
  const auto &[node, operands, attributes, sizes] = op;
  const Shape &whole = operands[0].shape, &part = operands[1].shape;
  const int axis = op.axis();
  node.axes = {axis};
  node.dtype = node.operandType = commonType(operands, sizes);
  node.step = stepOf(attributes, sizes);
  node.start = clampToLimit(attributes.start.value_or(0));
  auto why = [&, start = node.start] {
    return "cannot put " + op.sizes.text(part) + " into " + op.sizes.text(whole) + " at " +
           op.sizes.text(start) + " along axis " + std::to_string(axis) +
           "; it must fit there, and the other sizes must match";
  };
  if (part.size() != whole.size())
    sizes.refuse(why());
  for (int other = 0; other < std::ssize(whole); ++other)
    if (other != axis)
      sizes.same(whole[other], part[other], why);
  if (isFromEnd(node.start, sizes))
    node.start = whole[axis] + node.start;
  sizes.atLeast(node.start, 0, why);
  sizes.checkElements({part[axis], node.step});
  sizes.atLeast(whole[axis] - node.start - spanOf(part[axis], node.step), 0, why);
}

void rules::take(const Inference &op) {
  const int first = op.axis(), count = int(op.operands.size()) - 1;
  Shape &shape = op.node.shape, common;
  if (count == 0 || first + count > std::ssize(shape))
    op.sizes.refuse("cannot index " + op.sizes.text(shape) + " by " + std::to_string(count) +
                    " tensor(s) from axis " + std::to_string(first));
  for (const Operand &indices : op.operands.subspan(1)) {
    op.requireIntegers(indices);
    common = op.sizes.broadcast(common, indices.shape);
    op.node.axes.push_back(first + int(op.node.axes.size()));
  }
  auto at = shape.erase(shape.begin() + first, shape.begin() + first + count);
  shape.insert(at, common.begin(), common.end());
}

void rules::takeAlongAxis(const Inference &op) {
  const Operand &indices = op.operands[1];
  Shape &shape = op.node.shape;
  const int axis = op.axis();
  op.requireIntegers(indices);
  if (indices.shape.size() != shape.size())
    op.sizes.refuse("the indices " + op.sizes.text(indices.shape) +
                    " must have the rank of the tensor " + op.sizes.text(shape));
  op.node.axes = {axis};
  op.node.conforms = Conforms::broadcastBesideAxis;
  shape[axis] = indices.shape[axis];
  shape = op.sizes.broadcast(shape, indices.shape);
}

} // namespace solder::trace
