#include "runtime/host/Imports.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace solder::runtime::host {
namespace {

// The calling convention puts a 16-bit float in the low bits of a floating-point register, so these
// functions pass one as the low half of a `float`'s bits.

/// Rounds to the nearest 16-bit float with `FractionBits`, halves to even.
template <int FractionBits, typename Wide> float narrow(Wide value) {
  constexpr int bias = (1 << (14 - FractionBits)) - 1;
  constexpr uint32_t infinity = (2 * bias + 1) << FractionBits;
  const double size = std::fabs(static_cast<double>(value));
  uint32_t bits = infinity;
  if (std::isnan(size)) {
    bits |= 1U << (FractionBits - 1);
  } else if (std::isfinite(size)) {
    const int exponent = std::max(size == 0 ? -bias : std::ilogb(size), 1 - bias);
    // The leading bit, and a carry out of the fraction, add to the exponent.
    const auto units = std::lrint(std::ldexp(size, FractionBits - exponent));
    bits = std::min<int64_t>(((exponent + bias - 1) << FractionBits) + units, infinity);
  }
  return std::bit_cast<float>(bits | (std::signbit(value) ? 0x8000U : 0U));
}

template <typename Wide> Wide widenHalf(float half) {
  const auto bits = std::bit_cast<uint32_t>(half);
  const int exponent = static_cast<int>(bits >> 10 & 31);
  const auto fraction = static_cast<Wide>(bits & 1023);
  Wide size =
      exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 31)
    size = fraction == 0 ? std::numeric_limits<Wide>::infinity()
                         : std::numeric_limits<Wide>::quiet_NaN();
  return (bits & 0x8000) != 0 ? -size : size;
}

} // namespace

std::span<const Import> standardImports() {
#define SOLDER_MATH(name, ...)                                                                     \
  Import(#name, static_cast<double (*)(__VA_ARGS__)>(::name)), Import(#name "f", ::name##f)
#define SOLDER_UNARY(name) SOLDER_MATH(name, double)
#define SOLDER_BINARY(name) SOLDER_MATH(name, double, double)
  static const auto &table = *new std::vector<Import>{
      SOLDER_UNARY(exp),
      SOLDER_UNARY(exp2),
      SOLDER_UNARY(expm1),
      SOLDER_UNARY(log),
      SOLDER_UNARY(log2),
      SOLDER_UNARY(log1p),
      SOLDER_UNARY(sin),
      SOLDER_UNARY(cos),
      SOLDER_UNARY(tan),
      SOLDER_UNARY(tanh),
      SOLDER_UNARY(erf),
      SOLDER_UNARY(sqrt),
      SOLDER_UNARY(floor),
      SOLDER_UNARY(ceil),
      SOLDER_UNARY(trunc),
      SOLDER_UNARY(round),
      SOLDER_UNARY(roundeven),
      SOLDER_UNARY(rint),
      SOLDER_UNARY(nearbyint),
      SOLDER_BINARY(pow),
      SOLDER_BINARY(atan2),
      SOLDER_BINARY(fmod),
      SOLDER_BINARY(fmax),
      SOLDER_BINARY(fmin),
      SOLDER_MATH(fma, double, double, double),
      SOLDER_MATH(ldexp, double, int),
      SOLDER_MATH(frexp, double, int *),
      {"sincos", ::sincos},
      {"sincosf", ::sincosf},
      {"memcpy", ::memcpy},
      {"memmove", ::memmove},
      {"memset", ::memset},
      {"__extendhfsf2", widenHalf<float>},
      {"__extendhfdf2", widenHalf<double>},
      {"__truncsfhf2", narrow<10, float>},
      {"__truncdfhf2", narrow<10, double>},
      {"__truncsfbf2", narrow<7, float>},
      {"__truncdfbf2", narrow<7, double>},
  };
#undef SOLDER_BINARY
#undef SOLDER_UNARY
#undef SOLDER_MATH
  return table;
}

} // namespace solder::runtime::host
