// Which line of Python an op was written on, and the scopes around it.

#include "compiler/python/bindings/Sources.h"
#include "compiler/python/bindings/Bindings.h"

#include <nanobind/stl/string.h>

#include <optional>

namespace solder::python {
namespace {

/// The folder of the package, whose own lines are passed over.
std::string &packageFolder() {
  static auto *folder = new std::string;
  return *folder;
}
PyObject *filenameKey = nullptr, *callerKey = nullptr;
thread_local SourceLine lineWithoutGil;

bool holdsGil() {
#ifdef Py_LIMITED_API
  return Py_IsInitialized() != 0 && PyThreadState_GetDict() != nullptr;
#else
  // `PyGILState_Check` always says yes once the process has had a second interpreter.
  const PyThreadState *own = Py_IsInitialized() != 0 ? PyGILState_GetThisThreadState() : nullptr;
  return own != nullptr && own == _PyThreadState_UncheckedGet();
#endif
}

SourceLine runningLine() {
  if (!holdsGil())
    return lineWithoutGil;
  for (auto frame = nb::borrow(reinterpret_cast<PyObject *>(PyEval_GetFrame()));
       frame && !frame.is_none(); frame = nb::getattr(frame, callerKey)) {
    auto *running = reinterpret_cast<PyFrameObject *>(frame.ptr());
    // The code of a running frame keeps its file's name alive.
    const auto code = nb::steal(reinterpret_cast<PyObject *>(PyFrame_GetCode(running)));
    Py_ssize_t length = 0;
    const char *name = PyUnicode_AsUTF8AndSize(nb::getattr(code, filenameKey).ptr(), &length);
    if (name == nullptr) { // It has bytes that aren't UTF-8.
      PyErr_Clear();
      return {};
    }
    if (const std::string_view file(name, length); !file.starts_with(packageFolder()))
      return {file, unsigned(std::max(PyFrame_GetLineNumber(running), 0))};
  }
  return {};
}

/// A `NamedScope` for one `with` statement.
struct Scope {
  std::string name, file;
  unsigned line;
  std::optional<NamedScope> entered;
};

} // namespace

RecordingWithoutGil::RecordingWithoutGil() : outer(std::exchange(lineWithoutGil, runningLine())) {}
RecordingWithoutGil::~RecordingWithoutGil() { lineWithoutGil = outer; }

void bindSources(nb::module_ &module) {
  filenameKey = PyUnicode_InternFromString("co_filename");
  callerKey = PyUnicode_InternFromString("f_back");
  module.def("record_lines_outside", [](const nb::bytes &folder) {
    packageFolder().assign(folder.c_str(), folder.size());
    set_source_hook(runningLine);
  });
  nb::class_<Scope>(module, "Scope")
      .def(nb::init<std::string, std::string, unsigned>())
      .def("__enter__",
           [](Scope &scope) { scope.entered.emplace(scope.name, scope.file, scope.line); })
      .def("__exit__", [](Scope &scope, const nb::args &) { scope.entered.reset(); });
}

} // namespace solder::python
