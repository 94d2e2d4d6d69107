#pragma once

// How the C++ API's parameter types are spelled in Python.

#include "compiler/python/bindings/Bindings.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace solder::python {

/// A tensor, a number, or another library's array, which converting copies.
struct Operand {
  nb::handle object;
  bool isArray() const;
  operator Tensor() const; // NOLINT(google-explicit-constructor)
};

/// An int, or a size that may vary.
struct Length {
  Size size = 0;
};

/// One of Solder's, NumPy's or PyTorch's dtypes, its name, or `bool`, `int` or `float`.
struct DTypeLike {
  nb::handle object;
};

/// One axis or several.
struct AxisList {
  Axes axes;
};

DType toDType(nb::handle dtype);
Scalar toScalar(nb::handle number);
Shape toShape(const std::vector<Length> &lengths);
/// A `Size` while tracing, else a plain int.
nb::object fromSize(const Size &size);
/// Calls a `TraceBuilder`'s body, in which shapes are symbolic.
std::vector<Tensor> traceCall(const nb::callable &body, TraceBuilder builder);
std::vector<Tensor> toTensors(nb::handle operands);

} // namespace solder::python

// NOLINTBEGIN(readability-identifier-naming): nanobind's names.
namespace nanobind::detail {

template <> struct type_caster<solder::python::Operand> {
  NB_TYPE_CASTER(solder::python::Operand, const_name("Operand"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list * /*cleanup*/) noexcept {
    value.object = source;
    return isinstance<solder::Tensor>(source) || hasattr(source, "__dlpack__") ||
           hasattr(source, "__float__");
  }
};

template <> struct type_caster<solder::python::DTypeLike> {
  NB_TYPE_CASTER(solder::python::DTypeLike, const_name("DTypeLike"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list * /*cleanup*/) noexcept {
    value.object = source;
    return true;
  }
};

template <> struct type_caster<solder::python::Length> {
  NB_TYPE_CASTER(solder::python::Length, const_name("int | Size"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list * /*cleanup*/) noexcept {
    if (isinstance<solder::Size>(source)) {
      value.size = *inst_ptr<solder::Size>(source);
      return true;
    }
    // Reading a tensor would fix its present value in the trace.
    if (isinstance<solder::Tensor>(source) && solder::python::isTracing())
      return false;
    int64_t number = 0;
    bool isInteger = PyIndex_Check(source.ptr()) != 0 && try_cast(source, number);
    value.size = number;
    return isInteger;
  }
};

template <> struct type_caster<solder::python::AxisList> {
  NB_TYPE_CASTER(solder::python::AxisList, const_name("int | collections.abc.Sequence[int]"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list * /*cleanup*/) noexcept {
    std::vector<int64_t> axes(1);
    bool isValid = try_cast(source, axes[0]) || try_cast(source, axes);
    value.axes = axes;
    return isValid;
  }
};

} // namespace nanobind::detail
// NOLINTEND(readability-identifier-naming)
