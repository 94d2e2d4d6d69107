#include "passes/emit/ByteFloat.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

#include <bit>
#include <cmath>

using namespace mlir;

namespace solder {
namespace {

constexpr int kWideFractionBits = 23, kWideBias = 127;

Scalar left(const Scalar &x, int bits) { return apply<arith::ShLIOp>(x, x.like(bits)); }
Scalar right(const Scalar &x, int bits) { return apply<arith::ShRUIOp>(x, x.like(bits)); }
Scalar bitsOf(const Scalar &x) { return x.bitcast(x.builder().getI32Type()); }

Scalar withSignOf(const Scalar &x, const Scalar &magnitude) {
  const Scalar sign = right(bitsOf(x), 24);
  return ((sign & sign.like(0x80)) | magnitude).to(x.builder().getI8Type());
}

} // namespace

ByteFloat::ByteFloat(Type format)
    : fractionBits(int(cast<FloatType>(format).getFPMantissaWidth()) - 1),
      bias((1 << (6 - fractionBits)) - 1),
      overflow(isa<Float8E4M3FNType>(format) ? kNan : 0x80 - (1 << fractionBits)) {}

bool ByteFloat::is(Type type) { return isa<Float8E4M3FNType, Float8E5M2Type>(type); }

double ByteFloat::limit() const {
  // Half way to the next byte, which takes the tie if it is even.
  const int dropped = kWideFractionBits - fractionBits;
  const int next = (overflow << dropped) + ((kWideBias - bias) << kWideFractionBits);
  return std::bit_cast<float>(next - (1 << (dropped - 1)) - int(overflow % 2 == 0));
}

Scalar ByteFloat::decode(const Scalar &byte) const {
  Emitter &b = byte.builder();
  const Scalar word = byte.asUnsigned().to(b.getI32Type()), magnitude = word & word.like(0x7f);
  const Scalar units = magnitude.to(b.getF32Type());
  const Scalar small = bitsOf(units * units.like(std::ldexp(1, 1 - bias - fractionBits)));
  Scalar bits = left(magnitude, kWideFractionBits - fractionBits);
  const Scalar special = bits | bits.like(0x7f800000);
  bits = bits + bits.like((kWideBias - bias) << kWideFractionBits);
  bits = select(magnitude < word.like(1 << fractionBits), small, bits);
  bits = select(magnitude < word.like(overflow), bits, special);
  return (bits | left(word ^ magnitude, 24)).bitcast(b.getF32Type());
}

Scalar ByteFloat::roundedMagnitude(const Scalar &x, int most) const {
  const int dropped = kWideFractionBits - fractionBits;
  const Scalar size = absolute(x), bits = bitsOf(size);
  // The last place of this sum is that of the subnormals.
  const Scalar rounder = size.like(std::ldexp(1, 1 - bias + dropped));
  const Scalar sum = bitsOf(size + rounder), small = sum - bitsOf(rounder);
  const Scalar isOdd = right(bits, dropped) & bits.like(1);
  const int offset = (1 << (dropped - 1)) - 1 - ((kWideBias - bias) << kWideFractionBits);
  const Scalar normal = right(bits + isOdd + bits.like(offset), dropped);
  const Scalar either = select(size < size.like(std::ldexp(1, 1 - bias)), small, normal);
  const Scalar capped = minimum(either, bits.like(most));
  return most == kNan ? capped : select(isNan(x), bits.like(kNan), capped);
}

Scalar ByteFloat::encode(const Scalar &x) const {
  return withSignOf(x, roundedMagnitude(x, overflow));
}

Scalar ByteFloat::encodeSaturating(const Scalar &x) const {
  const Scalar byte = withSignOf(x, roundedMagnitude(x, overflow - 1));
  return select(isNan(x), byte.like(kNan), byte);
}

Scalar ByteFloat::unsaturate(const Scalar &byte, const Scalar &x) const {
  Scalar beyond = Scalar::integer(x.builder(), x.builder().getI32Type(), overflow);
  if (hasInfinity())
    beyond = select(isNan(x), beyond.like(kNan), beyond);
  const Scalar other = withSignOf(x, beyond);
  return select(absolute(x) <= x.like(limit()), byte, other);
}

} // namespace solder
