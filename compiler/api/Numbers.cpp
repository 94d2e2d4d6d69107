#include "compiler/api/Numbers.h"

#include <cmath>
#include <limits>

namespace solder::detail {
namespace {

/// f16 or bf16, for which C++20 has no type.
template <int FractionBits> class Half {
public:
  Half() = default;
  explicit Half(double value) {
    double magnitude = std::abs(value);
    if (std::isnan(value)) {
      bits = kInfinity | kOne / 2;
    } else if (magnitude >= 0x1p128) {
      bits = kInfinity;
    } else {
      // Rounding up out of the fraction carries into the exponent, and at last gives infinity.
      int exponent = std::max(std::ilogb(magnitude), 1 - kBias);
      int steps = int(std::nearbyint(std::ldexp(magnitude, FractionBits - exponent)));
      bits = std::min((exponent + kBias - 1) * kOne + steps, kInfinity);
    }
    bits |= std::signbit(value) ? kSign : 0;
  }

  explicit operator double() const {
    int exponent = (bits & kInfinity) / kOne, fraction = bits % kOne;
    double magnitude = std::ldexp(fraction + (exponent == 0 ? 0 : kOne),
                                  std::max(exponent, 1) - kBias - FractionBits);
    if ((bits & kInfinity) == kInfinity)
      magnitude = fraction == 0 ? INFINITY : NAN;
    return (bits & kSign) != 0 ? -magnitude : magnitude;
  }

private:
  static constexpr int kSign = 0x8000, kOne = 1 << FractionBits, kInfinity = kSign - kOne;
  static constexpr int kBias = kInfinity / kOne / 2;
  uint16_t bits = 0;
};

/// Calls `visit` with a value of the C++ type that matches `dtype`.
template <typename Visit> auto withType(DType dtype, const Visit &visit) {
  // clang-format off
  switch (dtype) {
  case DType::boolean: return visit(bool());
  case DType::i8:      return visit(int8_t());
  case DType::i16:     return visit(int16_t());
  case DType::i32:     return visit(int32_t());
  case DType::i64:     return visit(int64_t());
  case DType::u8:      return visit(uint8_t());
  case DType::u16:     return visit(uint16_t());
  case DType::u32:     return visit(uint32_t());
  case DType::u64:     return visit(uint64_t());
  case DType::f16:     return visit(Half<10>());
  case DType::bf16:    return visit(Half<7>());
  case DType::f32:     return visit(float());
  default:             return visit(double());
  }
  // clang-format on
}

template <typename To, typename From> To convert(From value) {
  if constexpr (std::is_class_v<To>) {
    return To(double(value));
  } else if constexpr (std::is_integral_v<To> && !std::is_same_v<To, bool> &&
                       std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value))
      return 0;
    if (value <= double(Limits::min()))
      return Limits::min();
    return value >= double(Limits::max()) ? Limits::max() : To(value);
  } else {
    return To(value);
  }
}

} // namespace

trace::Scalar loadElement(const void *element, DType dtype) {
  if (dtype == DType::boolean)
    return *static_cast<const uint8_t *>(element) != 0;
  return withType(dtype, [&]<typename T>(T value) -> trace::Scalar {
    std::memcpy(static_cast<void *>(&value), element, sizeof value);
    if constexpr (std::is_same_v<T, uint64_t>)
      return value;
    else if constexpr (std::is_integral_v<T>)
      return int64_t(value);
    else
      return double(value);
  });
}

void storeElement(void *element, DType dtype, const trace::Scalar &value) {
  withType(dtype, [&]<typename T>(T) {
    T converted = std::visit([](auto x) { return convert<T>(x); }, value);
    std::memcpy(element, &converted, sizeof converted);
  });
}

} // namespace solder::detail
