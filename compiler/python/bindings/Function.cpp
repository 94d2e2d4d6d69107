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

std::vector<Tensor> traceBody(const std::vector<Tensor> &inputs) {
  nb::gil_scoped_acquire acquired;
  Override<bool> scope(tracing, true);
  return nb::cast<std::vector<Tensor>>(nb::handle(currentBody)(inputs));
}

template <typename Method> auto withBody(Method method) {
  return [method](const Function &function, const nb::callable &body, const nb::tuple &arguments) {
    std::vector<Tensor> inputs = toTensors(arguments);
    Override<PyObject *> scope(currentBody, body.ptr());
    bool mayBePending = false;
    for (nb::handle argument : arguments)
      mayBePending |= nb::isinstance<Tensor>(argument);
    WithoutGil released;
    if (mayBePending && !isTracing())
      WithoutGil::evaluate(inputs);
    return method(function, inputs);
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

void bindFunction(nb::module_ &module) {
  module.def("is_tracing", isTracing);
  nb::class_<Function>(module, "Function")
      .def("__init__", construct)
      .def("run", withBody([](const Function &f, Tensors inputs) { return f.run(inputs); }))
      .def("explain",
           withBody([](const Function &f, Tensors inputs) { return f.explain(inputs); }));
}

} // namespace solder::python
