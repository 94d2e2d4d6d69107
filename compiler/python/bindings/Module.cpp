#include "compiler/python/bindings/Casters.h"
#include "compiler/python/bindings/WithoutGil.h"

namespace solder::python {
namespace {

std::vector<std::string> deviceNames() {
  std::vector<std::string> names;
  for (const Device &device : Device::present())
    names.push_back(device.name());
  return names;
}

/// False if a handler has raised, such as KeyboardInterrupt. The exception is then left set.
bool runSignalHandlers() { return callOrSleep(PyErr_CheckSignals) == 0; }

bool waitForLibrary(const std::function<void()> &waitBriefly) {
  if (WithoutGil::isActive()) {
    if (WithGil acquired; !runSignalHandlers())
      return false;
  } else if (isTracing()) {
    // An op holds the GIL, and in a jit function it may have to evaluate a captured tensor.
    if (!runSignalHandlers())
      return false;
    WithoutGil released;
    waitBriefly();
    return true;
  }
  waitBriefly();
  return true;
}

/// An exception that a signal handler has left set is why the library's call ended.
void keepRaisedException(const std::exception_ptr &thrown, void * /*context*/) {
  // It is no C++ exception: Python is ending a daemon thread, in code that a binding had called.
  if (!thrown)
    sleepUntilExit();
  if (PyErr_Occurred() == nullptr)
    std::rethrow_exception(thrown);
}

} // namespace
} // namespace solder::python

NB_MODULE(_core, module) {
  using namespace solder::python;
  // PyTorch keeps compiled graphs, and so programs, to the very end of the process.
  nb::set_leak_warnings(false);
  nb::exception<solder::Error> error(module, "Error", PyExc_RuntimeError);
  error.attr("__module__") = "solder";
  nb::register_exception_translator(keepRaisedException);
  solder::set_wait_hook(waitForLibrary);
  module.attr("__version__") = solder::version();
  module.def("devices", deviceNames, "The devices present: the GPUs, then 'cpu' and 'cuda-sim'.");
  bindDTypes(module);
  bindSize(module);
  bindProfile(module);
  bindTensor(module);
  bindOps(module);
  bindFiles(module);
  bindFunction(module);
  bindProgram(module);
  bindSources(module);
}
