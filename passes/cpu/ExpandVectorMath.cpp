// The polynomials are minimax fits over the ranges given, lowest coefficient first. A scalar goes
// through the same steps as a vector, so a value has the same bits wherever it is computed.

#include "passes/cpu/Vectors.h"
#include "passes/host/HalfFloats.h"
#include "passes/host/HostCode.h"
#include "passes/host/Passes.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/IR/TypeUtilities.h>

#include <numbers>

using namespace mlir;

namespace solder {

#define GEN_PASS_DEF_EXPANDVECTORMATH
#include "passes/host/Passes.h.inc"

namespace cpu {
namespace {

constexpr double kLog2E = std::numbers::log2e;
/// ln 2 in two parts. The first has few bits, so its product with an exponent is exact.
constexpr double kLn2High = 0.693359375, kLn2Low = std::numbers::ln2 - kLn2High;
/// Adding this rounds an f32 to an integer, and leaves that in the low bits.
constexpr double kRounder = 0x1.8p23;
constexpr int kFractionBits = 23, kAvx512Lanes = 16;

bool has(Operation *op, arith::FastMathFlags flags) {
  auto interface = dyn_cast<arith::ArithFastMathInterface>(op);
  const arith::FastMathFlagsAttr given = interface ? interface.getFastMathFlagsAttr() : nullptr;
  return given && bitEnumContainsAll(given.getValue(), flags);
}

/// `x` itself if it is NaN. Each bound is one instruction.
Scalar clamp(const Scalar &x, double low, double high) {
  const Scalar above = select(x < x.like(low), x.like(low), x);
  return select(x.like(high) < above, x.like(high), above);
}

Scalar shiftedLeft(const Scalar &x, int bits) { return apply<arith::ShLIOp>(x, x.like(bits)); }
Scalar shiftedRight(const Scalar &x, int bits) { return apply<arith::ShRSIOp>(x, x.like(bits)); }

class Expander {
public:
  Expander(Operation *op, const Isa &isa) : op(op), isa(isa), b(op->getLoc(), op) {}

  /// What replaces the op, or null to leave it to LLVM.
  Value run() {
    Type element = getElementTypeOrSelf(op->getResult(0));
    const Scalar x = operand(0);
    if (mlir::isa<arith::MaximumFOp, arith::MinimumFOp>(op))
      return extremum(x, operand(1), mlir::isa<arith::MaximumFOp>(op));
    if (mlir::isa<math::FmaOp>(op) && !isa.hasFma && has(op, arith::FastMathFlags::contract))
      return fma(x, operand(1), operand(2));
    if (mlir::isa<math::RsqrtOp>(op))
      return x.like(1) / apply<math::SqrtOp>(x);
    if (mlir::isa<arith::TruncFOp>(op) && element.isBF16() && x.width() == 32)
      return toBf16(x);
    if (mlir::isa<arith::ExtFOp>(op) && getElementTypeOrSelf(x.type()).isBF16())
      return host::widenedHalf(x, b.getBF16Type()).to(element);
    if (element.isF32())
      if (Value value = inlineFunction(x))
        return value;
    const std::string function = host::libraryFunctionFor(op);
    return function.empty() ? Value() : callLibrary(function);
  }

private:
  Scalar operand(int number) { return {b, op->getOperand(number)}; }

  Value inlineFunction(const Scalar &x) {
    if (mlir::isa<math::ExpOp>(op))
      return isApproximate(op) ? coarseExp2(x * x.like(kLog2E)) : exp(x);
    if (mlir::isa<math::LogOp, math::Log2Op>(op))
      return log(x, mlir::isa<math::Log2Op>(op));
    if (mlir::isa<math::TanhOp>(op))
      return tanh(x);
    if (mlir::isa<math::ErfOp>(op))
      return erf(x);
    return {};
  }

  Scalar fma(const Scalar &x, const Scalar &y, const Scalar &z) const {
    return isa.hasFma ? multiplyAdd(x, y, z) : x * y + z;
  }

  Scalar polynomial(const Scalar &x, ArrayRef<double> coefficients) const {
    Scalar sum = x.like(coefficients.back());
    for (const double coefficient : llvm::reverse(coefficients.drop_back()))
      sum = fma(sum, x, x.like(coefficient));
    return sum;
  }

  /// LLVM's own form also orders the two zeros, at three times the cost. Here `x` wins their tie.
  static Scalar extremum(const Scalar &x, const Scalar &y, bool isMax) {
    Scalar better = select(isMax ? x < y : y < x, y, x);
    // LLVM would merge a scalar's two selects into a branch that can't be predicted.
    if (lanesOf(better) == 1)
      better = better.with(fenced(x.builder(), better));
    return select(isNan(y), y, better);
  }

  Value word(int bits, int value) {
    return LLVM::ConstantOp::create(b, b.getIntegerType(bits), value);
  }

