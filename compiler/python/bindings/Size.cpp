#include "compiler/python/bindings/Casters.h"

#include <functional>
#include <sstream>

namespace solder::python {
namespace {

nb::int_ pin(const Size &size) { return nb::int_(static_cast<int64_t>(size)); }

/// Defines an operator by what it does to the plain int, which ties the trace to that value.
void definePinning(nb::class_<Size> &type, const std::string &name, bool isReflected) {
  std::string method = (isReflected ? "__r" : "__") + name + "__";
  type.def(
      method.c_str(),
      [name, isReflected](const Size &size, nb::handle other) {
        nb::object apply = nb::module_::import_("operator").attr(name.c_str());
        return isReflected ? apply(other, pin(size)) : apply(pin(size), other);
      },
      nb::arg("other").none());
}

template <typename Apply> void defineSymbolic(nb::class_<Size> &type, const std::string &name) {
  type.def(("__" + name + "__").c_str(),
           [](const Size &size, const Length &other) -> Size { return Apply()(size, other.size); });
  type.def(("__r" + name + "__").c_str(),
           [](const Size &size, const Length &other) -> Size { return Apply()(other.size, size); });
}

} // namespace

Shape toShape(const std::vector<Length> &lengths) {
  Shape shape;
  for (const Length &length : lengths)
    shape.push_back(length.size);
  return shape;
}

nb::object fromSize(const Size &size) { return isTracing() ? nb::cast(size) : pin(size); }

void bindSize(nb::module_ &module) {
  nb::class_<Size> type(module, "Size");
  type.def("__index__", pin)
      .def("__float__", [](const Size &size) { return nb::float_(pin(size)); })
      .def("__bool__", [](const Size &size) { return static_cast<int64_t>(size) != 0; })
      .def("__hash__", pin)
      .def("__abs__", [](const Size &size) { return std::abs(static_cast<int64_t>(size)); })
      .def("__neg__", [](const Size &size) -> Size { return size * -1; })
      .def("__repr__", [](const Size &size) { return (std::ostringstream() << size).str(); });
  defineSymbolic<std::plus<>>(type, "add");
  defineSymbolic<std::minus<>>(type, "sub");
  defineSymbolic<std::multiplies<>>(type, "mul");
  defineSymbolic<std::divides<>>(type, "floordiv");
  for (const char *name :
       {"add", "sub", "mul", "floordiv", "truediv", "mod", "pow", "lshift", "rshift"})
    for (bool isReflected : {false, true})
      definePinning(type, name, isReflected);
  for (const char *name : {"eq", "ne", "lt", "le", "gt", "ge"})
    definePinning(type, name, false);
}

} // namespace solder::python
