#include "compiler/api/Numbers.h"

#include "runtime/base/Elements.h"

#include <cmath>
#include <sstream>

namespace solder::detail {
namespace {

long double exactly(const trace::Scalar &value) {
  return std::visit([](auto number) { return static_cast<long double>(number); }, value);
}

} // namespace

trace::Scalar loadElement(const void *element, DType dtype) {
  const long double value = readElement(element, dtype);
  if (isFloat(dtype))
    return double(value);
  if (dtype == DType::boolean)
    return value != 0;
  return dtype == DType::u64 ? trace::Scalar(uint64_t(value)) : int64_t(value);
}

void storeElement(void *element, DType dtype, const trace::Scalar &value) {
  if (!isInteger(dtype) || std::holds_alternative<double>(value))
    return writeElement(element, dtype, exactly(value));
  // One integer wraps to another's width.
  const uint64_t bits = std::visit([](auto number) { return uint64_t(number); }, value);
  std::memcpy(element, &bits, bytesOf(dtype));
}

void checkFits(std::string_view caller, DType dtype, const trace::Scalar &value) {
  uint64_t element = 0;
  storeElement(&element, dtype, value);
  const long double given = exactly(value), kept = readElement(&element, dtype);
  if (dtype == DType::boolean || (isFloat(dtype) ? std::isinf(kept) == std::isinf(given) &&
                                                       std::isnan(kept) == std::isnan(given)
                                                 : kept == std::trunc(given)))
    return;
  std::ostringstream why;
  why << caller << ": the number ";
  std::visit([&](auto number) { why << number; }, value);
  why << " overflows " << dtype;
  throw Error(why.str());
}

} // namespace solder::detail
