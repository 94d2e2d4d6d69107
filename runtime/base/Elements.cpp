#include "runtime/base/Elements.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace solder {
namespace {

static_assert(std::endian::native == std::endian::little, "an element is the low bytes of a word");

/// The fields of a float that C++ has no type for.
class NarrowFloat {
public:
  explicit NarrowFloat(const DTypeInfo &info)
      : fractionBits(info.fractionBits), bias(info.exponentBias()), one(1 << fractionBits),
        sign(1 << (8 * info.bytes - 1)), overflow(sign - (info.hasInfinity ? one : 1)),
        nan(info.bytes == 1 ? sign - 1 : overflow | one / 2) {}

  int encode(double value) const {
    const double size = std::abs(value);
    int bits = std::isnan(value) ? nan : overflow;
    if (const int exponent = std::max(std::ilogb(size), 1 - bias);
        !std::isnan(value) && exponent <= bias + 1) {
      // The leading bit adds to the exponent. So does a carry out of the fraction.
      const auto units = int(std::lrint(std::ldexp(size, fractionBits - exponent)));
      bits = std::min((exponent + bias - 1) * one + units, overflow);
    }
    return std::signbit(value) ? bits | sign : bits;
  }

  double decode(int bits) const {
    const int magnitude = bits % sign, exponent = magnitude / one, fraction = bits % one;
    double size = std::ldexp(fraction + (exponent == 0 ? 0 : one),
                             std::max(exponent, 1) - bias - fractionBits);
    if (magnitude >= overflow)
      size = fraction == 0 ? INFINITY : NAN;
    return (bits & sign) != 0 ? -size : size;
  }

private:
  int fractionBits, bias, one, sign, overflow, nan;
};

uint64_t saturated(long double value, DType dtype) {
  if (std::isnan(value))
    return 0;
  const int unusedBits = 64 - 8 * bytesOf(dtype);
  if (isSignedInteger(dtype))
    return int64_t(
        std::clamp<long double>(value, INT64_MIN >> unusedBits, INT64_MAX >> unusedBits));
  return uint64_t(std::clamp<long double>(value, 0, UINT64_MAX >> unusedBits));
}

uint64_t bitsFor(long double value, DType dtype) {
  if (isNarrowFloat(dtype))
    // PyTorch rounds to f32 on the way to a byte.
    return NarrowFloat(infoOf(dtype)).encode(isByteFloat(dtype) ? float(value) : double(value));
  if (isFloat(dtype))
    return dtype == DType::f32 ? std::bit_cast<uint32_t>(float(value))
                               : std::bit_cast<uint64_t>(double(value));
  return isInteger(dtype) ? saturated(value, dtype) : uint64_t(value != 0);
}

} // namespace

long double readElement(const void *element, DType dtype) {
  uint64_t bits = 0;
  std::memcpy(&bits, element, bytesOf(dtype));
  if (isNarrowFloat(dtype))
    return NarrowFloat(infoOf(dtype)).decode(int(bits));
  if (isFloat(dtype))
    return dtype == DType::f32 ? std::bit_cast<float>(uint32_t(bits)) : std::bit_cast<double>(bits);
  if (const int unusedBits = 64 - 8 * bytesOf(dtype); isSignedInteger(dtype))
    return int64_t(bits << unusedBits) >> unusedBits;
  return bits;
}

void writeElement(void *element, DType dtype, long double value) {
  const uint64_t bits = bitsFor(value, dtype);
  std::memcpy(element, &bits, bytesOf(dtype));
}

long double storedAs(DType dtype, long double value) {
  const uint64_t bits = bitsFor(value, dtype);
  return readElement(&bits, dtype);
}

} // namespace solder
