#include "compiler/codegen/ScalarBody.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/IR/Matchers.h>

using namespace mlir;

// A value is compared with itself to test for NaN.
// NOLINTBEGIN(misc-redundant-expression)
namespace solder::codegen {
namespace {

Scalar isNegative(const Scalar &x) { return x < x.like(0); }

Scalar sign(const Scalar &x) {
  if (x.isBool())
    return x;
  return select(x.like(0) < x, x.like(1), select(isNegative(x), x.like(-1), x));
}

/// Whether a truncated remainder is on the other side of zero than Python's.
Scalar needsCorrection(const Scalar &rest, const Scalar &y) {
  return (rest != rest.like(0)) & (isNegative(rest) ^ isNegative(y));
}

/// 1 in place of the divisors that can trap: 0, and -1 under the lowest value.
Scalar safeDivisor(const Scalar &y) {
  Scalar isZero = y == y.like(0);
  return select(y.isUnsigned() ? isZero : isZero | (y == y.like(-1)), y.like(1), y);
}

Scalar flooredRemainder(const Scalar &x, const Scalar &y) {
  Scalar rest = x % (x.isFloat() ? y : safeDivisor(y));
  return select(needsCorrection(rest, y), rest + y, rest);
}

Scalar floorDivide(const Scalar &x, const Scalar &y) {
  if (x.isFloat()) {
    // Through the exact remainder, since x / y may round up to the next integer.
    Scalar rest = x % y, plain = x / y, quotient = apply<math::RoundEvenOp>((x - rest) / y);
    quotient = select(needsCorrection(rest, y), quotient - x.like(1), quotient);
    Scalar whole = apply<math::CopySignOp>(quotient, plain);
    return select(y == y.like(0), plain, whole);
  }
  Scalar divisor = safeDivisor(y), quotient = x / divisor;
  if (!x.isUnsigned()) {
    quotient = select(needsCorrection(x % divisor, y), quotient - x.like(1), quotient);
    quotient = select(y == y.like(-1), negate(x), quotient);
  }
  return select(y == y.like(0), x.like(0), quotient);
}

Scalar powerBySquaring(Scalar base, uint64_t exponent) {
  Scalar result;
  for (; exponent != 0; exponent /= 2) {
    if (exponent % 2 != 0)
      result = result ? result * base : base;
    if (exponent > 1)
      base = base * base;
  }
  return result ? result : base.like(1);
}

Scalar power(const Scalar &x, const Scalar &y) {
  if (x.isFloat()) {
    APFloat known(0.0);
    if (matchPattern(y, m_ConstantFloat(&known)))
      for (int small = 0; small <= 4; ++small)
        if (known.isExactlyValue(small))
          return powerBySquaring(x, small);
    return apply<math::PowFOp>(x, y);
  }
  if (APInt known; matchPattern(y, m_ConstantInt(&known)) && known.isNonNegative())
    return powerBySquaring(x, known.getZExtValue());
  Scalar result = x.like(1), base = x;
  for (unsigned bit = 0; bit < x.width(); ++bit) {
    Scalar isSet = (apply<arith::ShRUIOp>(y, y.like(bit)) & y.like(1)) != y.like(0);
    result = select(isSet, result * base, result);
    base = base * base;
  }
  // A negative power is a fraction that truncates to 0, unless the base is 1 or -1.
  return select(isNegative(y) & (absolute(x) != x.like(1)), x.like(0), result);
}

Scalar isValidShift(const Scalar &count) { return count.asUnsigned() < count.like(count.width()); }

Scalar shiftLeft(const Scalar &x, const Scalar &count) {
  return select(isValidShift(count), apply<arith::ShLIOp>(x, count), x.like(0));
}

Scalar shiftRight(const Scalar &x, const Scalar &count) {
  if (x.isUnsigned())
    return select(isValidShift(count), apply<arith::ShRUIOp>(x, count), x.like(0));
  return apply<arith::ShRSIOp>(x, select(isValidShift(count), count, count.like(x.width() - 1)));
}

} // namespace

Type storedType(Builder &b, DType dtype) {
  if (!isFloat(dtype))
    return b.getIntegerType(8 * bytesOf(dtype));
  if (bytesOf(dtype) == 2)
    return dtype == DType::f16 ? b.getF16Type() : b.getBF16Type();
  return dtype == DType::f32 ? b.getF32Type() : b.getF64Type();
}

Type computedType(Builder &b, DType dtype) {
  if (dtype == DType::boolean)
    return b.getI1Type();
  return storedType(b, isFloat(dtype) && bytesOf(dtype) == 2 ? DType::f32 : dtype);
}

Scalar convert(const Scalar &x, DType dtype) {
  return x.to(computedType(x.builder(), dtype), isUnsignedInteger(dtype));
}

Scalar roundTo(const Scalar &x, DType dtype) {
  if (!isFloat(dtype) || bytesOf(dtype) != 2)
    return convert(x, dtype);
  Scalar wide = x.isFloat() ? x : convert(x, dtype);
  return convert(wide.to(storedType(x.builder(), dtype)), dtype);
}

Scalar constant(Emitter &b, const trace::Scalar &value, DType dtype) {
  Type type = computedType(b, dtype);
  return std::visit(
      [&]<typename T>(T number) {
        if (isFloat(dtype))
          return Scalar::real(b, type, double(number));
        if constexpr (std::is_same_v<T, double>)
          return convert(Scalar::real(b, b.getF64Type(), number), dtype);
        else
          return convert(Scalar::integer(b, b.getI64Type(), int64_t(number)), dtype);
      },
      value);
}

Scalar elementwise(trace::Op op, ArrayRef<Scalar> operands) {
  const Scalar &x = operands.front(), &y = operands[operands.size() / 2], &z = operands.back();
  switch (op) {
#define SOLDER_ELEMENTWISE(name, arity, rule, body)                                                \
  case trace::Op::name:                                                                            \
    return body;
#include "compiler/trace/Elementwise.def"
  default:
    return x;
  }
}

} // namespace solder::codegen
// NOLINTEND(misc-redundant-expression)
