// The dtypes, other libraries' spellings of them, and questions about them.

#include "compiler/python/bindings/Define.h"
#include "runtime/base/DType.h"

#include <algorithm>

namespace solder::python {
namespace {

std::string nameOfDType(nb::handle dtype) {
  nb::module_ numpy = nb::module_::import_("numpy");
  std::string text = nb::str(dtype).c_str();
  if (const std::string_view prefix = "torch."; text.starts_with(prefix))
    return text.substr(prefix.size());
  const bool isOwnName =
      std::ranges::any_of(kDTypes, [&](const DTypeInfo &info) { return info.longName == text; });
  if (!isOwnName && (dtype.is_type() || nb::isinstance<nb::str>(dtype) ||
                     nb::isinstance(dtype, numpy.attr("dtype"))))
    return nb::cast<std::string>(numpy.attr("dtype")(dtype).attr("name"));
  return text;
}

DType resultTypeOf(const nb::args &given) {
  std::vector<std::variant<DType, Tensor>> operands;
  for (nb::handle each : given) {
    if (Operand operand; !each.is_type() && nb::try_cast(each, operand))
      operands.emplace_back(Tensor(operand));
    else
      operands.emplace_back(toDType(each));
  }
  return result_type(operands);
}

} // namespace

DType toDType(nb::handle dtype) {
  if (DType own{}; nb::try_cast(dtype, own, /*convert=*/false))
    return own;
  const std::string name = nameOfDType(dtype);
  const auto *found = std::ranges::find(kDTypes, name, &DTypeInfo::longName);
  if (found == kDTypes.end())
    throw nb::type_error(nb::str("{!r} is none of Solder's dtypes").format(dtype).c_str());
  return DType(found - kDTypes.begin());
}

void bindDTypes(nb::module_ &module) {
  nb::enum_<DType> type(module, "DType", "The type of a tensor's elements.");
  for (size_t number = 0; number < kDTypes.size(); ++number)
    type.value(std::string(kDTypes[number].longName).c_str(), DType(number));

  module.def("_dtype", toDType);
  module.def("result_type", resultTypeOf, docstringOf("result_type"));
  module.def(
      "set_default_float", [](DTypeLike dtype) { set_default_float(toDType(dtype.object)); },
      docstringOf("set_default_float"));
  define(module, "default_float", default_float);
  define(module, "_can_cast", can_cast);
  define(module, "_isdtype", isdtype);
  module.def("_finfo", [](DType dtype) {
    const FloatInfo info = finfo(dtype);
    return std::tuple(info.bits, info.eps, info.max, info.min, info.smallest_normal, info.dtype);
  });
  module.def("_iinfo", [](DType dtype) {
    const IntegerInfo info = iinfo(dtype);
    return std::tuple(info.bits, info.max, info.min, info.dtype);
  });
}

} // namespace solder::python
