// Functions whose result's shape depends on the elements. Each waits for one number, the length.

#include "compiler/api/Numbers.h"
#include "compiler/api/Tracing.h"
#include "compiler/api/standard/Common.h"

namespace solder {
namespace {

using namespace detail;

void refuseWhileTracing(std::string_view caller) {
  if (Tracing::current())
    throw Error(std::string(caller) +
                ": the result's shape depends on the elements, so a compiled function can't use "
                "it; do this outside the function, or keep the shape with `where`");
}

/// Each position i of the vector `counts`, as often as `counts[i]` says.
Tensor runsOf(Tensor counts) {
  if (counts.size() == 0)
    return arange(0, DType::i64, placeOf(counts));
  const Tensor ends = cumulative_sum(std::move(counts), 0, DType::i64);
  eval(ends);
  return searchsorted(ends, arange(ends.view(0, -1).item<int64_t>()), "right");
}

int64_t integerOf(const Scalar &number) {
  return std::visit([](auto value) { return int64_t(value); }, numberOf(number));
}

Tensor repeatEvenly(Tensor x, const Size &count, int axis) {
  Shape spread = x.shape(), merged = spread;
  spread.insert(spread.begin() + axis + 1, count);
  merged[axis] = merged[axis] * count;
  return reshape(broadcast_to(expand_dims(std::move(x), axis + 1), spread), merged);
}

UniqueAll uniqueOf(std::string_view caller, Tensor x) {
  refuseWhileTracing(caller);
  const Shape shape = x.shape();
  const Tensor flat = flattened(std::move(x));
  const int64_t count = flat.size();
  const Tensor places = arange(count, DType::i64, placeOf(flat));
  if (count == 0)
    return {flat, places, reshape(places, shape), positive(places)};
  const Tensor order = argsort(flat), sorted = take(flat, order);
  eval({order, sorted});
  const Tensor isFirst = pad(slice(sorted, 0, 1) != slice(sorted, 0, 0, -1), 0, 1, 0, true);
  const Tensor starts = runsOf(isFirst);
  eval(starts);
  const Tensor inverse = places.at({order}).set(cumulative_sum(isFirst) - 1);
  return {take(sorted, starts), take(order, starts), reshape(inverse, shape),
          diff(starts, 0, 1, std::nullopt, count)};
}

} // namespace

std::vector<Tensor> detail::positionsOf(std::string_view caller, Tensor x) {
  refuseWhileTracing(caller);
  const Shape shape = x.shape();
  if (shape.empty())
    throw Error(std::string(caller) + ": needs at least one axis");
  Tensor rest = runsOf(flattened(std::move(x)) != false);
  eval(rest);
  std::vector<Tensor> positions(shape.size());
  for (size_t axis = shape.size() - 1; axis > 0; --axis) {
    positions[axis] = rest % shape[axis];
    rest = floor_divide(rest, shape[axis]);
  }
  positions[0] = rest;
  return positions;
}

std::vector<Tensor> nonzero(Tensor x) { return positionsOf("nonzero", std::move(x)); }

Tensor repeat(Tensor x, Tensor repeats, std::optional<int64_t> axis) {
  if (!axis)
    x = flattened(std::move(x));
  const int along = checkedAxis("repeat", axis.value_or(0), x.rank());
  if (!isInteger(repeats.dtype()))
    throw Error("repeat: the counts must be integers, not " + std::string(nameOf(repeats.dtype())));
  auto checked = [](int64_t count) {
    if (count < 0)
      throw Error("repeat: cannot repeat " + std::to_string(count) + " times");
    return count;
  };
  if (const std::optional<Scalar> &number = Access::scalar(repeats))
    return repeatEvenly(std::move(x), checked(integerOf(*number)), along);

  refuseWhileTracing("repeat with a tensor of counts");
  const Tensor counts = onBehalfOf("repeat", [&] {
    return broadcast_to(asarray(std::move(repeats), DType::i64, x.device()), {x.size(along)});
  });
  if (counts.size() > 0) {
    // A sum of integers could wrap.
    const Tensor least = min(counts), total = sum(counts, 0, DType::f64);
    eval({least, total});
    checked(least.item<int64_t>());
    if (total.item<double>() > 0x1p48)
      throw Error("repeat: the counts add up to more than the limit of 2^48 elements");
  }
  return take(std::move(x), runsOf(counts), along);
}

UniqueAll unique_all(Tensor x) { return uniqueOf("unique_all", std::move(x)); }

UniqueCounts unique_counts(Tensor x) {
  const UniqueAll all = uniqueOf("unique_counts", std::move(x));
  return {all.values, all.counts};
}

UniqueInverse unique_inverse(Tensor x) {
  const UniqueAll all = uniqueOf("unique_inverse", std::move(x));
  return {all.values, all.inverse_indices};
}

Tensor unique_values(Tensor x) { return uniqueOf("unique_values", std::move(x)).values; }

} // namespace solder
