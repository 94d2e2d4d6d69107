#include "compiler/codegen/ScalarBody.h"

#include "compiler/codegen/SpecialFunctions.h"
#include "passes/emit/FloatTypes.h"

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

Scalar logistic(const Scalar &x, bool isNarrow) {
  Scalar odds = approximateIf(isNarrow, apply<math::ExpOp>(negate(x)));
  return approximateIf(true, x.like(1) / (x.like(1) + odds));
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

Scalar truncatedRemainder(const Scalar &x, const Scalar &y) {
  return x % (x.isFloat() ? y : safeDivisor(y));
}

Scalar flooredRemainder(const Scalar &x, const Scalar &y) {
  Scalar rest = truncatedRemainder(x, y);
  rest = select(needsCorrection(rest, y), rest + y, rest);
  // A zero takes the divisor's sign too.
  return x.isFloat() ? apply<math::CopySignOp>(rest, y) : rest;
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

/// As in NumPy and PyTorch, some known exponents make it a root, a quotient or a few products.
Scalar floatPower(const Scalar &x, const Scalar &y) {
  APFloat known(0.0);
  double exponent = matchPattern(y, m_ConstantFloat(&known)) ? known.convertToDouble() : NAN;
  if (std::abs(exponent) == 0.5)
    return exponent > 0 ? apply<math::SqrtOp>(x) : apply<math::RsqrtOp>(x);
  if (exponent != std::trunc(exponent) || exponent < -2 || exponent > 4)
    return apply<math::PowFOp>(x, y);
  Scalar product = powerBySquaring(x, uint64_t(std::abs(exponent)));
  return exponent < 0 ? x.like(1) / product : product;
}

Scalar power(const Scalar &x, const Scalar &y) {
  if (x.isFloat())
    return floatPower(x, y);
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
  return isFloat(dtype) ? floatTypeOf(b, dtype) : b.getIntegerType(8 * bytesOf(dtype));
}

Type computedType(Builder &b, DType dtype) {
  if (dtype == DType::boolean)
    return b.getI1Type();
  return storedType(b, isNarrowFloat(dtype) ? DType::f32 : dtype);
}

Scalar convert(const Scalar &x, DType dtype) {
  return x.to(computedType(x.builder(), dtype), isUnsignedInteger(dtype));
}

Scalar roundTo(const Scalar &x, DType dtype) {
  if (!isNarrowFloat(dtype))
    return convert(x, dtype);
  Scalar wide = x.isFloat() && !isByteFloat(dtype) ? x : convert(x, dtype);
  return convert(wide.to(storedType(x.builder(), dtype)), dtype);
}

Scalar roundNumber(const Scalar &x, DType dtype) {
  const Scalar rounded = roundTo(x, dtype);
  // NOLINTNEXTLINE(misc-redundant-expression): false for a NaN
  return infoOf(dtype).hasInfinity ? rounded : select(rounded == rounded, rounded, x);
}

Scalar bitcast(const Scalar &x, DType from, DType to) {
  Emitter &b = x.builder();
  return convert(x.to(storedType(b, from)).bitcast(storedType(b, to)), to);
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

Scalar elementwise(trace::Op op, DType dtype, ArrayRef<Scalar> operands) {
  bool isNarrow = isNarrowFloat(dtype);
  const Scalar &x = operands.front(), &y = operands[operands.size() / 2], &z = operands.back();
  switch (op) {
#define SOLDER_ELEMENTWISE(name, summary, arity, rule, role, outsiders, body)                      \
  case trace::Op::name:                                                                            \
    return body;
#include <solder/elementwise.def>
  default:
    return x;
  }
}

} // namespace solder::codegen
// NOLINTEND(misc-redundant-expression)
