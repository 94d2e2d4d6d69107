#pragma once

// The ops, named as in the Python array API standard. Each checks its shapes and dtypes at once and
// gives a pending tensor, whose value never changes with later writes to its operands.

#include <solder/tensor.h>

namespace solder {

// Sources. Without a device, one takes that of the tensors that it meets, or the default.

SOLDER_API Tensor full(const Shape &shape, Scalar value, std::optional<DType> dtype = std::nullopt,
                       std::optional<Device> device = std::nullopt);
SOLDER_API Tensor arange(const Size &stop, DType dtype = DType::i64,
                         std::optional<Device> device = std::nullopt);

// Elementwise.

SOLDER_API Tensor astype(Tensor x, DType dtype);
SOLDER_API Tensor abs(Tensor x);
SOLDER_API Tensor negative(Tensor x);
SOLDER_API Tensor sign(Tensor x);
SOLDER_API Tensor square(Tensor x);
SOLDER_API Tensor sqrt(Tensor x);
SOLDER_API Tensor rsqrt(Tensor x);
SOLDER_API Tensor reciprocal(Tensor x);
SOLDER_API Tensor exp(Tensor x);
SOLDER_API Tensor expm1(Tensor x);
SOLDER_API Tensor log(Tensor x);
SOLDER_API Tensor log1p(Tensor x);
SOLDER_API Tensor log2(Tensor x);
SOLDER_API Tensor sin(Tensor x);
SOLDER_API Tensor cos(Tensor x);
SOLDER_API Tensor tan(Tensor x);
SOLDER_API Tensor tanh(Tensor x);
SOLDER_API Tensor erf(Tensor x);
SOLDER_API Tensor sigmoid(Tensor x);
SOLDER_API Tensor floor(Tensor x);
SOLDER_API Tensor ceil(Tensor x);
SOLDER_API Tensor round(Tensor x);
SOLDER_API Tensor trunc(Tensor x);
SOLDER_API Tensor isnan(Tensor x);
SOLDER_API Tensor isinf(Tensor x);
SOLDER_API Tensor isfinite(Tensor x);
SOLDER_API Tensor logical_not(Tensor x);
SOLDER_API Tensor bitwise_invert(Tensor x);

SOLDER_API Tensor add(Tensor x, Tensor y);
SOLDER_API Tensor subtract(Tensor x, Tensor y);
SOLDER_API Tensor multiply(Tensor x, Tensor y);
SOLDER_API Tensor divide(Tensor x, Tensor y);
SOLDER_API Tensor floor_divide(Tensor x, Tensor y);
SOLDER_API Tensor remainder(Tensor x, Tensor y);
SOLDER_API Tensor pow(Tensor x, Tensor y);
SOLDER_API Tensor atan2(Tensor x, Tensor y);
SOLDER_API Tensor maximum(Tensor x, Tensor y);
SOLDER_API Tensor minimum(Tensor x, Tensor y);
SOLDER_API Tensor equal(Tensor x, Tensor y);
SOLDER_API Tensor not_equal(Tensor x, Tensor y);
SOLDER_API Tensor less(Tensor x, Tensor y);
SOLDER_API Tensor less_equal(Tensor x, Tensor y);
SOLDER_API Tensor greater(Tensor x, Tensor y);
SOLDER_API Tensor greater_equal(Tensor x, Tensor y);
SOLDER_API Tensor logical_and(Tensor x, Tensor y);
SOLDER_API Tensor logical_or(Tensor x, Tensor y);
SOLDER_API Tensor logical_xor(Tensor x, Tensor y);
SOLDER_API Tensor bitwise_and(Tensor x, Tensor y);
SOLDER_API Tensor bitwise_or(Tensor x, Tensor y);
SOLDER_API Tensor bitwise_xor(Tensor x, Tensor y);
SOLDER_API Tensor bitwise_left_shift(Tensor x, Tensor y);
SOLDER_API Tensor bitwise_right_shift(Tensor x, Tensor y);

SOLDER_API Tensor where(Tensor condition, Tensor then, Tensor otherwise);
SOLDER_API Tensor clip(Tensor x, Tensor low, Tensor high);

// Rearrangements and gathers. They cost nothing until they are fused into a kernel.

/// One size may be -1.
SOLDER_API Tensor reshape(Tensor x, const Shape &shape);
SOLDER_API Tensor permute_dims(Tensor x, Axes axes);
SOLDER_API Tensor broadcast_to(Tensor x, const Shape &shape);
SOLDER_API Tensor flip(Tensor x, Axes axes = {});
/// `x[start:stop:step]` along one axis, as in Python, with a positive step.
SOLDER_API Tensor slice(Tensor x, std::int64_t axis, const std::optional<Size> &start,
                        const std::optional<Size> &stop = std::nullopt, std::int64_t step = 1);
SOLDER_API Tensor pad(Tensor x, std::int64_t axis, const Size &before, const Size &after,
                      Scalar value = 0);
SOLDER_API Tensor concat(std::vector<Tensor> parts, std::int64_t axis = 0);
/// The indices' shape replaces `axis`.
SOLDER_API Tensor take(Tensor x, Tensor indices, std::int64_t axis = 0);
SOLDER_API Tensor take_along_axis(Tensor x, Tensor indices, std::int64_t axis = -1);

// Reductions.

SOLDER_API Tensor sum(Tensor x, Axes axes = {}, bool keepdims = false);
SOLDER_API Tensor mean(Tensor x, Axes axes = {}, bool keepdims = false);
SOLDER_API Tensor prod(Tensor x, Axes axes = {}, bool keepdims = false);
SOLDER_API Tensor max(Tensor x, Axes axes = {}, bool keepdims = false);
SOLDER_API Tensor min(Tensor x, Axes axes = {}, bool keepdims = false);
SOLDER_API Tensor max_abs(Tensor x, Axes axes = {}, bool keepdims = false);
SOLDER_API Tensor any(Tensor x, Axes axes = {}, bool keepdims = false);
SOLDER_API Tensor all(Tensor x, Axes axes = {}, bool keepdims = false);
SOLDER_API Tensor logsumexp(Tensor x, Axes axes = {}, bool keepdims = false);
/// Divides by the count less `correction`.
SOLDER_API Tensor var(Tensor x, Axes axes = {}, bool keepdims = false, double correction = 0);
SOLDER_API Tensor argmax(Tensor x, std::int64_t axis, bool keepdims = false);
SOLDER_API Tensor argmin(Tensor x, std::int64_t axis, bool keepdims = false);

} // namespace solder
