#pragma once

// The reference evaluator's values. Each element carries a bound on how far a correct device may
// stray from it, so random programs need no tolerance that is loose for some and tight for others.

#include "runtime/base/DType.h"

#include <cmath>
#include <functional>
#include <stdexcept>
#include <vector>

namespace solder::reference {

using Number = long double; ///< Holds every 64-bit integer exactly.
using Index = std::vector<int64_t>;

struct Cell {
  Number value = 0;
  /// 0 for a NaN, an infinity or an integer. Infinite where any result is allowed, as for a
  /// comparison that rounding may decide either way.
  double error = 0;

  bool isKnown() const { return std::isfinite(error); }
  Number low() const { return value - error; }
  Number high() const { return value + error; }
};
inline constexpr Cell kUnknown = {0, HUGE_VAL};

struct Array {
  DType dtype = DType::f32;
  Index shape;
  std::vector<Cell> cells; ///< In row-major order.
  bool isWeak = false;

  /// The array whose element at each index is `at(index)`.
  static Array build(DType dtype, Index shape, const std::function<Cell(const Index &)> &at);
  /// Broadcasts: leading axes that this array lacks, and its axes of size 1, are ignored.
  const Cell &at(const Index &index) const;
  /// The share of elements that are numbers with tight bounds, and so put a device to the test.
  double tellingShare() const;
  int rank() const { return static_cast<int>(shape.size()); }
};

/// The op doesn't take such operands, or the result would be too large for a quick test.
struct Refused : std::runtime_error {
  using std::runtime_error::runtime_error;
};

void forEachIndex(const Index &shape, const std::function<void(const Index &)> &visit);
int64_t elementsOf(const Index &shape);
Index broadcast(const Index &a, const Index &b);
DType dtypeCalled(std::string_view name);

/// The common dtype of operands, with weak scalars.
DType promote(const std::vector<const Array *> &operands);
/// The relative error allowed to a function or a reduction, and to one rounding.
double toleranceOf(DType dtype);
double epsilonOf(DType dtype);
/// What storing `value` as `dtype` leaves.
Number stored(Number value, DType dtype);
/// An integer's low 64 bits, and the value that such bits have in `dtype`.
uint64_t bitsOf(Number integer);
Number wrapped(uint64_t bits, DType dtype);
/// A float result, with a further error of `relative` times its size.
Cell inexact(Number value, double error, double relative, DType dtype);
/// An operand as an op that computes in `dtype` sees it. This doesn't round to 16 bits.
Cell converted(const Cell &cell, DType dtype);
/// What storing the cell as `dtype` leaves.
Cell stored(const Cell &cell, DType dtype);
/// An operand of dtype `from` as an op that decides in `dtype` sees it: rounded to both.
Cell decidedOn(const Cell &cell, DType from, DType dtype);

} // namespace solder::reference
