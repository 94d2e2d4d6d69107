#pragma once

// Binding a function of the C++ API by its parameters' types.

#include "compiler/python/bindings/Casters.h"

#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>

namespace solder::python {

using List = std::vector<int64_t>;

/// What Python passes for a parameter of a C++ type, and how that converts.
template <typename T> struct Given {
  using Type = T;
  static T convert(T value) { return value; }
};
template <> struct Given<Tensor> {
  using Type = Operand;
  static Tensor convert(Operand operand) { return operand; }
};
template <> struct Given<std::vector<Tensor>> {
  using Type = nb::typed<nb::sequence, Operand>;
  static std::vector<Tensor> convert(nb::handle operands) { return toTensors(operands); }
};
template <> struct Given<Scalar> {
  using Type = Operand;
  static Scalar convert(Operand number) { return toScalar(number.object); }
};
template <> struct Given<Size> {
  using Type = Length;
  static Size convert(const Length &length) { return length.size; }
};
template <> struct Given<Shape> {
  using Type = std::variant<Length, std::vector<Length>>;
  static Shape convert(const Type &given) {
    const auto *one = std::get_if<Length>(&given);
    return one ? Shape{one->size} : toShape(std::get<1>(given));
  }
};
template <> struct Given<Shifts> : Given<Shape> {};
template <> struct Given<DType> {
  using Type = DTypeLike;
  static DType convert(DTypeLike given) { return toDType(given.object); }
};
template <> struct Given<Axes> {
  using Type = std::optional<AxisList>;
  static Axes convert(const Type &list) { return list ? list->axes : Axes(); }
};
template <> struct Given<AxisPairs> {
  using Type = std::variant<int64_t, std::tuple<List, List>>;
  static AxisPairs convert(const Type &given) {
    const auto *count = std::get_if<int64_t>(&given);
    return count ? AxisPairs(*count) : std::make_from_tuple<AxisPairs>(std::get<1>(given));
  }
};
template <> struct Given<Device> {
  using Type = std::string;
  static Device convert(const Type &name) { return name; }
};
template <typename T> struct Given<std::optional<T>> {
  using Type = std::optional<typename Given<T>::Type>;
  static std::optional<T> convert(const Type &value) {
    return value ? std::optional<T>(Given<T>::convert(*value)) : std::nullopt;
  }
};

template <typename T> using TupleOf = nb::typed<nb::tuple, T, nb::ellipsis>;

template <typename T> T toResult(T result) { return result; }
inline TupleOf<Tensor> toResult(const std::vector<Tensor> &tensors) {
  return nb::tuple(nb::cast(tensors));
}
template <size_t Count> auto toResult(const std::array<Tensor, Count> &tensors) {
  return std::apply([](const auto &...each) { return std::tuple(each...); }, tensors);
}

template <typename Result, typename... Parameters, typename... Annotations>
void define(nb::module_ &module, const char *name, Result (*op)(Parameters...),
            const Annotations &...annotations) {
  module.def(
      name,
      [op](typename Given<std::decay_t<Parameters>>::Type... given) {
        return toResult(op(Given<std::decay_t<Parameters>>::convert(given)...));
      },
      annotations..., docstringOf(name));
}

} // namespace solder::python
