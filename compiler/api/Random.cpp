#include "compiler/trace/Promotion.h"

#include <solder/array_api.h>
#include <solder/ops.h>
#include <solder/random.h>

#include <cmath>
#include <numbers>

namespace solder::random {
namespace {

/// The streams of `random_bits`. A draw that needs more than 64 bits takes them from a second one.
constexpr int64_t kDraws = 0, kKeys = 1, kMoreDraws = 2;

DType floatFor(const std::string &function, std::optional<DType> wanted) {
  const DType dtype = wanted.value_or(default_float());
  if (!isFloat(dtype))
    throw Error(function + ": gives floats, not " + std::string(nameOf(dtype)));
  return dtype;
}

/// The top bits, as many as a float of `dtype` can hold below 1.
Tensor fractionOf(Tensor bits, DType dtype) {
  const int kept = infoOf(dtype).fractionBits + 1, dropped = 8 * bytesOf(bits.dtype()) - kept;
  const DType wide = dtype == DType::f64 ? dtype : DType::f32;
  return astype(astype(std::move(bits) >> dropped, wide) * std::ldexp(1, -kept), dtype);
}

/// The size that a normal number exceeds with probability `p`, from 2^-33 on, to 1e-6. The
/// polynomial is a minimax fit, highest coefficient first.
Tensor sizeExceededWith(Tensor p) {
  constexpr std::array kCoefficients = {
      0.000485751191, -0.000574352483, -0.00314147478, 0.00532748161,  0.00375821191,
      -0.014223908,   0.0148890768,    -0.0109740382,  -0.00198819247, 0.0401153681,
      -0.134902636,   1.82828857,      4.0101223};
  const Tensor t = sqrt(6 - log(p * (2 - p))) - 3.875;
  Tensor sum = kCoefficients.front();
  for (const double coefficient : std::span(kCoefficients).subspan(1))
    sum = fma(std::move(sum), t, coefficient);
  return std::move(sum) * (1 - std::move(p));
}

/// The upper half of a 128-bit product.
Tensor multiplyHigh(const Tensor &x, uint64_t y) {
  const Tensor low = x & UINT32_MAX, high = x >> 32;
  const Tensor middle = high * (y & UINT32_MAX) + (low * (y & UINT32_MAX) >> 32);
  if (y <= UINT32_MAX)
    return middle >> 32;
  return high * (y >> 32) + (middle >> 32) + ((low * (y >> 32) + (middle & UINT32_MAX)) >> 32);
}

} // namespace

Tensor split(Tensor key, const Size &count) {
  return random_bits(std::move(key), {count}, DType::u64, kKeys);
}

Tensor uniform(Tensor key, const Shape &shape, std::optional<DType> wanted) {
  const DType dtype = floatFor("uniform", wanted);
  const DType word = dtype == DType::f64 ? DType::u64 : DType::u32;
  return fractionOf(random_bits(std::move(key), shape, word, kDraws), dtype);
}

Tensor normal(Tensor key, const Shape &shape, std::optional<DType> wanted) {
  const DType dtype = floatFor("normal", wanted);
  if (dtype == DType::f64) {
    // Box and Muller's method. A draw is a multiple of 2^-53, so 1 less it is exact.
    Tensor turn = fractionOf(random_bits(key, shape, DType::u64, kMoreDraws), dtype);
    Tensor radius = sqrt(-2 * log(1 - uniform(std::move(key), shape, dtype)));
    return std::move(radius) * cos(std::move(turn) * (2 * std::numbers::pi));
  }
  const Tensor bits = random_bits(std::move(key), shape, DType::u32, kDraws);
  const Tensor size = sizeExceededWith(astype(bits | 1, DType::f32) * 0x1p-32);
  return astype(where((bits & 1) == 0, size, -size), dtype);
}

Tensor bernoulli(Tensor key, const Shape &shape, Tensor p) {
  if (p.rank() > 0)
    p = broadcast_to(std::move(p), shape);
  // Unlike `uniform`, this keeps all 32 bits near 0, where rare events need them.
  Tensor bits = astype(random_bits(std::move(key), shape, DType::u32, kDraws), DType::f32);
  return minimum(std::move(bits) * 0x1p-32, 1 - 0x1p-24) < std::move(p);
}

Tensor integers(Tensor key, const Shape &shape, int64_t low, int64_t high, DType dtype) {
  if (!isInteger(dtype) || low >= high || !trace::holds(dtype, low) ||
      !trace::holds(dtype, high - 1))
    throw Error("integers: [" + std::to_string(low) + ", " + std::to_string(high) +
                ") must be a range of integers that " + std::string(nameOf(dtype)) +
                " holds, and not empty");
  // The whole part of a long fraction times the range. 32 bits to spare keep the bias below 2^-32.
  const uint64_t range = uint64_t(high) - uint64_t(low);
  const Tensor bits = random_bits(key, shape, DType::u64, kDraws);
  Tensor offset = multiplyHigh(bits, range);
  if (range > UINT32_MAX) {
    const Tensor more =
        multiplyHigh(random_bits(std::move(key), shape, DType::u64, kMoreDraws), range);
    offset = offset + astype(bits * range + more < more, DType::u64);
  }
  return astype(astype(std::move(offset), DType::i64) + low, dtype);
}

} // namespace solder::random
