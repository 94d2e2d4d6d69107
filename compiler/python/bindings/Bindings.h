#pragma once

#include <solder/array_api.h>

#include <nanobind/nanobind.h>

namespace solder::python {

namespace nb = nanobind;

/// Each adds its part to the module `solder._core`.
void bindDTypes(nb::module_ &module);
void bindSize(nb::module_ &module);
void bindTensor(nb::module_ &module);
void bindIndexing(nb::class_<Tensor> &tensor);
void bindImport(nb::module_ &module);
void bindExport(nb::class_<Tensor> &tensor);
void bindOps(nb::module_ &module);
void bindArrayApi(nb::module_ &module, nb::module_ &ops);
void bindFiles(nb::module_ &module);
void bindFunction(nb::module_ &module);
void bindProfile(nb::module_ &module);
void bindProgram(nb::module_ &module);
void bindSources(nb::module_ &module);

/// What `help` says of a function. Empty for a name that the op tables and Docstrings.cpp lack.
const char *docstringOf(std::string_view name);

/// Whether this thread is inside the body of a compiled function, where sizes may be symbolic.
bool isTracing();

/// Shares the memory of an object that has `__dlpack__`.
Tensor fromDLPack(nb::handle array);
/// The same for a call that reads it at once, so that a copy serves where it can't be shared.
Tensor argumentFrom(nb::handle array);
/// What an array or a tensor holds now, in Solder's memory. By default it stays on its device.
Tensor copyOf(nb::handle array, const std::optional<Device> &device = std::nullopt);

} // namespace solder::python
