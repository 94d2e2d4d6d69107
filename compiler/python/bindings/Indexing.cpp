// `tensor[...]`, as slices, flips, reshapes and a gather.

#include "compiler/python/bindings/Casters.h"

namespace solder::python {
namespace {

std::optional<Size> boundOf(nb::handle bound) {
  if (bound.is_none())
    return std::nullopt;
  if (Length length; nb::try_cast(bound, length))
    return length.size;
  throw nb::type_error("the bounds of a slice must be integers");
}

Tensor sliceAxis(const Tensor &x, int axis, nb::handle range) {
  std::optional<Size> start = boundOf(range.attr("start")), stop = boundOf(range.attr("stop"));
  int64_t step = boundOf(range.attr("step")).value_or(1);
  if (step >= 0)
    return slice(x, axis, start, stop, step);
  // Position i of the axis is position -1 - i of the flipped one.
  auto mirrored = [](const std::optional<Size> &i) { return i ? std::optional(-1 - *i) : i; };
  return slice(flip(x, axis), axis, mirrored(start), mirrored(stop), -step);
}

Tensor selectOne(const Tensor &x, int axis, int64_t index) {
  Shape shape = x.shape();
  // While tracing, asking for the size would fix it; the reshape checks the index instead.
  if (int64_t size = isTracing() ? 0 : int64_t(shape[axis]);
      !isTracing() && (index < -size || index >= size))
    throw nb::index_error(
        nb::str("index {} is out of range for size {}").format(index, size).c_str());
  shape.erase(shape.begin() + axis);
  return reshape(slice(x, axis, index, index == -1 ? std::nullopt : std::optional<Size>(index + 1)),
                 shape);
}

Tensor insertAxis(const Tensor &x, int axis) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + axis, 1);
  return reshape(x, shape);
}

Tensor getItem(Tensor x, nb::handle key) {
  nb::tuple items =
      nb::isinstance<nb::tuple>(key) ? nb::borrow<nb::tuple>(key) : nb::make_tuple(key);
  int skipped = x.rank(), ellipses = 0;
  for (nb::handle item : items) {
    ellipses += item.is(nb::ellipsis()) ? 1 : 0;
    skipped -= item.is_none() || item.is(nb::ellipsis()) ? 0 : 1;
  }
  if (skipped < 0 || ellipses > 1)
    throw nb::index_error(skipped < 0 ? "too many indices" : "an index has at most one '...'");

  int axis = 0, gathers = 0;
  for (nb::handle item : items) {
    if (item.is(nb::ellipsis())) {
      axis += skipped;
    } else if (item.is_none()) {
      x = insertAxis(x, axis++);
    } else if (nb::isinstance<nb::slice>(item)) {
      x = sliceAxis(x, axis++, item);
    } else if (nb::hasattr(item, "__dlpack__") && ++gathers == 1) {
      Tensor indices = Operand{item};
      x = take(x, indices, axis);
      axis += indices.rank();
    } else if (Length index; !nb::isinstance<nb::bool_>(item) && nb::try_cast(item, index)) {
      x = selectOne(x, axis, index.size);
    } else {
      throw nb::index_error("an index holds integers, slices, None, '...' and at most one tensor");
    }
  }
  return x;
}

int64_t lengthOf(const Tensor &x) {
  if (x.rank() == 0)
    throw nb::type_error("a tensor without axes has no length");
  return x.size(0);
}

} // namespace

void bindIndexing(nb::class_<Tensor> &tensor) {
  tensor.def("__getitem__", getItem, nb::arg("key").none())
      .def("__len__", lengthOf)
      .def("__iter__", [](nb::handle_t<Tensor> self) {
        nb::module_ builtins = nb::module_::import_("builtins");
        return builtins.attr("map")(self.attr("__getitem__"),
                                    builtins.attr("range")(nb::len(self)));
      });
}

} // namespace solder::python
