// `tensor[...]`, as slices, flips, reshapes and a gather; and `tensor.at[...]`.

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

/// The items of an index, and how many axes they leave out.
std::pair<nb::tuple, int> itemsOf(const Tensor &x, nb::handle key) {
  nb::tuple items =
      nb::isinstance<nb::tuple>(key) ? nb::borrow<nb::tuple>(key) : nb::make_tuple(key);
  int skipped = x.rank(), ellipses = 0;
  for (nb::handle item : items) {
    ellipses += item.is(nb::ellipsis()) ? 1 : 0;
    skipped -= item.is_none() || item.is(nb::ellipsis()) ? 0 : 1;
  }
  if (skipped < 0 || ellipses > 1)
    throw nb::index_error(skipped < 0 ? "too many indices" : "an index has at most one '...'");
  return {items, skipped};
}

Tensor getItem(Tensor x, nb::handle key) {
  auto [items, skipped] = itemsOf(x, key);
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

/// What `tensor.at` gives.
struct Indexer {
  Tensor whole;
};

At elementsAt(const Indexer &indexer, nb::handle key) {
  auto [items, skipped] = itemsOf(indexer.whole, key);
  std::vector<Index> index;
  for (nb::handle item : items) {
    if (item.is(nb::ellipsis()))
      index.insert(index.end(), skipped, Slice{});
    else if (nb::isinstance<nb::slice>(item))
      index.emplace_back(Slice{boundOf(item.attr("start")), boundOf(item.attr("stop")),
                               boundOf(item.attr("step")).value_or(1)});
    else if (nb::hasattr(item, "__dlpack__"))
      index.emplace_back(Tensor(Operand{item}));
    else if (Length position; !nb::isinstance<nb::bool_>(item) && nb::try_cast(item, position))
      index.emplace_back(position.size);
    else
      throw nb::index_error("an index for `at` holds integers, slices, '...' and tensors");
  }
  return indexer.whole.at(std::move(index));
}

void bindAt(nb::class_<Tensor> &tensor) {
  nb::class_<At> at(tensor, "At", "Some elements of a tensor. Each method gives a new whole one.");
  using Row = std::pair<const char *, Tensor (At::*)(Tensor) const>;
  for (auto [name, method] :
       {Row{"set", &At::set}, Row{"add", &At::add}, Row{"multiply", &At::multiply},
        Row{"min", &At::min}, Row{"max", &At::max}})
    at.def(name,
           [method](const At &elements, Operand updates) { return (elements.*method)(updates); });
  nb::class_<Indexer>(tensor, "Indexer").def("__getitem__", elementsAt, nb::arg("key").none());
  tensor.def_prop_ro(
      "at", [](const Tensor &x) { return Indexer{x}; }, "For updates such as `x.at[i].add(v)`.");
}

int64_t lengthOf(const Tensor &x) {
  if (x.rank() == 0)
    throw nb::type_error("a tensor without axes has no length");
  return x.size(0);
}

} // namespace

void bindIndexing(nb::class_<Tensor> &tensor) {
  bindAt(tensor);
  tensor.def("__getitem__", getItem, nb::arg("key").none())
      .def("__len__", lengthOf)
      .def("__iter__", [](nb::handle_t<Tensor> self) {
        nb::module_ builtins = nb::module_::import_("builtins");
        return builtins.attr("map")(self.attr("__getitem__"),
                                    builtins.attr("range")(nb::len(self)));
      });
}

} // namespace solder::python
