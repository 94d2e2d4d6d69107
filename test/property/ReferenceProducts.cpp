#include "test/property/Reference.h"

#include <algorithm>

namespace solder::reference {
namespace {

/// The sum of products of two lists of elements, which are already in the result's dtype.
class Dot {
public:
  Dot(const Array &x, const Array &y) : x(x), y(y), dtype(promote({&x, &y})) {
    if (dtype == DType::boolean || x.isWeak || y.isWeak)
      throw Refused("a product takes tensors of numbers");
  }

  /// `locate` sets both operands' indices for an index of the result and one into `summed`.
  using Locate = std::function<void(const Index &, const Index &, Index &, Index &)>;

  Array build(const Index &shape, const Index &summed, const Locate &locate) const {
    if (elementsOf(shape) * elementsOf(summed) > 1 << 19)
      throw Refused("too large");
    const Array left = rounded(x), right = rounded(y);
    Index inX(x.rank()), inY(y.rank());
    return Array::build(dtype, shape, [&](const Index &index) {
      std::vector<std::pair<Cell, Cell>> terms;
      forEachIndex(summed, [&](const Index &position) {
        locate(index, position, inX, inY);
        terms.emplace_back(left.at(inX), right.at(inY));
      });
      return total(terms);
    });
  }

private:
  Array rounded(Array operand) const {
    for (Cell &cell : operand.cells)
      cell = decidedOn(cell, operand.dtype, dtype);
    return operand;
  }

  Cell total(const std::vector<std::pair<Cell, Cell>> &terms) const {
    uint64_t bits = 0;
    Number value = 0, error = 0;
    for (const auto &[a, b] : terms) {
      if (!a.isKnown() || !b.isKnown())
        return kUnknown;
      if (!isFloat(dtype)) {
        bits += bitsOf(a.value) * bitsOf(b.value);
        continue;
      }
      const Number term = a.value * b.value;
      // An infinity times what may be 0, or of either sign, may be anything.
      const auto isNearZero = [](const Cell &c) {
        return c.error > 0 && std::abs(c.value) <= c.error;
      };
      if (!std::isfinite(term) && (isNearZero(a) || isNearZero(b)))
        return kUnknown;
      value += term;
      if (std::isfinite(term))
        error += std::abs(a.value) * b.error + std::abs(b.value) * a.error + a.error * b.error +
                 toleranceOf(dtype) * std::abs(term);
      if (std::isfinite(term) && !inexact(term, 0, 0, dtype).isKnown())
        return kUnknown;
    }
    return isFloat(dtype) ? inexact(value, double(error), epsilonOf(dtype), dtype)
                          : Cell{wrapped(bits, dtype)};
  }

  const Array &x, &y;
  DType dtype;
};

void requireEqual(int64_t a, int64_t b) {
  if (a != b)
    throw Refused("the summed axes differ");
}

int axisOf(const Array &x, int axis) {
  if (axis < -x.rank() || axis >= x.rank())
    throw Refused("no such axis");
  return axis < 0 ? axis + x.rank() : axis;
}

} // namespace

Array matmul(Array x, Array y) {
  if (x.rank() == 0 || y.rank() == 0)
    throw Refused("a matrix product of a scalar");
  const bool isRow = x.rank() == 1, isColumn = y.rank() == 1;
  if (isRow)
    x.shape.insert(x.shape.begin(), 1);
  if (isColumn)
    y.shape.push_back(1);
  requireEqual(x.shape.back(), y.shape.end()[-2]);
  Index shape =
      broadcast({x.shape.begin(), x.shape.end() - 2}, {y.shape.begin(), y.shape.end() - 2});
  shape.insert(shape.end(), {x.shape.end()[-2], y.shape.back()});
  Array result = Dot(x, y).build(shape, {x.shape.back()},
                                 [](const Index &index, const Index &k, Index &inX, Index &inY) {
                                   inX = inY = index;
                                   inX.back() = inY.end()[-2] = k[0];
                                 });
  if (isRow)
    result.shape.erase(result.shape.end() - 2);
  if (isColumn)
    result.shape.pop_back();
  return result;
}

Array vecdot(const Array &x, const Array &y, int axis) {
  const int ofX = axisOf(x, axis), ofY = axisOf(y, axis);
  requireEqual(x.shape[ofX], y.shape[ofY]);
  Index restOfX = x.shape, restOfY = y.shape;
  restOfX.erase(restOfX.begin() + ofX);
  restOfY.erase(restOfY.begin() + ofY);
  return Dot(x, y).build(broadcast(restOfX, restOfY), {x.shape[ofX]},
                         [&](const Index &index, const Index &k, Index &inX, Index &inY) {
                           inX.assign(index.end() - std::ssize(restOfX), index.end());
                           inX.insert(inX.begin() + ofX, k[0]);
                           inY.assign(index.end() - std::ssize(restOfY), index.end());
                           inY.insert(inY.begin() + ofY, k[0]);
                         });
}

Array tensordot(const Array &x, const Array &y, const Json &axes) {
  std::vector<int> ofX, ofY;
  Index shape, summed;
  const int count = axes.is_number() ? axes.get<int>() : int(axes[0].size());
  for (int i = 0; i < count; ++i) {
    ofX.push_back(axisOf(x, axes.is_number() ? i - count : axes[0][i].get<int>()));
    ofY.push_back(axisOf(y, axes.is_number() ? i : axes[1][i].get<int>()));
    requireEqual(x.shape[ofX[i]], y.shape[ofY[i]]);
    summed.push_back(x.shape[ofX[i]]);
  }
  for (const auto &[operand, own] : {std::pair{&x, &ofX}, {&y, &ofY}})
    for (int axis = 0; axis < operand->rank(); ++axis)
      if (std::ranges::count(*own, axis) == 0)
        shape.push_back(operand->shape[axis]);
  return Dot(x, y).build(
      shape, summed, [&](const Index &index, const Index &k, Index &inX, Index &inY) {
        auto next = index.begin();
        for (const auto &[at, own] : {std::pair{&inX, &ofX}, {&inY, &ofY}}) {
          for (int axis = 0; axis < std::ssize(*at); ++axis) {
            const auto found = std::ranges::find(*own, axis);
            (*at)[axis] = found == own->end() ? *next++ : k[found - own->begin()];
          }
        }
      });
}

} // namespace solder::reference
