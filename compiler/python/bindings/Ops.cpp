#include "compiler/python/bindings/Define.h"

namespace solder::python {
namespace {

using namespace nb::literals;

/// How Python spells one kind of parameter.
struct Spelling {
  const char *name;
  bool startsKeywords;
};

namespace spellings {
#define SOLDER_PARAMETER(kind, type, name, startsKeywords, ...)                                    \
  constexpr Spelling kind{name, startsKeywords}; // NOLINT(readability-identifier-naming)
#include <solder/parameters.def>
} // namespace spellings

template <bool StartsKeywords, typename Argument> auto annotationsFor(Argument argument) {
  if constexpr (StartsKeywords)
    return std::tuple(nb::kw_only(), std::move(argument));
  else
    return std::tuple(std::move(argument));
}

void bindTables(nb::module_ &module) {
  using Arity1 = Tensor (*)(Tensor);
  using Arity2 = Tensor (*)(Tensor, Tensor);
  using Arity3 = Tensor (*)(Tensor, Tensor, Tensor);
#define SOLDER_ELEMENTWISE(name, summary, arity, ...)                                              \
  define(module, #name, static_cast<Arity##arity>(solder::name));
#include <solder/elementwise.def>

#define SOLDER_ANNOTATE(kind, preset)                                                              \
  annotationsFor<spellings::kind.startsKeywords>(nb::arg(spellings::kind.name) preset)
#define SOLDER_TYPE(kind, preset) detail::Parameters::kind
#define SOLDER_OP(name, summary, family, rule, role, reach, results, ...)                          \
  {                                                                                                \
    detail::Results<results> (*op)(SOLDER_EACH(SOLDER_TYPE, __VA_ARGS__)) = solder::name;          \
    std::apply([&](const auto &...each) { define(module, #name, op, each...); },                   \
               std::tuple_cat(SOLDER_EACH(SOLDER_ANNOTATE, __VA_ARGS__)));                         \
  }
#define SOLDER_TRACE_OP(...)
#include <solder/ops.def>
}

/// The combiner gets, and the caller gets back, a lone tensor for a lone tensor.
nb::object scanWith(const nb::callable &combine, nb::handle given, int64_t axis, bool reverse) {
  const bool isTuple = nb::isinstance<nb::tuple>(given) || nb::isinstance<nb::list>(given);
  auto pack = [&](const std::vector<Tensor> &tensors) -> nb::object {
    return isTuple ? nb::tuple(nb::cast(tensors)) : nb::cast(tensors.front());
  };
  auto unpack = [&](nb::handle packed) {
    if (isTuple && !nb::isinstance<nb::tuple>(packed) && !nb::isinstance<nb::list>(packed))
      throw nb::type_error("a combiner of tuples must return a tuple");
    return isTuple ? toTensors(packed) : std::vector<Tensor>{Operand{packed}};
  };
  auto combiner = [&](const std::vector<Tensor> &earlier, const std::vector<Tensor> &later) {
    return unpack(combine(pack(earlier), pack(later)));
  };
  return pack(associative_scan(combiner, unpack(given), axis, reverse));
}

void bindComposites(nb::module_ &module) {
  module.def("associative_scan", scanWith, "combine"_a, "tensors"_a, "axis"_a = 0,
             "reverse"_a = false,
             "The running combination along an axis, by an associative `combine(earlier, later)`.");
  define(module, "relu", nn::relu);
  define(module, "silu", nn::silu);
  define(module, "gelu", nn::gelu);
  define(module, "softmax", nn::softmax, "x"_a, "axis"_a = -1);
  define(module, "log_softmax", nn::log_softmax, "x"_a, "axis"_a = -1);
  define(module, "layer_norm", nn::layer_norm, "x"_a, "weight"_a, "bias"_a, "epsilon"_a = 1e-5);
  define(module, "rms_norm", nn::rms_norm, "x"_a, "weight"_a, "epsilon"_a = 1e-6);
  define(module, "linear", nn::linear, "x"_a, "weight"_a, "bias"_a = nb::none());
  define(module, "attention", nn::attention, "q"_a, "k"_a, "v"_a, "mask"_a = nb::none(),
         "causal"_a = false, "scale"_a = nb::none());
  module.def(
      "einsum",
      [](const std::string &subscripts, const nb::args &operands) {
        return einsum(subscripts, toTensors(operands));
      },
      "A sum of products in NumPy's notation, such as 'bij,bjk->bik'.");
  for (auto [name, pool] : {std::pair{"max_pool", &nn::max_pool}, {"avg_pool", &nn::avg_pool}})
    module.def(
        name,
        [pool](Operand x, List size, List step, List padding, List dilation) {
          return pool(x,
                      {std::move(size), std::move(step), std::move(padding), std::move(dilation)});
        },
        "x"_a, "size"_a, "step"_a = List(), "padding"_a = List(), "dilation"_a = List(),
        docstringOf(name));
  define(module, "depthwise_conv", nn::depthwise_conv, "x"_a, "weight"_a, "step"_a = List(),
         "padding"_a = List(), "dilation"_a = List());
  define(module, "adaptive_max_pool", nn::adaptive_max_pool, "x"_a, "sizes"_a);
  define(module, "adaptive_avg_pool", nn::adaptive_avg_pool, "x"_a, "sizes"_a);
  define(module, "resize", nn::resize, "x"_a, "sizes"_a, "mode"_a = "linear");
  define(module, "split", random::split, "key"_a, "count"_a = 2);
  define(module, "uniform", random::uniform, "key"_a, "shape"_a, "dtype"_a = nb::none());
  define(module, "normal", random::normal, "key"_a, "shape"_a, "dtype"_a = nb::none());
  define(module, "bernoulli", random::bernoulli, "key"_a, "shape"_a, "p"_a = 0.5);
  define(module, "integers", random::integers, "key"_a, "shape"_a, "low"_a, "high"_a,
         "dtype"_a = DType::i64);
}

void bindTraceBuilder(nb::module_ &module) {
  nb::class_<TraceBuilder>(module, "TraceBuilder")
      .def_static("build",
                  [](const nb::callable &body) {
                    return TraceBuilder::build(
                        [&](TraceBuilder builder) { return traceCall(body, builder); });
                  })
      .def("symbol", &TraceBuilder::symbol)
      .def("size", &TraceBuilder::size)
      .def("input", [](const TraceBuilder &builder, DType dtype, const std::vector<Length> &shape,
                       bool isScalar) { return builder.input(dtype, toShape(shape), isScalar); });
}

} // namespace

void bindOps(nb::module_ &module) {
  nb::module_ ops =
      module.def_submodule("ops", "The ops and the standard's functions, for `solder._ops`.");
  bindTables(ops);
  bindArrayApi(module, ops);
  bindComposites(module);
  bindTraceBuilder(module);
}

} // namespace solder::python
