#include "compiler/api/Numbers.h"
#include "compiler/api/Tracing.h"
#include "compiler/api/Value.h"

#include <algorithm>

namespace solder {
namespace {

using detail::Access;
using detail::formulaOf;
using trace::Attributes;
using trace::Op;

template <typename... Operands> Tensor elementwise(Op op, Operands &...operands) {
  std::array<Tensor, sizeof...(Operands)> list = {std::move(operands)...};
  return detail::record(op, list);
}

template <typename... Operands>
Tensor record(Op op, Attributes &&attributes, Operands &...operands) {
  std::array<Tensor, sizeof...(Operands)> list = {std::move(operands)...};
  return detail::record(op, list, detail::share(std::move(attributes)));
}

trace::Shape formulasOf(const Shape &shape) {
  trace::Shape formulas(shape.size());
  std::ranges::transform(shape, formulas.begin(), formulaOf);
  return formulas;
}

std::optional<Formula> boundOf(const std::optional<Size> &bound) {
  return bound ? std::optional(formulaOf(*bound)) : std::nullopt;
}

Tensor source(Op op, Attributes &&attributes, std::optional<Device> device) {
  Tensor result = record(op, std::move(attributes));
  detail::handleOf(result).pending->device = device ? &Access::impl(*device) : nullptr;
  return result;
}

Tensor reduce(Op op, Tensor &x, Axes axes, bool keepdims) {
  return record(op, {.axes = Access::list(std::move(axes)), .keepdims = keepdims}, x);
}

} // namespace

Tensor full(const Shape &shape, Scalar value, std::optional<DType> dtype,
            std::optional<Device> device) {
  return source(Op::full,
                {.shape = formulasOf(shape), .value = detail::numberOf(value), .dtype = dtype},
                device);
}

Tensor arange(const Size &stop, DType dtype, std::optional<Device> device) {
  return source(Op::arange, {.stop = formulaOf(stop), .dtype = dtype}, device);
}

Tensor astype(Tensor x, DType dtype) { return record(Op::astype, {.dtype = dtype}, x); }

// clang-format off
#define SOLDER_DEFINE_1(name, op) Tensor name(Tensor x) { return elementwise(Op::op, x); }
#define SOLDER_DEFINE_2(name, op) Tensor name(Tensor x, Tensor y) { return elementwise(Op::op, x, y); }
#define SOLDER_DEFINE_3(name, op) Tensor name(Tensor x, Tensor y, Tensor z) { return elementwise(Op::op, x, y, z); }
#define SOLDER_ELEMENTWISE(name, arity, rule, body) SOLDER_DEFINE_##arity(name, name)
#include "compiler/trace/Elementwise.def"

SOLDER_DEFINE_1(operator-,  negative)
SOLDER_DEFINE_1(operator~,  bitwise_invert)
SOLDER_DEFINE_1(operator!,  logical_not)
SOLDER_DEFINE_2(operator+,  add)
SOLDER_DEFINE_2(operator-,  subtract)
SOLDER_DEFINE_2(operator*,  multiply)
SOLDER_DEFINE_2(operator/,  divide)
SOLDER_DEFINE_2(operator%,  remainder)
SOLDER_DEFINE_2(operator==, equal)
SOLDER_DEFINE_2(operator!=, not_equal)
SOLDER_DEFINE_2(operator<,  less)
SOLDER_DEFINE_2(operator<=, less_equal)
SOLDER_DEFINE_2(operator>,  greater)
SOLDER_DEFINE_2(operator>=, greater_equal)
SOLDER_DEFINE_2(operator&&, logical_and)
SOLDER_DEFINE_2(operator||, logical_or)
SOLDER_DEFINE_2(operator&,  bitwise_and)
SOLDER_DEFINE_2(operator|,  bitwise_or)
SOLDER_DEFINE_2(operator^,  bitwise_xor)
SOLDER_DEFINE_2(operator<<, bitwise_left_shift)
SOLDER_DEFINE_2(operator>>, bitwise_right_shift)

#define SOLDER_DEFINE_REDUCTION(name) \
  Tensor name(Tensor x, Axes axes, bool keepdims) { return reduce(Op::name, x, std::move(axes), keepdims); }
SOLDER_DEFINE_REDUCTION(sum)
SOLDER_DEFINE_REDUCTION(mean)
SOLDER_DEFINE_REDUCTION(prod)
SOLDER_DEFINE_REDUCTION(max)
SOLDER_DEFINE_REDUCTION(min)
SOLDER_DEFINE_REDUCTION(max_abs)
SOLDER_DEFINE_REDUCTION(any)
SOLDER_DEFINE_REDUCTION(all)
SOLDER_DEFINE_REDUCTION(logsumexp)

Tensor argmax(Tensor x, int64_t axis, bool keepdims) { return reduce(Op::argmax, x, axis, keepdims); }
Tensor argmin(Tensor x, int64_t axis, bool keepdims) { return reduce(Op::argmin, x, axis, keepdims); }
// clang-format on

Tensor var(Tensor x, Axes axes, bool keepdims, double correction) {
  return record(Op::var,
                {.axes = Access::list(std::move(axes)), .keepdims = keepdims, .value = correction},
                x);
}

Tensor reshape(Tensor x, const Shape &shape) {
  return record(Op::reshape, {.shape = formulasOf(shape)}, x);
}

Tensor permute_dims(Tensor x, Axes axes) {
  return record(Op::permute_dims, {.axes = Access::list(std::move(axes))}, x);
}

Tensor broadcast_to(Tensor x, const Shape &shape) {
  return record(Op::broadcast_to, {.shape = formulasOf(shape)}, x);
}

Tensor flip(Tensor x, Axes axes) {
  return record(Op::flip, {.axes = Access::list(std::move(axes))}, x);
}

Tensor slice(Tensor x, int64_t axis, const std::optional<Size> &start,
             const std::optional<Size> &stop, int64_t step) {
  return record(
      Op::slice,
      {.axes = std::vector{axis}, .start = boundOf(start), .stop = boundOf(stop), .step = step}, x);
}

Tensor pad(Tensor x, int64_t axis, const Size &before, const Size &after, Scalar value) {
  return record(Op::pad,
                {.axes = std::vector{axis},
                 .before = formulaOf(before),
                 .after = formulaOf(after),
                 .value = detail::numberOf(value)},
                x);
}

Tensor concat(std::vector<Tensor> parts, int64_t axis) {
  return detail::record(Op::concat, parts, detail::share(Attributes{.axes = std::vector{axis}}));
}

Tensor take(Tensor x, Tensor indices, int64_t axis) {
  return record(Op::take, {.axes = std::vector{axis}}, x, indices);
}

Tensor take_along_axis(Tensor x, Tensor indices, int64_t axis) {
  return record(Op::take_along_axis, {.axes = std::vector{axis}}, x, indices);
}

} // namespace solder
