#include "passes/Passes.h"
#include "passes/gpu/Reductions.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/IR/Matchers.h>

#include <numbers>

using namespace mlir;

namespace solder {
#define GEN_PASS_DEF_APPROXIMATEMATH
#include "passes/Passes.h.inc"
namespace {

using arith::FastMathFlags;
using kernel::Function;
using std::numbers::ln2, std::numbers::log2e;

Scalar approx(Function function, const Scalar &x) {
  return x.with(kernel::ApproxOp::create(x.builder(), function, x));
}

Scalar fastExp(const Scalar &x) { return approx(Function::exp2, x * x.like(log2e)); }

/// Corrects for the rounding of x * log2(e), which costs about |x| ULP.
Scalar preciseExp(const Scalar &wide) {
  // Past these the result is 0 or infinite, and the correction must stay finite.
  Scalar x = minimum(maximum(wide, wide.like(-104)), wide.like(89));
  Scalar power = x * x.like(log2e);
  Scalar lost = multiplyAdd(x, x.like(log2e), negate(power));
  lost = multiplyAdd(x, x.like(log2e - double(float(log2e))), lost);
  return approx(Function::exp2, power) * multiplyAdd(lost, x.like(ln2), x.like(1));
}

/// Good to 3e-5. The hardware's own has 11 bits, which a later subtraction would expose.
Scalar fastTanh(const Scalar &x) {
  Scalar inverse =
      approx(Function::reciprocal, approx(Function::exp2, x * x.like(2 * log2e)) + x.like(1));
  return select(absolute(x) < x.like(1.0 / 128), x, multiplyAdd(inverse, x.like(-2), x.like(1)));
}

bool isOne(Value x) { return matchPattern(x, m_OneFloat()); }

Scalar fastQuotient(const Scalar &x, const Scalar &y, bool isInRange) {
  if (APFloat known(0.0F);
      matchPattern(y, m_ConstantFloat(&known)) && std::isnormal(1 / known.convertToFloat()))
    return x * x.like(1 / double(known.convertToFloat()));
  // 1 / (1 + exp(..)) can at worst flush a subnormal result.
  auto sum = Value(y).getDefiningOp<arith::AddFOp>();
  if (isInRange ||
      (isOne(x) && sum && llvm::any_of(sum->getOperands(), isOne) &&
       llvm::any_of(sum->getOperands(), [](Value v) { return v.getDefiningOp<math::ExpOp>(); })))
    return x * approx(Function::reciprocal, y);
  // Both sides are scaled so that neither the divisor nor its reciprocal is subnormal. All that
  // depends on the divisor alone is shared among a row's elements.
  Scalar size = absolute(y);
  Scalar scale = select(y.like(0x1p126) < size, y.like(0.25),
                        select(size < y.like(0x1p-126), y.like(0x1p24), y.like(1)));
  Scalar inverse = approx(Function::reciprocal, y * scale);
  return x * scale * inverse;
}

/// Correctly rounded down to 2^-9, and close enough below that for a rounding to an integer. Given
/// the divisor's correctly rounded reciprocal, one correction by the remainder is enough. The GPU's
/// own division branches for every element, and takes a slow path for each zero.
Scalar quotientForRounding(const Scalar &wide, const Scalar &divisor) {
  // Scaled so that neither the reciprocal nor the remainder underflows.
  Scalar size = absolute(divisor);
  Scalar scale = select(size.like(0x1p60) < size, size.like(0x1p-56),
                        select(size < size.like(0x1p-60), size.like(0x1p56), size.like(1)));
  Scalar x = wide * scale, y = divisor * scale, inverse = y.like(1) / y;
  // Only the correction may overflow, so that it does so exactly when the quotient does.
  Scalar largest = x.like(std::numeric_limits<float>::max()), rough = x * inverse;
  Scalar guess = minimum(maximum(rough, negate(largest)), largest);
  Scalar exact = multiplyAdd(multiplyAdd(guess, negate(y), x), inverse, guess);
  // The guess has the right zero, and serves where an infinity has made the correction NaN.
  return select(x.like(0) < absolute(exact), exact, rough);
}

/// Whether it is only rounded to an integer, and others share the work on its divisor.
bool isQuantizing(Operation *division) {
  constexpr int kFewestSharers = 4;
  return !division->use_empty() &&
         llvm::all_of(division->getUsers(), llvm::IsaPred<math::RoundEvenOp, math::TruncOp>) &&
         division->getOperand(1).hasNUsesOrMore(kFewestSharers);
}

Value expand(Operation *op, FastMathFlags flags) {
  Emitter b(op->getLoc(), op);
  bool isCoarse = bitEnumContainsAll(flags, FastMathFlags::afn);
  Scalar x(b, op->getOperand(0));
  if (isa<math::ExpOp>(op))
    return isCoarse ? fastExp(x) : preciseExp(x);
  if (isa<math::RsqrtOp>(op))
    return approx(Function::rsqrt, x);
  if (isa<math::SqrtOp>(op) && isCoarse)
    return approx(Function::sqrt, x);
  if (isa<math::TanhOp>(op) && isCoarse)
    return fastTanh(x);
  // Only a combiner marks a division `afn` without `arcp`, and its divisors are counts.
  if (isa<arith::DivFOp>(op) && flags != FastMathFlags::none)
    return fastQuotient(x, {b, op->getOperand(1)}, /*isInRange=*/flags == FastMathFlags::afn);
  if (isa<arith::DivFOp>(op) && isQuantizing(op))
    return quotientForRounding(x, {b, op->getOperand(1)});
  return {};
}

struct ApproximateMath : impl::ApproximateMathBase<ApproximateMath> {
  void runOnOperation() override {
    // Last to first, so that an op still sees what its operands were.
    auto ops = gpu::collect<arith::ArithFastMathInterface>(getOperation());
    for (auto op : llvm::reverse(ops)) {
      // Conversions may have no flags at all.
      if (!op->getResult(0).getType().isF32() || !op.getFastMathFlagsAttr())
        continue;
      if (Value result = expand(op, op.getFastMathFlagsAttr().getValue())) {
        op->getResult(0).replaceAllUsesWith(result);
        op->erase();
      }
    }
  }
};

} // namespace
} // namespace solder
