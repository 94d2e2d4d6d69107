#include "passes/emit/Scalar.h"

#include "dialects/expr/ExprOps.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/IR/TypeUtilities.h>

#include <cmath>

using namespace mlir;
using namespace mlir::arith;

namespace solder {
namespace {

Type withElement(Type type, Type element) {
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.clone(element) : element;
}

Scalar constant(Emitter &builder, Type type, TypedAttr element) {
  if (auto vector = dyn_cast<VectorType>(type))
    element = DenseElementsAttr::get(vector, element);
  return {builder, ConstantOp::create(builder, element)};
}

template <typename Float, typename Signed, typename Unsigned = Signed>
Scalar byKind(const Scalar &x, const Scalar &y) {
  if (x.isFloat())
    return apply<Float>(x, y);
  return x.isUnsigned() ? apply<Unsigned>(x, y) : apply<Signed>(x, y);
}

Scalar compare(const Scalar &x, const Scalar &y, CmpFPredicate ofFloats, CmpIPredicate ofSigned,
               CmpIPredicate ofUnsigned) {
  Emitter &b = x.builder();
  return {b, x.isFloat() ? b.createOrFold<CmpFOp>(ofFloats, x, y)
                         : b.createOrFold<CmpIOp>(x.isUnsigned() ? ofUnsigned : ofSigned, x, y)};
}

template <typename Op> Scalar convert(const Scalar &x, Type element, bool isUnsigned = false) {
  Emitter &b = x.builder();
  return {b, b.createOrFold<Op>(withElement(x.type(), element), Value(x)), isUnsigned};
}

Scalar saturate(const Scalar &x, Type element, bool isUnsigned) {
  unsigned bits = element.getIntOrFloatBitWidth() - !isUnsigned;
  double limit = std::ldexp(1.0, int(bits));
  // The conversion is undefined out of range, so its operand is kept in range too.
  Scalar tooHigh = x.like(limit) <= x;
  Scalar safe = select(x < x.like(limit), maximum(x, x.like(isUnsigned ? 0 : -limit)), x.like(0));
  Scalar whole =
      isUnsigned ? convert<FPToUIOp>(safe, element, true) : convert<FPToSIOp>(safe, element);
  auto largest = int64_t(~uint64_t(0) >> (64 - bits));
  Scalar result =
      select(tooHigh, whole.with(Scalar::integer(x.builder(), whole.type(), largest)), whole);
  if (auto last = Value(result).getDefiningOp<SelectOp>())
    last->setAttr(kSaturatesAttr, x.builder().getBoolAttr(isUnsigned));
  return result;
}

/// Sets the flags of the op that computed `x`, if it is one of `Ops`. Folding may have left
/// another.
template <typename... Ops> Scalar flagged(const Scalar &x, FastMathFlags flags) {
  if (Operation *op = Value(x).getDefiningOp(); isa_and_nonnull<Ops...>(op))
    op->setAttr(cast<ArithFastMathInterface>(op).getFastMathAttrName(),
                FastMathFlagsAttr::get(op->getContext(), flags));
  return x;
}

} // namespace

Scalar Scalar::integer(Emitter &builder, Type type, int64_t value) {
  Type element = getElementTypeOrSelf(type);
  APInt bits = APInt(64, uint64_t(value)).trunc(element.getIntOrFloatBitWidth());
  return constant(builder, type, IntegerAttr::get(element, bits));
}

Scalar Scalar::zero(Emitter &builder, Type type) {
  return isa<FloatType>(getElementTypeOrSelf(type)) ? real(builder, type, 0)
                                                    : integer(builder, type, 0);
}

Scalar Scalar::real(Emitter &builder, Type type, double value) {
  return constant(builder, type, FloatAttr::get(getElementTypeOrSelf(type), value));
}

bool Scalar::isFloat() const { return isa<FloatType>(getElementTypeOrSelf(type())); }
unsigned Scalar::width() const { return getElementTypeOrSelf(type()).getIntOrFloatBitWidth(); }

Scalar Scalar::like(double constant) const {
  return with(isFloat() ? real(*emitter, type(), constant)
                        : integer(*emitter, type(), int64_t(constant)));
}

Scalar Scalar::to(Type element, bool toUnsigned) const {
  unsigned bits = element.getIntOrFloatBitWidth();
  if (element == getElementTypeOrSelf(type()))
    return {*emitter, value, toUnsigned};
  if (bits == 1)
    return *this != like(0);
  if (isFloat() && isa<FloatType>(element))
    return bits > width() ? convert<ExtFOp>(*this, element) : convert<TruncFOp>(*this, element);
  if (isFloat())
    return saturate(*this, element, toUnsigned);
  if (isa<FloatType>(element))
    return isUnsigned() ? convert<UIToFPOp>(*this, element) : convert<SIToFPOp>(*this, element);
  if (bits < width())
    return convert<TruncIOp>(*this, element, toUnsigned);
  return isUnsigned() ? convert<ExtUIOp>(*this, element, toUnsigned)
                      : convert<ExtSIOp>(*this, element, toUnsigned);
}

Scalar Scalar::bitcast(Type element) const { return convert<BitcastOp>(*this, element); }

Scalar operator+(const Scalar &x, const Scalar &y) {
  return x.isBool() ? x | y : byKind<AddFOp, AddIOp>(x, y);
}
Scalar operator-(const Scalar &x, const Scalar &y) { return byKind<SubFOp, SubIOp>(x, y); }
Scalar operator*(const Scalar &x, const Scalar &y) {
  return x.isBool() ? x & y : byKind<MulFOp, MulIOp>(x, y);
}
Scalar operator/(const Scalar &x, const Scalar &y) {
  return byKind<DivFOp, DivSIOp, DivUIOp>(x, y);
}
Scalar operator%(const Scalar &x, const Scalar &y) {
  return byKind<RemFOp, RemSIOp, RemUIOp>(x, y);
}
Scalar operator&(const Scalar &x, const Scalar &y) { return apply<AndIOp>(x, y); }
Scalar operator|(const Scalar &x, const Scalar &y) { return apply<OrIOp>(x, y); }
Scalar operator^(const Scalar &x, const Scalar &y) { return apply<XOrIOp>(x, y); }
Scalar operator~(const Scalar &x) { return x ^ x.like(-1); }

Scalar operator==(const Scalar &x, const Scalar &y) {
  return compare(x, y, CmpFPredicate::OEQ, CmpIPredicate::eq, CmpIPredicate::eq);
}
Scalar operator!=(const Scalar &x, const Scalar &y) {
  return compare(x, y, CmpFPredicate::UNE, CmpIPredicate::ne, CmpIPredicate::ne);
}
Scalar operator<(const Scalar &x, const Scalar &y) {
  return compare(x, y, CmpFPredicate::OLT, CmpIPredicate::slt, CmpIPredicate::ult);
}
Scalar operator<=(const Scalar &x, const Scalar &y) {
  return compare(x, y, CmpFPredicate::OLE, CmpIPredicate::sle, CmpIPredicate::ule);
}

Scalar select(const Scalar &condition, const Scalar &then, const Scalar &otherwise) {
  return then.with(then.builder().createOrFold<SelectOp>(condition, then, otherwise));
}

Scalar negate(const Scalar &x) { return x.isFloat() ? apply<NegFOp>(x) : x.like(0) - x; }

Scalar absolute(const Scalar &x) {
  if (x.isFloat())
    return apply<math::AbsFOp>(x);
  return x.isUnsigned() ? x : maximum(x, negate(x));
}

Scalar multiplyAdd(const Scalar &x, const Scalar &y, const Scalar &z) {
  return x.isFloat() ? apply<math::FmaOp>(x, y, z) : x * y + z;
}

Scalar quickMultiplyAdd(const Scalar &x, const Scalar &y, const Scalar &z) {
  return flagged<math::FmaOp>(multiplyAdd(x, y, z), FastMathFlags::contract);
}

Scalar contractible(const Scalar &x, bool inTf32) {
  return flagged<MulFOp>(x, FastMathFlags::contract |
                                (inTf32 ? FastMathFlags::afn : FastMathFlags::none));
}

bool isApproximate(Operation *op) {
  auto real = dyn_cast<ArithFastMathInterface>(op);
  const FastMathFlagsAttr flags = real ? real.getFastMathFlagsAttr() : nullptr;
  return flags && bitEnumContainsAll(flags.getValue(), FastMathFlags::afn);
}

Operation *contractibleProduct(Value x) {
  auto product = x.getDefiningOp<MulFOp>();
  return product && bitEnumContainsAll(product.getFastmath(), FastMathFlags::contract) ? product
                                                                                       : nullptr;
}

Scalar maximum(const Scalar &x, const Scalar &y) {
  return byKind<MaximumFOp, MaxSIOp, MaxUIOp>(x, y);
}
Scalar minimum(const Scalar &x, const Scalar &y) {
  return byKind<MinimumFOp, MinSIOp, MinUIOp>(x, y);
}

Scalar isNan(const Scalar &x) { return x != x; } // NOLINT(misc-redundant-expression)

Scalar clampToFinite(const Scalar &x) {
  double largest =
      x.width() == 64 ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max();
  return minimum(maximum(x, x.like(-largest)), x.like(largest));
}

Scalar approximateIf(bool isAllowed, const Scalar &x) {
  return isAllowed ? flagged<math::ExpOp, math::TanhOp, DivFOp>(x, FastMathFlags::afn) : x;
}

StringRef libraryNameOf(Operation *op) {
  if (isa<arith::RemFOp, math::PowFOp>(op))
    return isa<arith::RemFOp>(op) ? "fmod" : "pow";
  bool isInstruction = isa<math::AbsFOp, math::FmaOp, math::SqrtOp, math::CopySignOp, math::FloorOp,
                           math::CeilOp, math::RoundEvenOp, math::TruncOp>(op);
  return isa<math::MathDialect>(op->getDialect()) && !isInstruction ? op->getName().stripDialect()
                                                                    : "";
}

int codeSizeOf(Operation &op) {
  // A scan combines about three times for each point.
  if (auto prefix = dyn_cast<expr::PrefixOp>(op))
    return 3 * llvm::sum_of(llvm::map_range(*prefix.getBody(), codeSizeOf));
  if (isa<expr::PhiloxOp>(op))
    return 12;
  if (expr::isLongFunction(op))
    return 100;
  return isa_and_nonnull<math::MathDialect>(op.getDialect()) && !isa<math::FmaOp>(op) ? 8 : 1;
}

Value both(Emitter &builder, Value a, Value b) {
  if (!a || !b)
    return a ? a : b;
  return builder.createOrFold<AndIOp>(a, b);
}

} // namespace solder
