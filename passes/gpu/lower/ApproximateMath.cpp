#include "passes/Passes.h"
#include "passes/gpu/lower/Reductions.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>

#include <numbers>

using namespace mlir;

namespace solder {
#define GEN_PASS_DEF_APPROXIMATEMATH
#include "passes/Passes.h.inc"
namespace {

using kernel::Function;
using std::numbers::ln2, std::numbers::log2e;

Scalar approx(Function function, const Scalar &x) {
  return x.with(kernel::ApproxOp::create(x.builder(), function, x));
}

Scalar fastExp(const Scalar &x) { return approx(Function::exp2, x * x.like(log2e)); }

/// Corrects for the rounding of x * log2(e), which costs about |x| ULP.
Scalar preciseExp(const Scalar &x) {
  Scalar power = x * x.like(log2e);
  Scalar lost = multiplyAdd(x, x.like(log2e), negate(power));
  lost = multiplyAdd(x, x.like(log2e - double(float(log2e))), lost);
  // Where the result is 0 or infinite, this may be anything but 0, and must not turn it into NaN.
  Scalar correction = absolute(multiplyAdd(lost, x.like(ln2), x.like(1)));
  return approx(Function::exp2, power) * apply<arith::MinNumFOp>(correction, x.like(2));
}

/// Good to 3e-5. The hardware's own has 11 bits, which a later subtraction would expose.
Scalar fastTanh(const Scalar &x) {
  Scalar inverse =
      approx(Function::reciprocal, approx(Function::exp2, x * x.like(2 * log2e)) + x.like(1));
  return select(absolute(x) < x.like(1.0 / 128), x, multiplyAdd(inverse, x.like(-2), x.like(1)));
}

Value expand(Operation *op, bool isCoarse) {
  Emitter b(op->getLoc(), op);
  Scalar x(b, op->getOperand(0));
  if (isa<math::ExpOp>(op))
    return isCoarse ? fastExp(x) : preciseExp(x);
  if (isa<math::RsqrtOp>(op))
    return approx(Function::rsqrt, x);
  if (isa<math::TanhOp>(op) && isCoarse)
    return fastTanh(x);
  if (isa<arith::DivFOp>(op) && isCoarse)
    return x * approx(Function::reciprocal, {b, op->getOperand(1)});
  return {};
}

struct ApproximateMath : impl::ApproximateMathBase<ApproximateMath> {
  void runOnOperation() override {
    for (auto op : gpu::collect<arith::ArithFastMathInterface>(getOperation())) {
      if (!op->getResult(0).getType().isF32())
        continue;
      if (Value result = expand(op, isApproximate(op))) {
        op->getResult(0).replaceAllUsesWith(result);
        op->erase();
      }
    }
  }
};

} // namespace
} // namespace solder