  Value intrinsic(const Twine &name, Type element, int lanes, ValueRange operands) {
    return LLVM::CallIntrinsicOp::create(b, typeOf(element, lanes),
                                         b.getStringAttr("llvm.x86." + name), operands)
        .getResult(0);
  }

  /// Covers the lanes of `x` with what `piece` gives for each `width` of them, from `first` on.
  Scalar inPieces(const Scalar &x, int width, function_ref<Value(int first)> piece) {
    SmallVector<Value> pieces;
    for (int first = 0; first < lanesOf(x); first += width)
      pieces.push_back(piece(first));
    return {b, sliceOf(b, concatenate(b, pieces), 0, lanesOf(x))};
  }

  /// An AVX-512 instruction on f32s, for any number of lanes. Without `y`, it takes `immediate`.
  Scalar avx512(StringRef name, const Scalar &x, Value y, int immediate = 0) {
    constexpr int kCurrentRounding = 4;
    return inPieces(x, kAvx512Lanes, [&](int first) {
      Value piece = sliceOf(b, x, first, kAvx512Lanes);
      Value second = y ? sliceOf(b, y, first, kAvx512Lanes) : word(32, immediate);
      return intrinsic("avx512.mask." + name + ".ps.512", b.getF32Type(), kAvx512Lanes,
                       {piece, second, piece, word(16, -1), word(32, kCurrentRounding)});
    });
  }

  /// 2^t to 3e-6.
  Scalar coarseExp2(const Scalar &t) {
    constexpr std::array kPowerOfFraction = {1.0, 0.693044845, 0.241280205, 0.0522424739,
                                             0.0134266844};
    constexpr int kRoundDown = 9, kBias = 127;
    if (isa.hasAvx512)
      return avx512("scalef", polynomial(avx512("reduce", t, {}, kRoundDown), kPowerOfFraction), t);
    // At the bounds, the exponent's bits are those of zero and of infinity.
    const Scalar bounded = clamp(t, -kBias, kBias + 1), n = apply<math::FloorOp>(bounded);
    return polynomial(bounded - n, kPowerOfFraction) *
           shiftedLeft((n + t.like(kRounder + kBias)).bitcast(b.getI32Type()), kFractionBits)
               .bitcast(b.getF32Type());
  }

  Scalar exp(const Scalar &argument) {
    const Scalar x = isa.hasAvx512 ? clamp(argument, -128, 128) : argument;
    const Scalar rounded = fma(x, x.like(kLog2E), x.like(kRounder));
    const Scalar n = rounded - x.like(kRounder);
    const Scalar r = fma(n, x.like(-kLn2Low), fma(n, x.like(-kLn2High), x)); // Within ln(2) / 2.
    const Scalar value =
        polynomial(r, {1, 1, 0.499999934, 0.166665201, 0.0416683915, 0.00836878493, 0.00138146968});
    if (isa.hasAvx512)
      return avx512("scalef", value, n);
    // Adding n to the exponent's bits is right for normal results.
    Type i32 = b.getI32Type();
    const Scalar bits = value.bitcast(i32) + shiftedLeft(rounded.bitcast(i32), kFractionBits);
    const Scalar result = select(x < x.like(-87.33654), x.like(0), bits.bitcast(b.getF32Type()));
    return select(x <= x.like(88.72283), result, x + x.like(kInfinity));
  }

  Scalar log(const Scalar &x, bool isBinary) {
    constexpr int kRootOfHalf = 0x3f3504f3;
    const Scalar isSubnormal = x < x.like(std::numeric_limits<float>::min());
    const Scalar bits = select(isSubnormal, x * x.like(0x1p23), x).bitcast(b.getI32Type());
    const Scalar exponent = shiftedRight(bits - bits.like(kRootOfHalf), kFractionBits);
    const Scalar n = exponent.to(b.getF32Type()) - select(isSubnormal, x.like(23), x.like(0));
    // 1 + f is in [sqrt(1/2), sqrt(2)).
    const Scalar f =
        (bits - shiftedLeft(exponent, kFractionBits)).bitcast(b.getF32Type()) - x.like(1);
    const Scalar series = polynomial(f, {-0.499999916, 0.333339502, -0.250017552, 0.199620721,
                                         -0.165705083, 0.149179739, -0.14307521, 0.087348411});
    const Scalar small = fma(f * f, series, f);
    const Scalar value = isBinary ? fma(small, x.like(kLog2E), n)
                                  : fma(n, x.like(kLn2High), fma(n, x.like(kLn2Low), small));
    const Scalar outside = select(x == x.like(0), x.like(-kInfinity), x.like(std::nan("")));
    return select(x <= x.like(0), outside, select(x < x.like(kInfinity), value, x));
  }

