// The array API standard's functions that are no rows of the tables, and its signatures for those
// that are. Such a signature becomes a further overload.

#include "compiler/python/bindings/Define.h"
#include "compiler/python/bindings/Sources.h"

namespace solder::python {
namespace {

using namespace nb::literals;
using AnyDType = std::optional<DType>;
using AnyDevice = std::optional<Device>;
using AnyAxis = std::optional<int64_t>;
using AnyTensor = std::optional<Tensor>;

/// Binds a function whose last two parameters are the keywords `dtype` and `device`.
template <typename Function, typename... Annotations>
void defineSource(nb::module_ &ops, const char *name, Function *function,
                  const Annotations &...annotations) {
  define(ops, name, function, annotations..., nb::kw_only(), "dtype"_a = nb::none(),
         "device"_a = nb::none());
}

Tensor integerRange(const Size &start, const std::optional<Size> &stop, const Size &step,
                    AnyDType dtype, AnyDevice device) {
  return arange(stop ? start : Size(0), stop.value_or(start), step, dtype, device);
}

double boundOf(Operand number) {
  if (nb::isinstance<Tensor>(number.object) && isTracing())
    throw nb::type_error("arange: inside a jit function, a tensor can't be a bound or a step");
  const nb::float_ real(number.object);
  if (nb::isinstance<nb::int_>(number.object) && !real.equal(number.object))
    throw Error("arange: an integer bound or step must fit int64, or else a float exactly");
  return double(real);
}

Tensor floatRange(Operand start, std::optional<Operand> stop, Operand step, AnyDType dtype,
                  AnyDevice device) {
  return arange(stop ? boundOf(start) : 0, boundOf(stop.value_or(start)), boundOf(step), dtype,
                device);
}

void bindCreation(nb::module_ &ops) {
  defineSource(ops, "arange", integerRange, "start"_a, "stop"_a = nb::none(), "step"_a = 1);
  defineSource(ops, "arange", floatRange, "start"_a, "stop"_a = nb::none(), "step"_a = 1.0);
  defineSource(ops, "full", full, "shape"_a, "fill_value"_a);
  defineSource(ops, "zeros", zeros, "shape"_a);
  defineSource(ops, "ones", ones, "shape"_a);
  defineSource(ops, "empty", empty, "shape"_a);
  defineSource(ops, "full_like", full_like, "x"_a, "fill_value"_a);
  defineSource(ops, "zeros_like", zeros_like, "x"_a);
  defineSource(ops, "ones_like", ones_like, "x"_a);
  defineSource(ops, "empty_like", empty_like, "x"_a);
  define(ops, "eye", eye, "n_rows"_a, "n_cols"_a = nb::none(), nb::kw_only(), "k"_a = 0,
         "dtype"_a = nb::none(), "device"_a = nb::none());
  define(ops, "linspace", linspace, "start"_a, "stop"_a, "num"_a, nb::kw_only(),
         "dtype"_a = nb::none(), "device"_a = nb::none(), "endpoint"_a = true);
  define(ops, "tril", tril, "x"_a, "k"_a = 0);
  define(ops, "triu", triu, "x"_a, "k"_a = 0);
  ops.def(
      "meshgrid",
      [](const nb::args &vectors, const std::string &indexing) {
        return toResult(meshgrid(toTensors(vectors), indexing));
      },
      "arrays"_a, "indexing"_a = "xy", docstringOf("meshgrid"));
}

Tensor clipEither(Tensor x, AnyTensor low, AnyTensor high) {
  if (low)
    return high ? clip(std::move(x), *low, *high) : clip(std::move(x), *low);
  return high ? clip(std::move(x), std::nullopt, *high) : x;
}

Tensor convertOnto(Tensor x, DType dtype, bool copy, AnyDevice device) {
  if (!copy && !device && x.dtype() == dtype)
    return x;
  RecordingWithoutGil released;
  return asarray(astype(std::move(x), dtype), dtype, device);
}

void bindElementwise(nb::module_ &ops) {
  define(ops, "positive", positive);
  define(ops, "real", real);
  define(ops, "conj", conj);
  define(ops, "imag", imag);
  define(ops, "signbit", solder::signbit);
  define(ops, "hypot", solder::hypot);
  define(ops, "logaddexp", logaddexp);
  define(ops, "nextafter", solder::nextafter);
  define(ops, "clip", clipEither, "x"_a, "min"_a = nb::none(), "max"_a = nb::none());
  define(ops, "astype", convertOnto, "x"_a, "dtype"_a, nb::kw_only(), "copy"_a = true,
         "device"_a = nb::none());
}

TupleOf<int> commonShapeOf(const nb::args &given) {
  std::vector<Shape> shapes;
  for (nb::handle shape : given) {
    Given<Shape>::Type lengths;
    if (!nb::try_cast(shape, lengths))
      throw nb::type_error("broadcast_shapes: a shape is a tuple of integers");
    shapes.push_back(Given<Shape>::convert(lengths));
  }
  nb::list sizes;
  for (const Size &size : broadcast_shapes(shapes))
    sizes.append(fromSize(size));
  return nb::tuple(sizes);
}

// Tensors are never written to, so nothing can tell a copy from a view.
Tensor reshapeOrCopy(Tensor x, const Shape &shape, std::optional<bool> /*copy*/) {
  return reshape(std::move(x), shape);
}

Tensor concatAlong(std::vector<Tensor> parts, AnyAxis axis) {
  return axis ? concat(std::move(parts), *axis) : concat(std::move(parts), std::nullopt);
}

Tensor takeAlong(Tensor x, Tensor indices, AnyAxis axis) {
  return axis ? take(std::move(x), std::move(indices), *axis)
              : take(std::move(x), std::move(indices), std::nullopt);
}

void bindAxes(nb::module_ &ops) {
  ops.def("broadcast_shapes", commonShapeOf, docstringOf("broadcast_shapes"));
  ops.def(
      "broadcast_arrays",
      [](const nb::args &tensors) { return toResult(broadcast_arrays(toTensors(tensors))); },
      docstringOf("broadcast_arrays"));
  define(ops, "expand_dims", expand_dims, "x"_a, "axis"_a = 0);
  define(ops, "squeeze", squeeze, "x"_a, "axis"_a = nb::none());
  define(ops, "moveaxis", moveaxis, "x"_a, "source"_a, "destination"_a);
  define(ops, "stack", stack, "arrays"_a, "axis"_a = 0);
  define(ops, "unstack", unstack, "x"_a, "axis"_a = 0);
  define(ops, "reshape", reshapeOrCopy, "x"_a, "shape"_a, nb::kw_only(), "copy"_a.none());
  define(ops, "concat", concatAlong, "arrays"_a, "axis"_a.none());
  define(ops, "take", takeAlong, "x"_a, "indices"_a, "axis"_a.none());
}

Tensor sumAs(Tensor x, Axes axes, AnyDType dtype, bool keepdims) {
  return dtype ? sum(std::move(x), std::move(axes), *dtype, keepdims)
               : sum(std::move(x), std::move(axes), keepdims);
}

Tensor prodAs(Tensor x, Axes axes, AnyDType dtype, bool keepdims) {
  return dtype ? prod(std::move(x), std::move(axes), *dtype, keepdims)
               : prod(std::move(x), std::move(axes), keepdims);
}

void bindStatistics(nb::module_ &ops) {
  for (auto [name, total] : {std::pair{"sum", &sumAs}, {"prod", &prodAs}})
    define(ops, name, total, "x"_a, "axis"_a = nb::none(), nb::kw_only(), "dtype"_a.none(),
           "keepdims"_a = false);
  define(ops, "std", solder::std, "x"_a, "axis"_a = nb::none(), nb::kw_only(), "keepdims"_a = false,
         "correction"_a = 0.0);
  define(ops, "count_nonzero", count_nonzero, "x"_a, "axis"_a = nb::none(), nb::kw_only(),
         "keepdims"_a = false);
  define(ops, "diff", diff, "x"_a, nb::kw_only(), "axis"_a = -1, "n"_a = 1,
         "prepend"_a = nb::none(), "append"_a = nb::none());
  define(ops, "isin", isin, "x1"_a, "x2"_a, nb::kw_only(), "invert"_a = false);
}

/// `Function`, which evaluates, while other Python threads run.
template <auto Function, typename... Parameters> auto waiting(Parameters... parameters) {
  RecordingWithoutGil released;
  return Function(std::move(parameters)...);
}

std::vector<Tensor> uniqueParts(Tensor x) {
  const UniqueAll all = unique_all(std::move(x));
  return {all.values, all.indices, all.inverse_indices, all.counts};
}

} // namespace

void bindArrayApi(nb::module_ &module, nb::module_ &ops) {
  bindCreation(ops);
  bindElementwise(ops);
  bindAxes(ops);
  bindStatistics(ops);
  define(ops, "nonzero", &waiting<nonzero, Tensor>);
  define(ops, "repeat", &waiting<repeat, Tensor, Tensor, AnyAxis>, "x"_a, "repeats"_a,
         "axis"_a = nb::none());
  define(ops, "unique_values", &waiting<unique_values, Tensor>);
  define(module, "_unique_all", &waiting<uniqueParts, Tensor>);
}

} // namespace solder::python
