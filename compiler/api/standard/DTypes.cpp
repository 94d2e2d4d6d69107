// Questions about dtypes, and the default float.

#include "compiler/api/standard/Common.h"
#include "compiler/trace/Promotion.h"

#include <cmath>

namespace solder {
namespace {

std::atomic<DType> defaultFloat = DType::f32;

/// bool < integer < float.
int kindOf(DType dtype) { return isFloat(dtype) ? 2 : int(isInteger(dtype)); }

} // namespace

void set_default_float(DType dtype) {
  if (dtype != DType::f32 && dtype != DType::f64)
    throw Error("set_default_float: takes f32 or f64, not " + std::string(nameOf(dtype)));
  defaultFloat = dtype;
}

DType default_float() { return defaultFloat.load(std::memory_order_relaxed); }

FloatInfo finfo(DType dtype) {
  if (!isFloat(dtype))
    throw Error("finfo: takes a float dtype, not " + std::string(nameOf(dtype)));
  const DTypeInfo &info = infoOf(dtype);
  const double step = std::ldexp(1, -info.fractionBits);
  const double largest = info.hasInfinity ? std::ldexp(2 - step, info.exponentBias())
                                          : std::ldexp(2 - 2 * step, info.exponentBias() + 1);
  return {8 * info.bytes, step, largest, -largest, std::ldexp(1, 1 - info.exponentBias()), dtype};
}

IntegerInfo iinfo(DType dtype) {
  if (!isInteger(dtype))
    throw Error("iinfo: takes an integer dtype, not " + std::string(nameOf(dtype)));
  const int bits = 8 * bytesOf(dtype);
  const uint64_t largest = ~uint64_t(0) >> (64 - bits + int(isSignedInteger(dtype)));
  return {bits, largest, isSignedInteger(dtype) ? -int64_t(largest) - 1 : 0, dtype};
}

bool isdtype(DType dtype, const std::string &kind) {
  const std::pair<std::string_view, bool> answers[] = {
      {"bool", dtype == DType::boolean},
      {"signed integer", isSignedInteger(dtype)},
      {"unsigned integer", isUnsignedInteger(dtype)},
      {"integral", isInteger(dtype)},
      {"real floating", isFloat(dtype)},
      {"complex floating", false},
      {"numeric", dtype != DType::boolean}};
  std::string choices;
  for (const auto &[name, answer] : answers) {
    if (name == kind)
      return answer;
    choices += (choices.empty() ? "'" : ", '") + std::string(name) + "'";
  }
  throw Error("isdtype: '" + kind + "' is not one of " + choices);
}

bool can_cast(DType from, DType to) {
  return kindOf(from) == kindOf(to) && trace::promote(from, to) == to;
}

DType result_type(const std::vector<std::variant<DType, Tensor>> &operands) {
  if (operands.empty())
    throw Error("result_type: needs at least one tensor or dtype");
  DType strong = DType::boolean, weak = DType::boolean;
  for (const auto &operand : operands) {
    const auto *tensor = std::get_if<Tensor>(&operand);
    const DType dtype = tensor ? tensor->dtype() : std::get<DType>(operand);
    if (tensor && tensor->is_weak())
      weak = kindOf(dtype) > kindOf(weak) ? dtype : weak;
    else if (const std::optional<DType> both = trace::promote(strong, dtype))
      strong = *both;
    else
      throw Error("result_type: no dtype holds both " + std::string(nameOf(strong)) + " and " +
                  std::string(nameOf(dtype)));
  }
  if (kindOf(weak) <= kindOf(strong))
    return strong;
  return isFloat(weak) ? default_float() : trace::defaultType(weak);
}

} // namespace solder
