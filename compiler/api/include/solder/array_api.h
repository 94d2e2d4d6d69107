#pragma once

// The rest of the Python array API standard (2025.12), as plain functions of the ops.
//
// <solder/solder.h> leaves this header out, since many programs have a `stack`, a `real` or a `pi`
// of their own.

#include <solder/solder.h>

#include <limits>
#include <variant>

namespace solder {

inline constexpr double e = 2.718281828459045, pi = 3.141592653589793;
inline constexpr double inf = std::numeric_limits<double>::infinity();
/// The C library has a `nan` too, so write `solder::nan`.
inline constexpr double nan = std::numeric_limits<double>::quiet_NaN();

// Dtypes.

/// The dtype of floats that no tensor decides on, as in `zeros({3})` or `arange(3) * 0.1`: f32 or
/// f64. It holds for the whole process, for what is recorded or traced afterwards.
SOLDER_API void set_default_float(DType dtype);
SOLDER_API DType default_float();

struct FloatInfo {
  int bits;
  double eps, max, min, smallest_normal;
  DType dtype;
};
struct IntegerInfo {
  int bits;
  std::uint64_t max;
  std::int64_t min;
  DType dtype;
};
SOLDER_API FloatInfo finfo(DType dtype);
SOLDER_API IntegerInfo iinfo(DType dtype);
/// `kind` is "bool", "signed integer", "unsigned integer", "integral", "real floating", "complex
/// floating" or "numeric".
SOLDER_API bool isdtype(DType dtype, const std::string &kind);
/// Whether `to` is of the same kind as `from`, and holds all its values.
SOLDER_API bool can_cast(DType from, DType to);
/// What these promote to. Numbers are weak, as in an op.
SOLDER_API DType result_type(const std::vector<std::variant<DType, Tensor>> &operands);

// Making tensors. As with `full`, one without a device takes that of the tensors that it meets.

SOLDER_API Tensor zeros(const Shape &shape, std::optional<DType> dtype = std::nullopt,
                        std::optional<Device> device = std::nullopt);
SOLDER_API Tensor ones(const Shape &shape, std::optional<DType> dtype = std::nullopt,
                       std::optional<Device> device = std::nullopt);
/// A value, and so zeros. `Tensor::empty` gives memory.
SOLDER_API Tensor empty(const Shape &shape, std::optional<DType> dtype = std::nullopt,
                        std::optional<Device> device = std::nullopt);
SOLDER_API Tensor full_like(Tensor x, Scalar fill_value, std::optional<DType> dtype = std::nullopt,
                            std::optional<Device> device = std::nullopt);
SOLDER_API Tensor zeros_like(Tensor x, std::optional<DType> dtype = std::nullopt,
                             std::optional<Device> device = std::nullopt);
SOLDER_API Tensor ones_like(Tensor x, std::optional<DType> dtype = std::nullopt,
                            std::optional<Device> device = std::nullopt);
SOLDER_API Tensor empty_like(Tensor x, std::optional<DType> dtype = std::nullopt,
                             std::optional<Device> device = std::nullopt);
/// Ones on the diagonal that lies `k` above the main one.
SOLDER_API Tensor eye(const Size &n_rows, const std::optional<Size> &n_cols = std::nullopt,
                      std::int64_t k = 0, std::optional<DType> dtype = std::nullopt,
                      std::optional<Device> device = std::nullopt);
SOLDER_API Tensor linspace(double start, double stop, std::int64_t num,
                           std::optional<DType> dtype = std::nullopt,
                           std::optional<Device> device = std::nullopt, bool endpoint = true);
/// `indexing` is "xy", which swaps the first two axes, or "ij".
SOLDER_API std::vector<Tensor> meshgrid(std::vector<Tensor> vectors,
                                        const std::string &indexing = "xy");
SOLDER_API Tensor tril(Tensor x, std::int64_t k = 0);
SOLDER_API Tensor triu(Tensor x, std::int64_t k = 0);

/// `arange` counted in `double`, which a call with a float among its numbers selects.
SOLDER_API Tensor float_arange(double start, double stop, double step, std::optional<DType> dtype,
                               std::optional<Device> device);
template <
    typename Start, typename Stop, typename Step = int,
    std::enable_if_t<std::is_floating_point_v<std::common_type_t<Start, Stop, Step>>, int> = 0>
Tensor arange(Start start, Stop stop, Step step = 1, std::optional<DType> dtype = std::nullopt,
              std::optional<Device> device = std::nullopt) {
  return float_arange(start, stop, step, dtype, device);
}

/// `x` as `dtype` and on `device`, where those are given.
SOLDER_API Tensor asarray(Tensor x, std::optional<DType> dtype = std::nullopt,
                          std::optional<Device> device = std::nullopt);
inline Tensor from_dlpack(DLManagedTensor *tensor) { return Tensor::from_dlpack(tensor); }

// Elementwise.

SOLDER_API Tensor positive(Tensor x);
/// Every dtype is real, so these give x, x and zeros.
SOLDER_API Tensor real(Tensor x);
SOLDER_API Tensor conj(Tensor x);
SOLDER_API Tensor imag(Tensor x);
SOLDER_API Tensor signbit(Tensor x);
SOLDER_API Tensor hypot(Tensor x, Tensor y);
SOLDER_API Tensor logaddexp(Tensor x, Tensor y);
SOLDER_API Tensor nextafter(Tensor x, Tensor y);
/// With one bound left out.
SOLDER_API Tensor clip(Tensor x, Tensor low, std::nullopt_t high = std::nullopt);
SOLDER_API Tensor clip(Tensor x, std::nullopt_t low, Tensor high);

// Axes.

SOLDER_API Shape broadcast_shapes(const std::vector<Shape> &shapes);
SOLDER_API std::vector<Tensor> broadcast_arrays(std::vector<Tensor> tensors);
/// `axes` are the places of the new axes in the result.
SOLDER_API Tensor expand_dims(Tensor x, Axes axes = 0);
/// By default, drops every axis of size 1.
SOLDER_API Tensor squeeze(Tensor x, Axes axes = std::nullopt);
SOLDER_API Tensor moveaxis(Tensor x, Axes source, Axes destination);
SOLDER_API Tensor stack(std::vector<Tensor> parts, std::int64_t axis = 0);
SOLDER_API std::vector<Tensor> unstack(Tensor x, std::int64_t axis = 0);
/// Flattens the parts first.
SOLDER_API Tensor concat(std::vector<Tensor> parts, std::nullopt_t axis);
/// Flattens `x` first.
SOLDER_API Tensor take(Tensor x, Tensor indices, std::nullopt_t axis);

// Statistics.

/// Converts `x` to `dtype`, and gives that.
SOLDER_API Tensor sum(Tensor x, Axes axes, DType dtype, bool keepdims = false);
SOLDER_API Tensor prod(Tensor x, Axes axes, DType dtype, bool keepdims = false);
/// The namespace has this name too, so write `solder::std`.
SOLDER_API Tensor std(Tensor x, Axes axes = std::nullopt, bool keepdims = false,
                      double correction = 0);
SOLDER_API Tensor count_nonzero(Tensor x, Axes axes = std::nullopt, bool keepdims = false);
SOLDER_API Tensor diff(Tensor x, std::int64_t axis = -1, std::int64_t n = 1,
                       std::optional<Tensor> prepend = std::nullopt,
                       std::optional<Tensor> append = std::nullopt);
/// Whether each element of `x` is among those of `set`.
SOLDER_API Tensor isin(Tensor x, Tensor set, bool invert = false);

// The shapes of these depend on the elements. So they evaluate their operand and wait for it, and a
// compiled function refuses them.

/// The positions of the elements that aren't 0, as one tensor for each axis.
SOLDER_API std::vector<Tensor> nonzero(Tensor x);
/// Repeats each element along an axis, or of the flattened `x`. With a number as `repeats` it is a
/// lazy view, which a compiled function takes.
SOLDER_API Tensor repeat(Tensor x, Tensor repeats, std::optional<std::int64_t> axis = std::nullopt);

/// The distinct values in rising order, where each NaN counts on its own; the row-major position at
/// which each first occurs; each element's place in `values`; and how often each occurs.
struct UniqueAll {
  Tensor values, indices, inverse_indices, counts;
};
struct UniqueCounts {
  Tensor values, counts;
};
struct UniqueInverse {
  Tensor values, inverse_indices;
};
SOLDER_API UniqueAll unique_all(Tensor x);
SOLDER_API UniqueCounts unique_counts(Tensor x);
SOLDER_API UniqueInverse unique_inverse(Tensor x);
SOLDER_API Tensor unique_values(Tensor x);

} // namespace solder
