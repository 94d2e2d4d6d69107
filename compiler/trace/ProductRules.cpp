// The shape and dtype rules of products.

#include "compiler/trace/Promotion.h"

#include <algorithm>
#include <array>

namespace solder::trace {
namespace {

using AxisList = std::vector<int>;

/// Lays out a product's terms, whose axes are the result's and then the summed ones. For matmul of
/// [b, m, k] and [k, n] the terms are [b, m, n, k], and the operands' places 0, 1, 3 and 3, 2.
class Terms {
public:
  explicit Terms(const Inference &op) : op(op), sizes(op.sizes) {
    for (int side : {0, 1}) {
      if (op.operands[side].isWeak)
        sizes.refuse("takes tensors, not numbers; scale with multiply");
      places[side].resize(shapeOf(side).size());
    }
    op.node.dtype = op.node.operandType = commonType(op.operands, sizes);
    if (op.node.dtype == DType::boolean)
      sizes.refuse("is not defined for bool; convert with astype");
  }

  const Shape &shapeOf(int side) const { return op.operands[side].shape; }
  int rankOf(int side) const { return int(shapeOf(side).size()); }
  std::string operandsText() const {
    return sizes.text(shapeOf(0)) + " and " + sizes.text(shapeOf(1));
  }

  AxisList axesBut(int side, const AxisList &left) const {
    AxisList axes;
    for (int axis = 0; axis < rankOf(side); ++axis)
      if (std::ranges::count(left, axis) == 0)
        axes.push_back(axis);
    return axes;
  }

  /// Starts the result with the shape that these axes of the two operands broadcast to.
  void broadcast(const std::array<AxisList, 2> &axes) {
    std::array<Shape, 2> own;
    for (int side : {0, 1})
      for (int axis : axes[side])
        own[side].push_back(shapeOf(side)[axis]);
    shape = sizes.broadcast(own[0], own[1]);
    for (int side : {0, 1}) {
      int place = int(shape.size() - axes[side].size());
      for (int axis : axes[side]) {
        const bool isRepeated = sizes.broadcasts(shapeOf(side)[axis], shape[place]);
        places[side][axis] = isRepeated ? kRepeated : place;
        ++place;
      }
    }
  }

  /// Gives the result an axis that only one operand has.
  void keep(int side, int axis) {
    places[side][axis] = int(shape.size());
    shape.push_back(shapeOf(side)[axis]);
  }

  /// Completes the node, which sums along each axis of `first` and its partner in `second`.
  void sum(const AxisList &first, const AxisList &second) {
    op.node.shape = shape;
    for (size_t i = 0; i < first.size(); ++i) {
      places[0][first[i]] = places[1][second[i]] = int(shape.size());
      shape.push_back(sizes.same(shapeOf(0)[first[i]], shapeOf(1)[second[i]], [&] {
        return "cannot multiply " + operandsText() + "; axis " + std::to_string(first[i]) +
               " of the first must be as long as axis " + std::to_string(second[i]) +
               " of the second";
      }));
    }
    sizes.checkElements(shape);
    op.node.axes = places[0];
    op.node.axes.insert(op.node.axes.end(), places[1].begin(), places[1].end());
  }

private:
  const Inference &op;
  SizeRules &sizes;
  Shape shape;
  std::array<AxisList, 2> places;
};

/// The axes that a `tensordot` sums along, in each operand.
std::array<AxisList, 2> pairedAxes(const Inference &op, const Terms &terms) {
  const Attributes &given = op.attributes;
  std::array<AxisList, 2> axes;
  if (!given.axes) {
    const int64_t count = given.pairCount;
    if (count < 0 || count > std::min(terms.rankOf(0), terms.rankOf(1)))
      op.sizes.refuse("cannot sum along " + std::to_string(count) + " axes of " +
                      terms.operandsText());
    for (int i = 0; i < count; ++i) {
      axes[0].push_back(terms.rankOf(0) - int(count) + i);
      axes[1].push_back(i);
    }
    return axes;
  }
  if (given.axes->size() != given.partnerAxes.size())
    op.sizes.refuse("cannot pair " + std::to_string(given.axes->size()) + " axes with " +
                    std::to_string(given.partnerAxes.size()));
  for (int side : {0, 1}) {
    for (int64_t named : side == 0 ? *given.axes : given.partnerAxes) {
      const int axis = op.sizes.axis(named, terms.shapeOf(side));
      if (std::ranges::count(axes[side], axis) != 0)
        op.sizes.refuse("axis " + std::to_string(axis) + " is named twice");
      axes[side].push_back(axis);
    }
  }
  return axes;
}

} // namespace

void rules::matmul(const Inference &op) {
  Terms terms(op);
  const int first = terms.rankOf(0), second = terms.rankOf(1);
  if (first == 0 || second == 0)
    op.sizes.refuse("cannot multiply " + terms.operandsText() + "; each needs at least one axis");
  terms.broadcast(
      {terms.axesBut(0, {first - 2, first - 1}), terms.axesBut(1, {second - 2, second - 1})});
  if (first > 1)
    terms.keep(0, first - 2);
  if (second > 1)
    terms.keep(1, second - 1);
  terms.sum({first - 1}, {std::max(second - 2, 0)});
}

void rules::vecdot(const Inference &op) {
  Terms terms(op);
  const int64_t named = op.attributes.axes ? op.attributes.axes->at(0) : -1;
  const int first = op.sizes.axis(named, terms.shapeOf(0));
  const int second = op.sizes.axis(named, terms.shapeOf(1));
  terms.broadcast({terms.axesBut(0, {first}), terms.axesBut(1, {second})});
  terms.sum({first}, {second});
}

void rules::tensordot(const Inference &op) {
  Terms terms(op);
  const std::array<AxisList, 2> summed = pairedAxes(op, terms);
  for (int side : {0, 1})
    for (int axis : terms.axesBut(side, summed[side]))
      terms.keep(side, axis);
  terms.sum(summed[0], summed[1]);
}

} // namespace solder::trace
