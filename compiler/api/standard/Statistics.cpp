// The standard's reductions, differences and searches that are no ops.

#include "compiler/api/standard/Common.h"

namespace solder {

using namespace detail;

Tensor sum(Tensor x, Axes axes, DType dtype, bool keepdims) {
  return converted(sum(converted(std::move(x), dtype), std::move(axes), keepdims), dtype);
}

Tensor prod(Tensor x, Axes axes, DType dtype, bool keepdims) {
  return converted(prod(converted(std::move(x), dtype), std::move(axes), keepdims), dtype);
}

Tensor std(Tensor x, Axes axes, bool keepdims, double correction) {
  return sqrt(var(std::move(x), std::move(axes), keepdims, correction));
}

Tensor count_nonzero(Tensor x, Axes axes, bool keepdims) {
  return sum(std::move(x) != false, std::move(axes), keepdims);
}

Tensor diff(Tensor x, int64_t axis, int64_t n, std::optional<Tensor> prepend,
            std::optional<Tensor> append) {
  const int along = checkedAxis("diff", axis, x.rank());
  if (n < 0)
    throw Error("diff: n must not be negative, but is " + std::to_string(n));
  auto edge = [&](Tensor part) {
    if (part.rank() > 0)
      return part;
    Shape shape = x.shape();
    shape[along] = 1;
    return where(full(shape, true), std::move(part), full({}, false, x.dtype()));
  };
  if (n == 0)
    return positive(std::move(x));
  if (prepend)
    x = onBehalfOf("diff", [&] { return concat({edge(std::move(*prepend)), x}, along); });
  if (append)
    x = onBehalfOf("diff", [&] { return concat({x, edge(std::move(*append))}, along); });
  // Once the axis is empty, further differences change nothing.
  for (; n > 0 && (Access::symbolic(x.size(along)) || x.size(along) > 0); --n) {
    Tensor later = slice(x, along, 1), earlier = slice(x, along, 0, -1);
    x = x.dtype() == DType::boolean ? later != earlier : later - earlier;
  }
  return x;
}

Tensor isin(Tensor x, Tensor set, bool invert) {
  if (set.rank() == 0)
    return invert ? std::move(x) != std::move(set) : std::move(x) == std::move(set);
  return onBehalfOf("isin", [&] {
    const Tensor sorted = sort(flattened(std::move(set))), sought = std::move(x);
    // A search finds NaN, which equals nothing.
    Tensor isFound = searchsorted(sorted, sought, "left") < searchsorted(sorted, sought, "right") &&
                     !isnan(sought);
    return invert ? !std::move(isFound) : isFound;
  });
}

} // namespace solder
