// Adding, dropping, moving and joining axes.

#include "compiler/api/standard/Common.h"

#include <algorithm>

namespace solder {
namespace {

using namespace detail;

std::vector<int64_t> listOf(std::string_view caller, Axes axes) {
  std::optional<std::vector<int64_t>> list = Access::list(std::move(axes));
  if (!list)
    throw Error(std::string(caller) + ": needs an axis, or a list of them");
  return *list;
}

std::vector<int> distinctAxes(std::string_view caller, const std::vector<int64_t> &list, int rank) {
  std::vector<int> axes;
  for (int64_t given : list) {
    const int axis = checkedAxis(caller, given, rank);
    if (std::ranges::count(axes, axis) != 0)
      throw Error(std::string(caller) + ": axis " + std::to_string(axis) + " is named twice");
    axes.push_back(axis);
  }
  return axes;
}

} // namespace

Shape broadcast_shapes(const std::vector<Shape> &shapes) {
  // The ops know how sizes that vary broadcast.
  return onBehalfOf("broadcast_shapes", [&] {
    Tensor common = false;
    for (const Shape &shape : shapes)
      common = common || full(shape, false);
    return common.shape();
  });
}

std::vector<Tensor> broadcast_arrays(std::vector<Tensor> tensors) {
  std::vector<Shape> shapes(tensors.size());
  std::ranges::transform(tensors, shapes.begin(), &Tensor::shape);
  const Shape common = broadcast_shapes(shapes);
  for (Tensor &tensor : tensors)
    tensor = broadcast_to(std::move(tensor), common);
  return tensors;
}

Tensor expand_dims(Tensor x, Axes axes) {
  const std::vector<int64_t> given = listOf("expand_dims", std::move(axes));
  std::vector<int> added = distinctAxes("expand_dims", given, x.rank() + int(given.size()));
  std::ranges::sort(added);
  Shape shape = x.shape();
  for (int axis : added)
    shape.insert(shape.begin() + axis, 1);
  return reshape(std::move(x), shape);
}

Tensor squeeze(Tensor x, Axes axes) {
  const std::optional<std::vector<int64_t>> given = Access::list(std::move(axes));
  const std::vector<int> named =
      given ? distinctAxes("squeeze", *given, x.rank()) : std::vector<int>();
  Shape kept;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Size size = x.size(axis);
    if (given ? std::ranges::count(named, axis) == 0 : size != 1)
      kept.push_back(size);
    else if (size != 1)
      throw Error("squeeze: axis " + std::to_string(axis) + " has size " + std::to_string(size) +
                  ", not 1");
  }
  return reshape(std::move(x), kept);
}

Tensor moveaxis(Tensor x, Axes source, Axes destination) {
  const auto from = distinctAxes("moveaxis", listOf("moveaxis", std::move(source)), x.rank());
  const auto to = distinctAxes("moveaxis", listOf("moveaxis", std::move(destination)), x.rank());
  if (from.size() != to.size())
    throw Error("moveaxis: " + std::to_string(from.size()) + " axes need as many places, not " +
                std::to_string(to.size()));
  std::vector<int> order(x.rank(), -1);
  for (size_t i = 0; i < from.size(); ++i)
    order[to[i]] = from[i];
  for (int axis = 0; axis < x.rank(); ++axis)
    if (std::ranges::count(from, axis) == 0)
      *std::ranges::find(order, -1) = axis;
  return permute_dims(std::move(x), order);
}

Tensor stack(std::vector<Tensor> parts, int64_t axis) {
  // With an axis, a number would no longer be weak.
  if (std::ranges::any_of(parts, &Tensor::is_weak)) {
    const DType dtype = result_type({parts.begin(), parts.end()});
    for (Tensor &part : parts)
      part = asarray(std::move(part), dtype);
  }
  for (Tensor &part : parts) {
    const int place = checkedAxis("stack", axis, part.rank() + 1);
    part = expand_dims(std::move(part), place);
  }
  return onBehalfOf("stack", [&] { return concat(std::move(parts), axis); });
}

std::vector<Tensor> unstack(Tensor x, int64_t axis) {
  const int along = checkedAxis("unstack", axis, x.rank());
  const Tensor whole = std::move(x);
  std::vector<Tensor> parts;
  for (int64_t i = 0, count = whole.size(along); i < count; ++i)
    parts.push_back(squeeze(slice(whole, along, i, i + 1), along));
  return parts;
}

Tensor concat(std::vector<Tensor> parts, std::nullopt_t /*axis*/) {
  for (Tensor &part : parts)
    part = flattened(std::move(part));
  return concat(std::move(parts), 0);
}

Tensor take(Tensor x, Tensor indices, std::nullopt_t /*axis*/) {
  return take(flattened(std::move(x)), std::move(indices), 0);
}

} // namespace solder
