// What `solder.jit` is built on.

#include "compiler/python/bindings/Casters.h"
#include "compiler/python/bindings/WithoutGil.h"

#include <nanobind/stl/pair.h>

namespace solder::python {
namespace {

// The Python body comes with each call. Were it kept in the C++ function, the garbage collector
// could not see the cycle through the body's globals.
thread_local PyObject *currentBody = nullptr;
thread_local bool tracing = false;

/// Sets a variable for one scope.
template <typename T> class Override {
public:
  Override(T &variable, T value) : variable(variable), old(std::exchange(variable, value)) {}
  Override(const Override &) = delete;
  Override &operator=(const Override &) = delete;
  ~Override() { variable = old; }

private:
  T &variable;
  T old;
};

/// A `solder.Error` from the body. The library knows it as its own, so where an op refuses a
/// symbolic size, it traces the body again with fixed ones.
struct BodyError : Error {
  explicit BodyError(nb::python_error cause)
      : Error("an op of the body failed"), cause(std::move(cause)) {}
  nb::python_error cause;
};

std::vector<Tensor> traceBody(const std::vector<Tensor> &inputs) {
  WithGil acquired;
  Override<bool> scope(tracing, true);
  nb::object arguments = nb::cast(inputs);
  nb::object outputs = nb::steal(callOrSleep(
      [&] { return PyObject_CallFunctionObjArgs(currentBody, arguments.ptr(), nullptr); }));
  if (outputs)
    return nb::cast<std::vector<Tensor>>(outputs);
  nb::python_error error;
  if (error.matches(nb::module_::import_("solder._core").attr("Error")))
    throw BodyError(std::move(error));
  throw std::move(error);
}

template <typename Method> auto withBody(Method method) {
  return [method](const Function &function, const nb::callable &body, const nb::tuple &arguments) {
    std::vector<Tensor> inputs;
    for (nb::handle argument : arguments)
      inputs.push_back(Operand{argument}.isArray() ? argumentFrom(argument) : Operand{argument});
    Override<PyObject *> scope(currentBody, body.ptr());
    try {
      WithoutGil released;
      return method(function, inputs);
    } catch (BodyError &error) {
      throw std::move(error.cause);
    }
  };
}

void construct(Function *function, const std::vector<std::pair<int, int>> &varying,
               const std::string &settings) {
  Options options;
  for (auto [argument, axis] : varying)
    options.varying.push_back({argument, axis});
  options.settings = settings;
  new (function) Function(traceBody, options);
}

} // namespace

bool isTracing() { return tracing; }

std::vector<Tensor> traceCall(const nb::callable &body, TraceBuilder builder) {
  Override<bool> scope(tracing, true);
  return toTensors(body(builder));
}

void bindFunction(nb::module_ &module) {
  module.def("is_tracing", isTracing);
  nb::class_<Function>(module, "Function")
      .def("__init__", construct)
      .def("run", withBody([](const Function &f, Tensors inputs) { return f.run(inputs); }))
      .def("explain", withBody([](const Function &f, Tensors inputs) { return f.explain(inputs); }))
      .def("explain_json",
           withBody([](const Function &f, Tensors inputs) { return f.explain_json(inputs); }))
      .def("profile", withBody([](const Function &f, Tensors inputs) { return f.profile(inputs); }))
      .def("save_trace",
           withBody([](const Function &f, Tensors inputs) { return f.save_trace(inputs); }));
}

} // namespace solder::python
