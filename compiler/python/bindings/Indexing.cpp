// `tensor[...]` and `tensor.at[...]`: from Python's keys to the C++ API's indices.

#include "compiler/python/bindings/Casters.h"
#include "compiler/python/bindings/Sources.h"

#include <algorithm>

namespace solder::python {
namespace {

std::optional<Size> boundOf(nb::handle bound) {
  if (bound.is_none())
    return std::nullopt;
  if (Length length; nb::try_cast(bound, length))
    return length.size;
  throw nb::type_error("the bounds of a slice must be integers");
}

bool isSlice(const Index &item) { return std::holds_alternative<Slice>(item.which); }
bool isTensor(const Index &item) { return std::holds_alternative<Tensor>(item.which); }
bool isMask(const Index &item) {
  return isTensor(item) && std::get<Tensor>(item.which).dtype() == DType::boolean;
}
int axesTakenBy(const Index &item) {
  return isMask(item) ? std::get<Tensor>(item.which).rank() : 1;
}

bool isList(nb::handle item) {
  return nb::isinstance<nb::list>(item) || nb::isinstance<nb::tuple>(item) ||
         PyRange_Check(item.ptr());
}

Index indexOf(const Tensor &x, nb::handle item) {
  if (nb::isinstance<nb::slice>(item))
    return Slice{boundOf(item.attr("start")), boundOf(item.attr("stop")),
                 boundOf(item.attr("step")).value_or(1)};
  if (nb::isinstance<Tensor>(item) || Operand{item}.isArray())
    return Tensor(Operand{item});
  if (isList(item)) {
    nb::object array = nb::module_::import_("numpy").attr("asarray")(item);
    const bool isEmpty = nb::cast<size_t>(array.attr("size")) == 0;
    return copyOf(isEmpty ? array.attr("astype")("int64") : array, x.device());
  }
  if (Length position; !nb::isinstance<nb::bool_>(item) && nb::try_cast(item, position))
    return position.size;
  throw nb::index_error("an index holds integers, slices, None, '...', lists and tensors");
}

struct Key {
  /// The tensor, with a new axis for each `None`, which `index` takes whole.
  Tensor x;
  std::vector<Index> index;
  bool hasList = false;
  /// The place in `index` of a '...' that stands for no axis.
  std::optional<size_t> emptyEllipsis;
};

void checkPosition(const Tensor &x, int axis, const Index &item) {
  // While tracing, asking for the size would fix it; the ops check the position instead.
  const auto *given = std::get_if<Size>(&item.which);
  if (!given || isTracing())
    return;
  if (const int64_t position = *given, size = x.size(axis); position < -size || position >= size)
    throw nb::index_error(
        nb::str("index {} is out of range for size {}").format(position, size).c_str());
}

Key parse(const Tensor &x, nb::handle given) {
  const nb::tuple items =
      nb::isinstance<nb::tuple>(given) ? nb::borrow<nb::tuple>(given) : nb::make_tuple(given);
  Key key{x};
  std::vector<Index> named;
  int skipped = x.rank(), ellipses = 0;
  for (nb::handle item : items) {
    key.hasList |= isList(item);
    if (item.is(nb::ellipsis()))
      ++ellipses;
    else if (!item.is_none())
      skipped -= axesTakenBy(named.emplace_back(indexOf(x, item)));
  }
  if (skipped < 0 || ellipses > 1)
    throw nb::index_error(skipped < 0 ? "too many indices" : "an index has at most one '...'");

  int axis = 0;
  auto next = named.begin();
  for (nb::handle item : items) {
    if (item.is(nb::ellipsis())) {
      key.emptyEllipsis = skipped == 0 ? std::optional(key.index.size()) : std::nullopt;
      key.index.insert(key.index.end(), skipped, Slice{});
      axis += skipped;
    } else if (item.is_none()) {
      key.x = expand_dims(key.x, axis++);
      key.index.emplace_back(Slice{});
    } else {
      checkPosition(key.x, axis, *next);
      axis += axesTakenBy(*next);
      key.index.push_back(*next++);
    }
  }
  return key;
}

/// Whether a slice, or a '...' for no axis, stands between two tensors or integers.
bool areApart(const Key &key) {
  const auto first = std::ranges::find_if_not(key.index, isSlice);
  const auto gap = std::find_if(first, key.index.end(), isSlice);
  if (!std::all_of(gap, key.index.end(), isSlice))
    return true;
  const auto ellipsis = key.index.begin() + ptrdiff_t(key.emptyEllipsis.value_or(0));
  return first < ellipsis && ellipsis < gap;
}

/// NumPy puts the tensors' axes first if they stand apart, which C++ can't see of a '...'.
void checkEllipsis(const Key &key) {
  if (key.emptyEllipsis && std::ranges::any_of(key.index, isTensor) && isSlice(key.index[0]) &&
      areApart(key) && !areApart({.index = key.index}))
    throw nb::index_error("this '...' stands for no axis, yet NumPy would reorder the result for "
                          "it; leave it out");
}

/// Python never writes to a tensor, so all of one needs no new value.
Tensor pick(const Tensor &x, const std::vector<Index> &index) {
  auto isWhole = [](const Index &item) {
    const auto *range = std::get_if<Slice>(&item.which);
    return range && !range->start && !range->stop && range->step == 1;
  };
  return std::ranges::all_of(index, isWhole) ? x : x[index];
}

/// One tensor of integers always replaces its axis, whatever integers stand apart from it. They are
/// applied first, with a warning where NumPy's order of axes is another.
Tensor withOneTensor(const Key &key) {
  std::vector<Index> first = key.index;
  const auto tensor = std::ranges::find_if(first, isTensor);
  const Tensor positions = std::get<Tensor>(std::exchange(*tensor, Slice{}).which);
  const int64_t axis = std::count_if(first.begin(), tensor, isSlice);
  if (axis > 0 && positions.rank() > 0 && areApart(key) &&
      PyErr_WarnEx(
          PyExc_UserWarning,
          "in an index such as x[0, :, i], Solder keeps the axes of i in place, as PyTorch "
          "does, while NumPy puts them first; write x[0][:, i], or x[[0], :, i] for "
          "NumPy's order",
          1) != 0)
    throw nb::python_error();
  return take(pick(key.x, first), positions, axis);
}

Tensor getItem(const Tensor &x, nb::handle given) {
  const Key key = parse(x, given);
  const bool hasMask = std::ranges::any_of(key.index, isMask);
  if (!hasMask && !key.hasList && std::ranges::count_if(key.index, isTensor) == 1)
    return withOneTensor(key);
  checkEllipsis(key);
  if (!hasMask)
    return pick(key.x, key.index);
  RecordingWithoutGil released;
  return key.x[key.index];
}

/// What `tensor.at` gives.
struct Indexer {
  Tensor whole;
};

At elementsAt(const Indexer &indexer, nb::handle given) {
  Key key = parse(indexer.whole, given);
  if (key.x.rank() != indexer.whole.rank())
    throw nb::index_error("an index for `at` can't hold None");
  checkEllipsis(key);
  return key.x.at(std::move(key.index));
}

void bindAt(nb::class_<Tensor> &tensor) {
  nb::class_<At> at(tensor, "At", "Some elements of a tensor. Each method gives a new whole one.");
  using Row = std::pair<const char *, Tensor (At::*)(Tensor) const>;
  for (auto [name, method] :
       {Row{"set", &At::set}, Row{"add", &At::add}, Row{"multiply", &At::multiply},
        Row{"min", &At::min}, Row{"max", &At::max}})
    at.def(
        name,
        [method](const At &elements, Operand given) {
          Tensor updates = given;
          RecordingWithoutGil released; // A mask may have to be evaluated.
          return (elements.*method)(std::move(updates));
        },
        "A new tensor, in which these elements are combined with the updates.");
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
