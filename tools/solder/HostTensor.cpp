#include "tools/solder/HostTensor.h"

#include <solder/error.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace solder::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

/// A 16-bit float with that many stored fraction bits.
template <int FractionBits> struct NarrowFloat {
  static constexpr int kInfinity = 0x7fff >> FractionBits << FractionBits;
  static constexpr int kLeastExponent = 2 - (1 << (14 - FractionBits));
  uint16_t bits = 0;

  NarrowFloat() = default;
  explicit NarrowFloat(long double value) : bits(std::signbit(value) ? 0x8000 : 0) {
    if (!std::isfinite(value)) {
      bits |= std::isnan(value) ? 0x7fff : kInfinity;
    } else if (value != 0) {
      const auto magnitude = static_cast<double>(std::abs(value));
      const int exponent = std::clamp(std::ilogb(magnitude), kLeastExponent, 2 - kLeastExponent);
      // A fraction that rounds up to 2 carries into the exponent, and from there to infinity.
      const double encoded = std::rint(std::ldexp(magnitude, FractionBits - exponent)) +
                             ((exponent - kLeastExponent) << FractionBits);
      bits |= static_cast<uint16_t>(std::min<double>(encoded, kInfinity));
    }
  }

  explicit operator long double() const {
    const int magnitude = bits & 0x7fff;
    const int steps = std::max((magnitude >> FractionBits) - 1, 0);
    const double value = magnitude >= kInfinity ? (magnitude == kInfinity ? INFINITY : NAN)
                                                : std::ldexp(magnitude - (steps << FractionBits),
                                                             steps + kLeastExponent - FractionBits);
    return bits & 0x8000 ? -value : value;
  }
};

/// Calls `action` with a value of the type that stores `dtype`.
template <typename Action> auto withStorage(DType dtype, Action action) {
  // clang-format off
  switch (dtype) {
  case DType::i8:   return action(int8_t{});
  case DType::i16:  return action(int16_t{});
  case DType::i32:  return action(int32_t{});
  case DType::i64:  return action(int64_t{});
  case DType::u16:  return action(uint16_t{});
  case DType::u32:  return action(uint32_t{});
  case DType::u64:  return action(uint64_t{});
  case DType::f16:  return action(NarrowFloat<10>{});
  case DType::bf16: return action(NarrowFloat<7>{});
  case DType::f32:  return action(float{});
  case DType::f64:  return action(double{});
  case DType::u8:
  case DType::boolean: break;
  }
  // clang-format on
  return action(uint8_t{});
}

} // namespace

HostTensor HostTensor::zeros(DType dtype, std::vector<int64_t> shape) {
  const size_t count = byteCount(dtype, shape);
  return {dtype, std::move(shape), std::string(count, '\0')};
}

long double HostTensor::get(int64_t index) const {
  return withStorage(dtype, [&](auto element) {
    std::memcpy(&element, bytes.data() + index * sizeof element, sizeof element);
    return static_cast<long double>(element);
  });
}

void HostTensor::set(int64_t index, long double value) {
  if (dtype == DType::boolean)
    value = value != 0;
  withStorage(dtype, [&]<typename T>(T element) {
    if constexpr (std::is_integral_v<T>)
      value = std::isnan(value) ? 0
                                : std::clamp<long double>(value, std::numeric_limits<T>::min(),
                                                          std::numeric_limits<T>::max());
    element = static_cast<T>(value);
    std::memcpy(bytes.data() + index * sizeof element, &element, sizeof element);
  });
}

HostTensor HostTensor::convertedTo(DType target) const {
  HostTensor result = zeros(target, shape);
  for (int64_t index = 0; index < size(); ++index)
    result.set(index, get(index));
  return result;
}

size_t byteCount(DType dtype, std::span<const int64_t> shape) {
  int64_t count = bytesOf(dtype);
  bool isEmpty = false;
  for (const int64_t size : shape) {
    if (size < 0)
      throw Error(describe(dtype, shape) + " has a negative size");
    isEmpty |= size == 0;
    if (__builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count))
      throw Error(describe(dtype, shape) + " is too large to address");
  }
  return isEmpty ? 0 : count;
}

std::string describe(DType dtype, std::span<const int64_t> shape) {
  std::string text = std::string(nameOf(dtype)) + "[";
  for (size_t axis = 0; axis < shape.size(); ++axis)
    text += (axis ? "," : "") + std::to_string(shape[axis]);
  return text + "]";
}

} // namespace solder::cli
