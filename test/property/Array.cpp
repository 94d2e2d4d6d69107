#include "test/property/Array.h"

#include "tools/solder/HostTensor.h"

#include <algorithm>
#include <numeric>
#include <optional>

namespace solder::reference {
namespace {

int categoryOf(DType dtype) { return dtype == DType::boolean ? 0 : isFloat(dtype) ? 2 : 1; }

DType promotePair(DType a, DType b) {
  if (categoryOf(a) != categoryOf(b))
    return categoryOf(a) < categoryOf(b) ? b : a;
  if (a == b)
    return a;
  if (isFloat(a) && isByteFloat(a) != isByteFloat(b))
    return isByteFloat(a) ? b : a;
  if (isFloat(a))
    return a == DType::f64 || b == DType::f64 ? DType::f64 : DType::f32;
  const auto holds = [](DType wide, DType narrow) {
    return stored(-HUGE_VAL, wide) <= stored(-HUGE_VAL, narrow) &&
           stored(HUGE_VAL, wide) >= stored(HUGE_VAL, narrow);
  };
  using enum DType;
  for (const DType candidate : {u16, i16, u32, i32, u64, i64})
    if (holds(candidate, a) && holds(candidate, b))
      return candidate;
  throw Refused("no integer type holds both");
}

} // namespace

Array Array::build(DType dtype, Index shape, const std::function<Cell(const Index &)> &at) {
  if (elementsOf(shape) > 1 << 21 || shape.size() > 6)
    throw Refused("too large");
  Array array{dtype, std::move(shape)};
  array.cells.reserve(elementsOf(array.shape));
  forEachIndex(array.shape, [&](const Index &index) { array.cells.push_back(at(index)); });
  return array;
}

const Cell &Array::at(const Index &index) const {
  const size_t skipped = index.size() - shape.size();
  int64_t position = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    position = position * shape[axis] + (shape[axis] == 1 ? 0 : index[skipped + axis]);
  return cells.at(position);
}

double Array::tellingShare() const {
  const auto isTelling = [](const Cell &cell) {
    return cell.error < (std::abs(cell.value) + 1) / 50;
  };
  return cells.empty() ? 1 : double(std::ranges::count_if(cells, isTelling)) / double(cells.size());
}

void forEachIndex(const Index &shape, const std::function<void(const Index &)> &visit) {
  Index index(shape.size());
  for (int64_t left = elementsOf(shape); left > 0; --left) {
    visit(index);
    for (size_t axis = shape.size(); axis-- > 0 && ++index[axis] == shape[axis];)
      index[axis] = 0;
  }
}

int64_t elementsOf(const Index &shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

Index broadcast(const Index &a, const Index &b) {
  if (a.size() < b.size())
    return broadcast(b, a);
  Index result = a;
  auto size = result.end() - std::ssize(b);
  for (const int64_t other : b) {
    if (*size != other && *size != 1 && other != 1)
      throw Refused("the shapes don't broadcast");
    *size = *size == 1 ? other : *size;
    ++size;
  }
  return result;
}

DType dtypeCalled(std::string_view name) {
  return static_cast<DType>(std::ranges::find(kDTypes, name, &DTypeInfo::name) - kDTypes.begin());
}

DType promote(const std::vector<const Array *> &operands) {
  std::optional<DType> strong;
  int weakCategory = 0;
  for (const Array *operand : operands) {
    if (operand->isWeak)
      weakCategory = std::max(weakCategory, categoryOf(operand->dtype));
    else
      strong = promotePair(strong.value_or(operand->dtype), operand->dtype);
  }
  if (strong && categoryOf(*strong) >= weakCategory)
    return *strong;
  return std::array{DType::boolean, DType::i64, DType::f32}[weakCategory];
}

double toleranceOf(DType dtype) {
  return dtype == DType::f64 ? 1e-11 : isNarrowFloat(dtype) ? 1e-4 : 2e-5;
}
double epsilonOf(DType dtype) { return dtype == DType::f64 ? 0x1p-52 : 0x1p-23; }

Number stored(Number value, DType dtype) {
  cli::HostTensor scalar{dtype, {}, std::string(bytesOf(dtype), '\0')};
  scalar.set(0, value);
  return scalar.get(0);
}

uint64_t bitsOf(Number integer) {
  return integer < 0 ? static_cast<uint64_t>(static_cast<int64_t>(integer))
                     : static_cast<uint64_t>(integer);
}

Number wrapped(uint64_t bits, DType dtype) {
  if (dtype == DType::boolean)
    return bits != 0;
  const int unused = 64 - 8 * bytesOf(dtype);
  if (isSignedInteger(dtype))
    return static_cast<int64_t>(bits << unused) >> unused;
  return bits << unused >> unused;
}

Cell inexact(Number value, double error, double relative, DType dtype) {
  if (!std::isfinite(value))
    return {value};
  // Near the ends of the range a device may overflow or flush where exact arithmetic doesn't.
  const double largest = dtype == DType::f64 ? 1e290 : 1e30;
  if (!(std::abs(value) + error < largest))
    return kUnknown;
  return {value, error + relative * double(std::abs(value)) + (relative > 0 ? 1 / largest : 0)};
}

Cell converted(const Cell &cell, DType dtype) {
  if (!cell.isKnown())
    return cell;
  if (dtype == DType::boolean)
    return cell.error > 0 && std::abs(cell.value) <= cell.error ? kUnknown
                                                                : Cell{Number(cell.value != 0)};
  if (!isFloat(dtype))
    return {wrapped(bitsOf(cell.value), dtype)};
  const Number rounded = dtype == DType::f64 ? double(cell.value) : float(cell.value);
  return inexact(cell.value, cell.error, rounded == cell.value ? 0 : epsilonOf(dtype), dtype);
}

Cell stored(const Cell &cell, DType dtype) {
  if (!cell.isKnown() || std::isnan(cell.value))
    return {stored(cell.value, dtype), cell.error};
  const Number low = stored(cell.low(), dtype), high = stored(cell.high(), dtype);
  if (low == high)
    return {low};
  return isFloat(dtype) && std::isfinite(high - low)
             ? Cell{(low + high) / 2, double(high - low) / 2}
             : kUnknown;
}

Cell decidedOn(const Cell &cell, DType from, DType dtype) {
  const Cell operand = converted(isNarrowFloat(from) ? stored(cell, from) : cell, dtype);
  return isNarrowFloat(dtype) ? stored(operand, dtype) : operand;
}

} // namespace solder::reference