  /// A ratio fitted up to where tanh is as good as 1. Past that it rises, and is cut off at 1.
  Scalar tanh(const Scalar &x) const {
    const auto ratio = [&](double end, ArrayRef<double> above, ArrayRef<double> below) {
      const Scalar square = x * x, limit = x.like(end * end);
      const Scalar s = select(square < limit, square, limit);
      return clamp(x * polynomial(s, above) / polynomial(s, below), -1, 1);
    };
    if (isApproximate(op)) // To 1e-5.
      return ratio(6.3, {1, 0.11443046, 0.00148673816},
                   {1, 0.447718415, 0.0174535378, 5.44492952e-05});
    return ratio(9.02, {1, 0.133826863, 0.00349745652, 2.06358043e-05, 1.33842678e-08},
                 {1, 0.467160075, 0.0258843565, 0.000328851549, 7.79023928e-07});
  }

  /// An odd polynomial below 1, and 1 - exp(polynomial) from there to 4, where erf rounds to 1.
  Scalar erf(const Scalar &x) {
    const Scalar size = absolute(clamp(x, -4, 4));
    const Scalar near = polynomial(x * x, {0.128379166, -0.376126271, 0.112836002, -0.0268544447,
                                           0.00518953546, -0.000802084232, 7.889123e-05});
    const Scalar far =
        exp(polynomial(size, {-0.000353719308, -1.12704004, -0.638225676, -0.10303737, 0.0218053189,
                              -0.00293960745, 0.000185574025}));
    return select(size < x.like(1), fma(x, near, x), apply<math::CopySignOp>(x.like(1) - far, x));
  }

  /// The instruction flushes subnormals, which a conversion must not, so those go the long way.
  Scalar toBf16(const Scalar &x) {
    if (!isa.hasBf16 || lanesOf(x) < kAvx512Lanes)
      return host::halfBitsOf(x, b.getBF16Type()).bitcast(b.getBF16Type());
    constexpr int kSubnormalClass = 0x20;
    const auto piece = [&](int first) { return sliceOf(b, x, first, kAvx512Lanes); };
    Value isSubnormal;
    for (int first = 0; first < lanesOf(x); first += kAvx512Lanes) {
      const Scalar found(b, intrinsic("avx512.fpclass.ps.512", b.getI1Type(), kAvx512Lanes,
                                      {piece(first), word(32, kSubnormalClass)}));
      isSubnormal = isSubnormal ? found | found.with(isSubnormal) : found;
    }
    auto branch = scf::IfOp::create(b, typeOf(b.getI16Type(), lanesOf(x)), anyLane(b, isSubnormal),
                                    /*withElseRegion=*/true);
    b.setInsertionPointToStart(branch.thenBlock());
    scf::YieldOp::create(b, Value(host::halfBitsOf(x, b.getBF16Type())));
    b.setInsertionPointToStart(branch.elseBlock());
    const Scalar converted = inPieces(x, 2 * kAvx512Lanes, [&](int first) {
      return intrinsic("avx512bf16.cvtne2ps2bf16.512", b.getBF16Type(), 2 * kAvx512Lanes,
                       {piece(first + kAvx512Lanes), piece(first)});
    });
    scf::YieldOp::create(b, Value(converted.bitcast(b.getI16Type())));
    b.setInsertionPointAfter(branch);
    return Scalar(b, branch.getResult(0)).bitcast(b.getBF16Type());
  }

  /// See runtime/cpu/VectorMath.h.
  Value callLibrary(const std::string &function) {
    Type element = getElementTypeOrSelf(op->getResult(0));
    const int lanes = lanesOf(op->getResult(0));
    const auto number = [&](int64_t n) -> Value { return Scalar::integer(b, b.getI64Type(), n); };
    const Memory memory{b, isa};
    Value slot = host::stackSlot(b, element, int64_t{lanes} * op->getNumOperands());
    for (auto [i, value] : llvm::enumerate(op->getOperands()))
      memory.store(value,
                   {host::advance(b, slot, element, number(int64_t(i) * lanes)), element, lanes});
    host::callImport(b, "solder_map_" + function, {slot, number(lanes)});
    return memory.load({slot, element, lanes});
  }

  Operation *op;
  const Isa &isa;
  Emitter b;
};

} // namespace
} // namespace cpu

namespace {

struct ExpandVectorMath : impl::ExpandVectorMathBase<ExpandVectorMath> {
  void runOnOperation() override {
    const cpu::Isa isa(getOperation());
    SmallVector<Operation *> ops;
    getOperation().walk([&](Operation *op) {
      if (mlir::isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) &&
          op->getNumOperands() > 0)
        ops.push_back(op);
    });
    for (Operation *op : ops) {
      if (Value value = cpu::Expander(op, isa).run()) {
        op->getResult(0).replaceAllUsesWith(value);
        op->erase();
      } else if (auto flagged = dyn_cast<arith::ArithFastMathInterface>(op)) {
        // LLVM would use these flags in some places and not in others.
        op->setAttr(flagged.getFastMathAttrName(),
                    arith::FastMathFlagsAttr::get(&getContext(), arith::FastMathFlags::none));
      }
    }
  }
};

} // namespace
} // namespace solder
