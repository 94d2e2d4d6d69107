#include "compiler/python/bindings/Casters.h"
#include "compiler/python/bindings/WithoutGil.h"

#include <sstream>

namespace solder::python {
namespace {

using namespace nb::literals;
using Binary = Tensor (*)(Tensor, Tensor);

void defineOperator(nb::class_<Tensor> &type, const std::string &name, Binary op, bool reflects) {
  type.def(("__" + name + "__").c_str(), [op](const Tensor &x, Operand y) { return op(x, y); },
           nb::is_operator());
  if (reflects)
    type.def(("__r" + name + "__").c_str(), [op](const Tensor &x, Operand y) { return op(y, x); },
             nb::is_operator());
}

void defineOperators(nb::class_<Tensor> &type) {
  using Row = std::pair<const char *, Binary>;
  for (auto [name, op] : std::initializer_list<Row>{{"add", add},
                                                    {"sub", subtract},
                                                    {"mul", multiply},
                                                    {"matmul", matmul},
                                                    {"truediv", divide},
                                                    {"floordiv", floor_divide},
                                                    {"mod", solder::remainder},
                                                    {"pow", solder::pow},
                                                    {"and", bitwise_and},
                                                    {"or", bitwise_or},
                                                    {"xor", bitwise_xor},
                                                    {"lshift", bitwise_left_shift},
                                                    {"rshift", bitwise_right_shift}})
    defineOperator(type, name, op, true);
  for (auto [name, op] : std::initializer_list<Row>{{"eq", equal},
                                                    {"ne", not_equal},
                                                    {"lt", less},
                                                    {"le", less_equal},
                                                    {"gt", greater},
                                                    {"ge", greater_equal}})
    defineOperator(type, name, op, false);
  // Python would take a tensor without axes for a count, and repeat the sequence.
  auto refuse = [](const Tensor &, const nb::sequence &) {
    throw nb::type_error("cannot multiply a tensor and a sequence; convert that with asarray");
  };
  type.def("__mul__", refuse, nb::is_operator()).def("__rmul__", refuse, nb::is_operator());
  type.def("__neg__", negative)
      .def("__pos__", positive)
      .def("__invert__", bitwise_invert)
      .def("__abs__", [](const Tensor &x) { return solder::abs(x); });
  // NumPy then leaves `array + tensor` to the tensor.
  type.attr("__array_ufunc__") = nb::none();
  type.attr("__hash__") = nb::none();
}

nb::tuple shapeOf(const Tensor &tensor) {
  nb::list sizes;
  for (const Size &size : tensor.shape())
    sizes.append(fromSize(size));
  return nb::tuple(sizes);
}

Tensor transposeOf(const Tensor &matrix) {
  if (matrix.rank() != 2)
    throw Error("T: needs two axes, not " + std::to_string(matrix.rank()) +
                "; use mT, or transpose() to reverse them all");
  return matrix_transpose(matrix);
}

nb::object toNumpy(const Tensor &tensor) {
  {
    WithoutGil released;
    eval(tensor);
  }
  // None of these attributes runs Python code, in which a daemon thread could be ended.
  nb::module_ numpy = nb::module_::import_("numpy");
  bool isKnown = nb::hasattr(numpy, nb::cast(tensor.dtype()).attr("_name_"));
  DType dtype = isKnown ? tensor.dtype() : DType::f32;
  nb::object array = numpy.attr("empty")(shapeOf(tensor), nb::cast(dtype).attr("_name_"));
  auto address = nb::cast<uintptr_t>(array.attr("__array_interface__")["data"][0]);
  auto bytes = nb::cast<size_t>(array.attr("nbytes"));
  {
    WithoutGil released;
    tensor.to_bytes(reinterpret_cast<void *>(address), bytes, dtype); // NOLINT(*-int-to-ptr)
  }
  return array;
}

nb::object itemOf(const Tensor &tensor) { return toNumpy(tensor).attr("item")(); }

void defineReads(nb::class_<Tensor> &type) {
  type.def("numpy", toNumpy,
           "Waits, and copies the elements to a NumPy array; as float32 if NumPy lacks the dtype.")
      .def(
          "tolist", [](const Tensor &x) { return toNumpy(x).attr("tolist")(); },
          "The elements, as nested lists of Python numbers.")
      .def("item", itemOf, "The only element, as a Python number.")
      .def("__bool__", [](const Tensor &x) { return nb::bool_(itemOf(x)); })
      .def("__int__", [](const Tensor &x) { return nb::int_(itemOf(x)); })
      .def("__index__",
           [](const Tensor &x) {
             if (x.rank() != 0 || !isdtype(x.dtype(), "integral"))
               throw nb::type_error("only an integer tensor without axes can serve as an integer");
             return itemOf(x);
           })
      .def("__float__", [](const Tensor &x) { return nb::float_(itemOf(x)); })
      .def(
          "__array__",
          [](const Tensor &x, nb::handle dtype, std::optional<bool> copy) {
            nb::object numpy = nb::module_::import_("numpy");
            nb::object array = copy == false ? numpy.attr("from_dlpack")(x) : toNumpy(x);
            return numpy.attr("asarray")(array, dtype,
                                         "copy"_a = copy == false ? copy : std::nullopt);
          },
          "dtype"_a = nb::none(), "copy"_a = nb::none())
      .def(
          "__repr__", [](const Tensor &x) { return (std::ostringstream() << x).str(); },
          nb::call_guard<WithoutGil>());
}

/// Binds a function of any number of tensors, which may compile.
template <typename Result>
void defineVariadic(nb::module_ &module, const char *name, Result (*function)(Tensors),
                    const char *doc) {
  module.def(
      name,
      [function](const nb::args &arguments) {
        std::vector<Tensor> tensors = toTensors(arguments);
        WithoutGil released;
        return function(tensors);
      },
      doc);
}

template <typename Result> Result fromNumber(nb::handle given) {
  // NumPy's scalars give Python's through `item`.
  nb::object number = nb::hasattr(given, "item") ? given.attr("item")() : nb::borrow(given);
  if (nb::isinstance<nb::bool_>(number))
    return nb::cast<bool>(number);
  if (nb::isinstance<nb::float_>(number))
    return nb::cast<double>(number);
  if (PyIndex_Check(number.ptr()) == 0)
    throw nb::type_error(
        nb::str("expected a tensor or a real number, not {}").format(given.type()).c_str());
  if (int64_t value = 0; nb::try_cast(nb::int_(number), value))
    return value;
  if (uint64_t value = 0; nb::try_cast(nb::int_(number), value))
    return value;
  throw Error("an integer needs more than 64 bits");
}

} // namespace

Scalar toScalar(nb::handle number) { return fromNumber<Scalar>(number); }

bool Operand::isArray() const {
  // Newer releases of NumPy give its scalars `__dlpack__` too.
  static const nb::handle kNumpyScalar =
      nb::object(nb::module_::import_("numpy").attr("generic")).release();
  return PyFloat_CheckExact(object.ptr()) == 0 && !nb::isinstance<Tensor>(object) &&
         nb::hasattr(object, "__dlpack__") &&
         PyType_IsSubtype(Py_TYPE(object.ptr()),
                          reinterpret_cast<PyTypeObject *>(kNumpyScalar.ptr())) == 0;
}

Operand::operator Tensor() const {
  if (nb::isinstance<Tensor>(object))
    return nb::cast<Tensor>(object);
  return isArray() ? copyOf(object) : fromNumber<Tensor>(object);
}

std::vector<Tensor> toTensors(nb::handle operands) {
  std::vector<Tensor> tensors;
  for (nb::handle operand : operands)
    tensors.push_back(Operand{operand});
  return tensors;
}

void bindTensor(nb::module_ &module) {
  nb::class_<Tensor> type(module, "Tensor", "An array that is computed when it is first read.");
  type.def(nb::init<const Tensor &>())
      .def_prop_ro("_is_weak", &Tensor::is_weak)
      .def_prop_ro("dtype", &Tensor::dtype)
      .def_prop_ro("device", [](const Tensor &x) { return x.device().name(); })
      .def_prop_ro("ndim", &Tensor::rank)
      .def_prop_ro("shape", shapeOf)
      .def_prop_ro("mT", matrix_transpose)
      .def_prop_ro("T", transposeOf)
      .def_prop_ro("size", [](const Tensor &x) { return fromSize(x.size()); })
      .def(
          "to_device",
          [](const Tensor &x, const std::string &device, nb::handle stream) {
            if (!stream.is_none())
              throw nb::value_error("to_device: Solder copies in the default stream");
            WithoutGil released;
            return x.to(device);
          },
          "device"_a, nb::kw_only(), "stream"_a = nb::none(), "A dense copy on a device.");
  defineOperators(type);
  defineReads(type);
  bindIndexing(type);
  bindImport(module);
  bindExport(type);

  defineVariadic(module, "eval", eval, "Computes the tensors together, sharing their work.");
  defineVariadic(module, "explain", explain,
                 "The kernels that `eval` would launch, and why each fusion ended.");
  defineVariadic(module, "explain_json", explain_json, "What `explain` says, as a JSON object.");
  defineVariadic(module, "profile", profile,
                 "Times each kernel that `eval` would launch. The tensors stay pending.");
  defineVariadic(module, "save_trace", save_trace, "The ops behind the tensors, as a JSON trace.");
}

} // namespace solder::python
