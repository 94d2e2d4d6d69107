#include "test/property/Reference.h"

#include <algorithm>

namespace solder::reference {
namespace {

/// The known elements that reduce to one result, converted to `dtype`.
struct Group {
  std::vector<Cell> cells;
  DType dtype;

  template <typename Term> Number total(Term term) const {
    Number result = 0;
    for (const Cell &cell : cells)
      result += std::invoke(term, cell);
    return result;
  }
  Number count() const { return cells.size(); }
  auto firstNan() const {
    return std::ranges::find_if(cells, [](const Cell &cell) { return std::isnan(cell.value); });
  }
};

Cell sum(const Group &group) {
  if (!isFloat(group.dtype)) {
    uint64_t bits = 0;
    for (const Cell &cell : group.cells)
      bits += bitsOf(cell.value);
    return {wrapped(bits, group.dtype)};
  }
  const Number error = group.total([&](const Cell &cell) {
    return cell.error + toleranceOf(group.dtype) * std::abs(cell.value);
  });
  return inexact(group.total(&Cell::value), double(error), 0, group.dtype);
}

Cell mean(const Group &group) {
  const Cell total = sum(group);
  if (!total.isKnown())
    return total;
  return inexact(total.value / group.count(), double(total.error / group.count()),
                 epsilonOf(group.dtype), group.dtype);
}

Cell product(const Group &group) {
  uint64_t bits = 1;
  Number value = 1, bound = 1, range = 0;
  for (const Cell &cell : group.cells) {
    if (!isFloat(group.dtype))
      bits *= bitsOf(cell.value);
    if (cell.error > 0 && !(cell.error < std::abs(cell.value)))
      return kUnknown;
    value *= cell.value;
    bound *= (std::abs(cell.value) + cell.error) * (1 + epsilonOf(group.dtype));
    range += std::isnormal(cell.value) ? std::abs(std::log(std::abs(cell.value))) : 0;
  }
  if (!isFloat(group.dtype))
    return {wrapped(bits, group.dtype)};
  if (range > 60) // In some order, a partial product may leave the range.
    return kUnknown;
  return inexact(value, double(bound - std::abs(value)), toleranceOf(group.dtype), group.dtype);
}

Cell maximum(const Group &group) {
  if (group.firstNan() != group.cells.end())
    return {NAN};
  Number low = -HUGE_VAL, high = -HUGE_VAL;
  for (const Cell &cell : group.cells) {
    low = std::max(low, cell.low());
    high = std::max(high, cell.high());
  }
  return low == high ? Cell{low} : Cell{(low + high) / 2, double(high - low) / 2};
}

Cell argmax(const Group &group) {
  const auto &cells = group.cells;
  if (const auto nan = group.firstNan(); nan != cells.end())
    return {Number(nan - cells.begin())};
  const auto best = std::ranges::max_element(cells, {}, &Cell::value);
  for (auto other = cells.begin(); other != cells.end(); ++other)
    if (other < best ? other->high() >= best->low() : other > best && other->high() > best->low())
      return kUnknown;
  return {Number(best - cells.begin())};
}

Cell logSumExp(const Group &group) {
  const Number top = maximum(group).value;
  if (!std::isfinite(top))
    return {top};
  double error = 0;
  for (const Cell &cell : group.cells)
    error = std::max(error, cell.error);
  const Number total = group.total([&](const Cell &cell) { return std::exp(cell.value - top); });
  const double tolerance = toleranceOf(group.dtype);
  return inexact(top + std::log(total), error + tolerance * double(1 + std::log(total)), tolerance,
                 group.dtype);
}

Cell variance(const Group &group, double correction) {
  const Number centre = group.total(&Cell::value) / group.count();
  if (group.count() <= correction)
    return kUnknown;
  const Number squares =
      group.total([&](const Cell &cell) { return (cell.value - centre) * (cell.value - centre); });
  // Each deviation is off by its own error and by a few roundings of a running mean.
  const Number noise = group.total([&](const Cell &cell) {
    const Number error = cell.error + 8 * epsilonOf(group.dtype) * std::abs(centre);
    return error * error;
  });
  const Number divisor = group.count() - correction;
  return inexact(squares / divisor, double((2 * std::sqrt(squares * noise) + noise) / divisor),
                 toleranceOf(group.dtype), group.dtype);
}

Cell reduceGroup(const std::string &op, Group group, double correction) {
  if (!std::ranges::all_of(group.cells, &Cell::isKnown))
    return kUnknown;
  if (op == "any" || op == "all")
    return {Number(op == "any" ? group.total(&Cell::value) > 0
                               : group.total(&Cell::value) == group.count())};
  if (op == "var")
    return variance(group, correction);

  const bool isMinimum = op.ends_with("min");
  for (Cell &cell : group.cells)
    cell.value = isMinimum ? -cell.value : op == "max_abs" ? std::abs(cell.value) : cell.value;
  static const std::map<std::string, Cell (*)(const Group &)> kReductions = {
      {"sum", sum},       {"mean", mean},     {"prod", product},
      {"max", maximum},   {"min", maximum},   {"max_abs", maximum},
      {"argmax", argmax}, {"argmin", argmax}, {"logsumexp", logSumExp}};
  Cell result = kReductions.at(op)(group);
  result.value = op == "min" ? -result.value : result.value;
  // The size of a signed type's lowest value doesn't fit that type.
  const bool overflows =
      op == "max_abs" && !isFloat(group.dtype) && stored(result.value, group.dtype) != result.value;
  return overflows ? kUnknown : result;
}

DType operandTypeOf(const std::string &op, DType given) {
  if (op == "any" || op == "all")
    return DType::boolean;
  if (op == "sum" || op == "prod")
    return isFloat(given) || given == DType::u64 ? given : DType::i64;
  return isFloat(given) || (op != "mean" && op != "var" && op != "logsumexp") ? given : DType::f32;
}

} // namespace

Array reduce(const std::string &op, const Array &x, const std::vector<int> &axes, bool keepdims,
             double correction) {
  Index kept = x.shape, reduced(x.rank(), 1), shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool isReduced = std::ranges::count(axes, axis) != 0;
    if (isReduced)
      std::swap(kept[axis], reduced[axis]);
    if (!isReduced || keepdims)
      shape.push_back(kept[axis]);
  }
  if (elementsOf(reduced) == 0 && (op.find("max") != op.npos || op.find("min") != op.npos))
    throw Refused("an extremum of nothing");

  const DType dtype = operandTypeOf(op, x.dtype);
  const bool decides = op.starts_with("arg") || dtype == DType::boolean;
  Index index(x.rank());
  Array result =
      Array::build(op.starts_with("arg") ? DType::i64 : dtype, kept, [&](const Index &at) {
        Group group{{}, dtype};
        forEachIndex(reduced, [&](const Index &offset) {
          std::ranges::transform(at, offset, index.begin(), std::plus());
          const Cell &cell = x.at(index);
          group.cells.push_back(decides ? decidedOn(cell, x.dtype, dtype) : converted(cell, dtype));
        });
        return reduceGroup(op, std::move(group), correction);
      });
  result.shape = shape;
  return result;
}

} // namespace solder::reference
