#include "compiler/python/bindings/Casters.h"

namespace solder::python {
namespace {

using namespace nb::literals;
using OptionalAxes = std::optional<AxisList>;
using OptionalName = std::optional<std::string>;

template <int Arity> struct Elementwise;
template <> struct Elementwise<1> {
  static void define(nb::module_ &module, const char *name, Tensor (*op)(Tensor)) {
    module.def(name, [op](Operand x) { return op(x); });
  }
};
template <> struct Elementwise<2> {
  static void define(nb::module_ &module, const char *name, Tensor (*op)(Tensor, Tensor)) {
    module.def(name, [op](Operand x, Operand y) { return op(x, y); });
  }
};
template <> struct Elementwise<3> {
  static void define(nb::module_ &module, const char *name, Tensor (*op)(Tensor, Tensor, Tensor)) {
    module.def(name, [op](Operand x, Operand y, Operand z) { return op(x, y, z); });
  }
};

void bindElementwise(nb::module_ &module) {
#define SOLDER_ELEMENTWISE(name, arity, rule, body)                                                \
  Elementwise<arity>::define(module, #name, solder::name);
#include "compiler/trace/Elementwise.def"
  module.def("astype", [](Operand x, DType dtype) { return astype(x, dtype); }, "x"_a, "dtype"_a);
}

void bindSources(nb::module_ &module) {
  module.def(
      "full",
      [](const std::vector<Length> &shape, nb::handle value, std::optional<DType> dtype,
         const OptionalName &device) {
        return full(toShape(shape), toScalar(value), dtype, toDevice(device));
      },
      "shape"_a, "value"_a, nb::kw_only(), "dtype"_a = nb::none(), "device"_a = nb::none());
  module.def(
      "arange",
      [](const Length &stop, DType dtype, const OptionalName &device) {
        return arange(stop.size, dtype, toDevice(device));
      },
      "stop"_a, nb::kw_only(), "dtype"_a = DType::i64, "device"_a = nb::none());
}

Axes axesOf(const OptionalAxes &axes) { return axes ? axes->axes : Axes(); }

void bindViews(nb::module_ &module) {
  using Sizes = const std::vector<Length> &;
  using Bound = const std::optional<Length> &;
  module.def(
      "reshape", [](Operand x, Sizes shape) { return reshape(x, toShape(shape)); }, "x"_a,
      "shape"_a);
  module.def(
      "broadcast_to", [](Operand x, Sizes shape) { return broadcast_to(x, toShape(shape)); }, "x"_a,
      "shape"_a);
  module.def(
      "permute_dims", [](Operand x, const AxisList &order) { return permute_dims(x, order.axes); },
      "x"_a, "axes"_a);
  module.def(
      "flip", [](Operand x, const OptionalAxes &axis) { return flip(x, axesOf(axis)); }, "x"_a,
      "axis"_a = nb::none());
  module.def(
      "slice",
      [](Operand x, int64_t axis, Bound start, Bound stop, int64_t step) {
        auto sizeOf = [](Bound bound) { return bound ? std::optional(bound->size) : std::nullopt; };
        return slice(x, axis, sizeOf(start), sizeOf(stop), step);
      },
      "x"_a, "axis"_a, "start"_a = nb::none(), "stop"_a = nb::none(), "step"_a = 1);
  module.def(
      "pad",
      [](Operand x, int64_t axis, const Length &before, const Length &after, nb::handle value) {
        return pad(x, axis, before.size, after.size, toScalar(value));
      },
      "x"_a, "axis"_a, "before"_a, "after"_a, "value"_a = 0);
  module.def(
      "concat",
      [](const nb::sequence &parts, int64_t axis) { return concat(toTensors(parts), axis); },
      "parts"_a, "axis"_a = 0);
  module.def(
      "take", [](Operand x, Operand indices, int64_t axis) { return take(x, indices, axis); },
      "x"_a, "indices"_a, "axis"_a = 0);
  module.def(
      "take_along_axis",
      [](Operand x, Operand indices, int64_t axis) { return take_along_axis(x, indices, axis); },
      "x"_a, "indices"_a, "axis"_a = -1);
}

void bindReductions(nb::module_ &module) {
  using Reduction = std::pair<const char *, Tensor (*)(Tensor, Axes, bool)>;
  for (const Reduction &row : std::initializer_list<Reduction>{{"sum", sum},
                                                               {"mean", mean},
                                                               {"prod", prod},
                                                               {"max", max},
                                                               {"min", min},
                                                               {"max_abs", max_abs},
                                                               {"any", any},
                                                               {"all", all},
                                                               {"logsumexp", logsumexp}})
    module.def(
        row.first,
        [op = row.second](Operand x, const OptionalAxes &axis, bool keepdims) {
          return op(x, axesOf(axis), keepdims);
        },
        "x"_a, "axis"_a = nb::none(), nb::kw_only(), "keepdims"_a = false);
  module.def(
      "var",
      [](Operand x, const OptionalAxes &axis, bool keepdims, double correction) {
        return var(x, axesOf(axis), keepdims, correction);
      },
      "x"_a, "axis"_a = nb::none(), nb::kw_only(), "keepdims"_a = false, "correction"_a = 0.0);
  for (const auto &row : {std::pair("argmax", &argmax), std::pair("argmin", &argmin)})
    module.def(
        row.first,
        [op = row.second](Operand x, int64_t axis, bool keepdims) { return op(x, axis, keepdims); },
        "x"_a, "axis"_a, nb::kw_only(), "keepdims"_a = false);
}

void bindComposites(nb::module_ &module) {
  Elementwise<1>::define(module, "relu", nn::relu);
  Elementwise<1>::define(module, "silu", nn::silu);
  Elementwise<1>::define(module, "gelu", nn::gelu);
  for (const auto &row :
       {std::pair("softmax", &nn::softmax), std::pair("log_softmax", &nn::log_softmax)})
    module.def(
        row.first, [op = row.second](Operand x, int64_t axis) { return op(x, axis); }, "x"_a,
        "axis"_a = -1);
  module.def(
      "layer_norm",
      [](Operand x, Operand weight, Operand bias, double epsilon) {
        return nn::layer_norm(x, weight, bias, epsilon);
      },
      "x"_a, "weight"_a, "bias"_a, "epsilon"_a = 1e-5);
  module.def(
      "rms_norm",
      [](Operand x, Operand weight, double epsilon) { return nn::rms_norm(x, weight, epsilon); },
      "x"_a, "weight"_a, "epsilon"_a = 1e-6);
}

} // namespace

void bindOps(nb::module_ &module) {
  bindElementwise(module);
  bindSources(module);
  bindViews(module);
  bindReductions(module);
  bindComposites(module);
}

} // namespace solder::python
