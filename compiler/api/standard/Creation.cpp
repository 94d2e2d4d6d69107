// Tensors that are made from numbers.

#include "compiler/api/Numbers.h"
#include "compiler/api/standard/Common.h"
#include "compiler/trace/Limits.h"

#include <algorithm>
#include <cmath>

namespace solder {
namespace {

using namespace detail;

/// For each element of a matrix, how far it lies above the main diagonal.
Tensor diagonalsOf(const Size &rows, const Size &columns, std::optional<Device> device) {
  return arange(columns, DType::i64, device) - reshape(arange(rows), {rows, 1});
}

Tensor triangle(std::string_view caller, Tensor x, int64_t k, Tensor (*keeps)(Tensor, Tensor)) {
  if (x.rank() < 2)
    throw Error(std::string(caller) + ": needs at least two axes, not " + std::to_string(x.rank()));
  Tensor isKept = keeps(diagonalsOf(x.size(-2), x.size(-1), std::nullopt), k);
  return where(std::move(isKept), std::move(x), false);
}

} // namespace

Tensor zeros(const Shape &shape, std::optional<DType> dtype, std::optional<Device> device) {
  return full(shape, 0.0, dtype, device);
}

Tensor ones(const Shape &shape, std::optional<DType> dtype, std::optional<Device> device) {
  return full(shape, 1.0, dtype, device);
}

Tensor empty(const Shape &shape, std::optional<DType> dtype, std::optional<Device> device) {
  return zeros(shape, dtype, device);
}

Tensor full_like(Tensor x, Scalar fill_value, std::optional<DType> dtype,
                 std::optional<Device> device) {
  const Tensor model = std::move(x);
  return full(model.shape(), fill_value, dtype ? *dtype : result_type({model}),
              device ? device : placeOf(model));
}

Tensor zeros_like(Tensor x, std::optional<DType> dtype, std::optional<Device> device) {
  return full_like(std::move(x), 0, dtype, device);
}

Tensor ones_like(Tensor x, std::optional<DType> dtype, std::optional<Device> device) {
  return full_like(std::move(x), 1, dtype, device);
}

Tensor empty_like(Tensor x, std::optional<DType> dtype, std::optional<Device> device) {
  return zeros_like(std::move(x), dtype, device);
}

Tensor eye(const Size &n_rows, const std::optional<Size> &n_cols, int64_t k,
           std::optional<DType> dtype, std::optional<Device> device) {
  return onBehalfOf("eye", [&] {
    return astype(diagonalsOf(n_rows, n_cols.value_or(n_rows), device) == k,
                  dtype.value_or(default_float()));
  });
}

Tensor linspace(double start, double stop, int64_t num, std::optional<DType> dtype,
                std::optional<Device> device, bool endpoint) {
  if (num < 0)
    throw Error("linspace: cannot give " + std::to_string(num) + " numbers");
  const DType type = dtype.value_or(default_float());
  const int64_t gaps = std::max<int64_t>(endpoint ? num - 1 : num, 1);
  const double step = (stop - start) / double(gaps);
  for (double end : {start, endpoint ? stop : stop - step})
    checkFits("linspace", type, isInteger(type) ? std::floor(end) : end);
  const Tensor count = arange(num, DType::i64, device);
  // The sum might miss `stop` by a rounding error.
  Tensor numbers = where(count == gaps, stop, astype(count, DType::f64) * step + start);
  return astype(isInteger(type) ? floor(std::move(numbers)) : std::move(numbers), type);
}

Tensor float_arange(double start, double stop, double step, std::optional<DType> dtype,
                    std::optional<Device> device) {
  if (step == 0)
    throw Error("arange: the step must not be 0");
  const DType type = dtype.value_or(default_float());
  const double count = std::ceil((stop - start) / step);
  if (!std::isfinite(count) || !std::isfinite(step) || count > double(trace::kMaxElements))
    throw Error("arange: the bounds and the step must be finite, and give at most 2^48 numbers");
  if (!isFloat(type) && (start != std::trunc(start) || step != std::trunc(step)))
    throw Error("arange: cannot count in " + std::string(nameOf(type)) +
                " from a start or by a step that is a fraction");
  if (count > 0)
    for (double end : {start, start + (count - 1) * step})
      checkFits("arange", type, end);
  return astype(arange(int64_t(std::max(count, 0.0)), DType::f64, device) * step + start, type);
}

std::vector<Tensor> meshgrid(std::vector<Tensor> vectors, const std::string &indexing) {
  if (indexing != "xy" && indexing != "ij")
    throw Error("meshgrid: '" + indexing + "' is not one of 'xy', 'ij'");
  const bool swaps = indexing == "xy" && vectors.size() > 1;
  for (size_t i = 0; i < vectors.size(); ++i) {
    if (vectors[i].rank() != 1)
      throw Error("meshgrid: takes vectors, not a tensor of rank " +
                  std::to_string(vectors[i].rank()));
    Shape shape = std::vector<int>(vectors.size(), 1);
    shape[swaps && i < 2 ? 1 - i : i] = vectors[i].size(0);
    vectors[i] = reshape(std::move(vectors[i]), shape);
  }
  return broadcast_arrays(std::move(vectors));
}

Tensor tril(Tensor x, int64_t k) { return triangle("tril", std::move(x), k, less_equal); }
Tensor triu(Tensor x, int64_t k) { return triangle("triu", std::move(x), k, greater_equal); }

Tensor asarray(Tensor x, std::optional<DType> dtype, std::optional<Device> device) {
  const DType type = dtype ? *dtype : result_type({x});
  if (const std::optional<Scalar> &number = Access::scalar(x))
    return full({}, *number, type, device);
  x = converted(std::move(x), type);
  if (!device || placeOf(x) == device)
    return x;
  return placeOf(x) ? x.to(*device) : where(full({}, true, {}, device), std::move(x), false);
}

} // namespace solder
