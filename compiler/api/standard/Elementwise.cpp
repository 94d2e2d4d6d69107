// The standard's elementwise functions that are no ops.

#include "compiler/api/standard/Common.h"

namespace solder {
namespace {

using namespace detail;

/// Both operands as the floats that `x / y` would divide. A number stays weak.
std::array<Tensor, 2> asFloats(std::string_view caller, Tensor x, Tensor y) {
  const DType dtype = onBehalfOf(caller, [&] { return (x / y).dtype(); });
  auto convert = [&](Tensor operand) {
    return operand.is_weak() ? std::move(operand) * 1.0 : converted(std::move(operand), dtype);
  };
  return {convert(std::move(x)), convert(std::move(y))};
}

DType unsignedAsWideAs(DType dtype) {
  const int bytes = bytesOf(dtype);
  return bytes == 1 ? DType::u8 : bytes == 2 ? DType::u16 : bytes == 4 ? DType::u32 : DType::u64;
}

} // namespace

// A new value, which a later write to `x` leaves alone.
Tensor positive(Tensor x) { return where(true, std::move(x), false); }
Tensor real(Tensor x) { return positive(std::move(x)); }
Tensor conj(Tensor x) { return positive(std::move(x)); }
Tensor imag(Tensor x) { return zeros_like(std::move(x)); }

Tensor signbit(Tensor x) { return copysign(1, std::move(x)) < 0; }

Tensor hypot(Tensor x, Tensor y) {
  const auto [a, b] = asFloats("hypot", std::move(x), std::move(y));
  // The squares themselves could overflow or vanish.
  const Tensor larger = maximum(abs(a), abs(b)), smaller = minimum(abs(a), abs(b));
  const Tensor ratio = smaller / larger;
  const Tensor length = where(isnan(ratio), larger, larger * sqrt(1 + square(ratio)));
  // An infinity outweighs a NaN.
  return where(isinf(a) && isnan(b), abs(a), where(isinf(b) && isnan(a), abs(b), length));
}

Tensor logaddexp(Tensor x, Tensor y) {
  const auto [a, b] = asFloats("logaddexp", std::move(x), std::move(y));
  const Tensor gap = abs(a - b);
  // The gap between equal infinities is NaN.
  return maximum(a, b) + log1p(exp(-where(isnan(gap), 0, gap)));
}

Tensor nextafter(Tensor x, Tensor y) {
  const DType dtype = onBehalfOf("nextafter", [&] { return result_type({x / y}); });
  const Tensor from = astype(std::move(x), dtype), to = astype(std::move(y), dtype);
  // Floats of one sign are ordered as their bits are.
  const DType word = unsignedAsWideAs(dtype);
  const Tensor bits = bitcast(from, word), goal = bitcast(to, word);
  const Tensor neighbour = where((to > from) == (from > 0), bits + 1, bits - 1);
  const Tensor smallest = (goal & (uint64_t(1) << (8 * bytesOf(dtype) - 1))) | 1;
  const Tensor next = where(from == 0, smallest, neighbour);
  return bitcast(where(isnan(from), bits, where(from == to || isnan(to), goal, next)), dtype);
}

Tensor clip(Tensor x, Tensor low, std::nullopt_t /*high*/) {
  return maximum(std::move(x), std::move(low));
}

Tensor clip(Tensor x, std::nullopt_t /*low*/, Tensor high) {
  return minimum(std::move(x), std::move(high));
}

} // namespace solder
