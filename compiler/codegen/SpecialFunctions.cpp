#include "compiler/codegen/SpecialFunctions.h"

#include <mlir/Dialect/Math/IR/Math.h>

#include <numbers>

using namespace mlir;

namespace solder::codegen {
namespace {

using std::numbers::pi;

/// The highest coefficient comes first.
Scalar polynomial(const Scalar &x, ArrayRef<double> coefficients) {
  Scalar sum = x.like(coefficients.front());
  for (double coefficient : coefficients.drop_front())
    sum = sum * x + x.like(coefficient);
  return sum;
}

/// log Γ(x) by Stirling's series, which is exact in f64 from 8 on.
Scalar stirling(const Scalar &x) {
  const Scalar inverse = x.like(1) / x;
  const Scalar tail =
      polynomial(inverse * inverse, {1.0 / 156, -691.0 / 360360, 1.0 / 1188, -1.0 / 1680,
                                     1.0 / 1260, -1.0 / 360, 1.0 / 12});
  return (x - x.like(0.5)) * (apply<math::LogOp>(x) - x.like(1)) +
         x.like((std::log(2 * pi) - 1) / 2) + tail * inverse;
}

Scalar logGammaOfPositive(const Scalar &x) {
  // Γ(x + 8) is Γ(x) times x (x + 1) ... (x + 7).
  const Scalar isSmall = x < x.like(8);
  Scalar product = x;
  for (int step = 1; step < 8; ++step)
    product = product * (x + x.like(step));
  const Scalar shifted = stirling(select(isSmall, x + x.like(8), x)) -
                         apply<math::LogOp>(select(isSmall, product, x.like(1)));

  // That difference cancels at the roots, 1 and 2. There log Γ(1 + t) is -γt + Σ ζ(k) (-t)^k / k.
  const Scalar isNearTwo = x.like(1.5) < x, t = x - select(isNearTwo, x.like(2), x.like(1));
  const Scalar series =
      t * polynomial(t, {0.12550966952474304, -0.14404989676884611, 0.16955717699740819,
                         -0.20738555102867399, 0.27058080842778455, -0.40068563438653143,
                         0.82246703342411322, -std::numbers::egamma});
  return select(absolute(t) < t.like(1.0 / 64),
                series + apply<math::Log1pOp>(select(isNearTwo, t, t.like(0))), shifted);
}

} // namespace

Scalar logGamma(const Scalar &x) {
  const Scalar wide = convert(x, DType::f64), size = absolute(wide);
  const Scalar direct = logGammaOfPositive(size);
  // Γ(-a) Γ(a) is -π / (a sin πa).
  const Scalar fraction = absolute(size - apply<math::RoundEvenOp>(size));
  const Scalar sine = apply<math::SinOp>(fraction * wide.like(pi)) / wide.like(pi);
  const Scalar reflected = negate(apply<math::LogOp>(sine) + apply<math::LogOp>(size) + direct);
  const Scalar infinity = wide.like(INFINITY);
  const Scalar isPole = (size == infinity) | ((wide <= wide.like(0)) & (fraction == wide.like(0)));
  return select(isPole, infinity, select(wide < wide.like(0), reflected, direct)).to(x.type());
}

Scalar inverseErf(const Scalar &x) {
  const Scalar wide = convert(x, DType::f64), size = absolute(wide), one = wide.like(1);
  // Winitzki's approximation is good to three digits, and each of Halley's steps triples them.
  constexpr double kFit = 0.147;
  const Scalar depth = negate(apply<math::Log1pOp>(negate(size * size)));
  const Scalar centre = wide.like(2 / (pi * kFit)) - depth * wide.like(0.5);
  const Scalar scaled = depth * wide.like(1 / kFit);
  Scalar y = apply<math::SqrtOp>(scaled / (apply<math::SqrtOp>(centre * centre + scaled) + centre));
  for (int step = 0; step < (x.width() == 64 ? 3 : 2); ++step) {
    const Scalar excess = select(size < wide.like(0.5), apply<math::ErfOp>(y) - size,
                                 (one - size) - apply<math::ErfcOp>(y));
    const Scalar newton = excess * apply<math::ExpOp>(y * y) * wide.like(std::sqrt(pi) / 2);
    y = y - newton / (one + y * newton);
  }
  return apply<math::CopySignOp>(select(size == one, wide.like(INFINITY), y), wide).to(x.type());
}

} // namespace solder::codegen
