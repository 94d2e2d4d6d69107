// Given the correctly rounded reciprocal r of y, the quotient x / y is correctly rounded by
//
//   q = x * r;  q - (q * y - x) * r
//
// with both sums fused (Brisebarre, Muller and Raina, 2004), unless something overflows or
// underflows. The GPU's own division finds a reciprocal and branches for every element, and takes a
// slow path for each zero. Here neighbouring quotients share one branch, to that division.

#include "passes/Passes.h"
#include "passes/gpu/lower/Reductions.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/IR/Matchers.h>

using namespace mlir;
using arith::DivFOp;

namespace solder {
#define GEN_PASS_DEF_SHARERECIPROCALS
#include "passes/Passes.h.inc"
namespace {

/// Longer runs would keep too many dividends in registers until their branch.
constexpr size_t kShortestRun = 2, kLongestRun = 8;

bool sharesItsDivisor(DivFOp division) {
  constexpr int kFewestSharers = 4;
  Value divisor = division.getRhs();
  // Dividing by a power of two is one exact multiplication.
  if (APFloat known(0.0F);
      !divisor.getType().isF32() ||
      (matchPattern(divisor, m_ConstantFloat(&known)) && known.getExactInverse(nullptr)))
    return false;
  auto loop = division->getParentOfType<scf::ForOp>();
  return (loop && loop.isDefinedOutsideOfLoop(divisor)) ||
         llvm::count_if(divisor.getUses(), [](OpOperand &use) {
           return isa<DivFOp>(use.getOwner()) && use.getOperandNumber() == 1;
         }) >= kFewestSharers;
}

/// An unsigned number that grows with the size of `x`. Less 1, it puts the zeros above all others.
Scalar rankOf(const Scalar &x, const Scalar &less) {
  return x.bitcast(less.type()).asUnsigned() * less.like(2) - less;
}

/// What is computed once for a divisor.
struct Divisor {
  Value reciprocal;
  /// A dividend needs the long way if `rankOf(dividend, less) < safeRank`.
  Value less, safeRank;

  static Divisor of(Value value) {
    Emitter b(value.getLoc(), value.getContext());
    b.setInsertionPointAfterValue(value);
    Scalar y(b, value), size = absolute(y), one = Scalar::integer(b, b.getI32Type(), 1);
    // A subnormal reciprocal has too few bits.
    Scalar reciprocal = select(size <= y.like(0x1p126), y.like(1) / y, y.like(std::nan("")));
    // Below these, the remainder or the quotient would be subnormal.
    Scalar smallestSafe = maximum(size * y.like(0x1p-125), y.like(0x1p-101));
    // A zero comes out with the right sign only under a positive divisor.
    Scalar less = select(y.like(0) < y, one, one.like(0));
    return {reciprocal, less, rankOf(smallestSafe, less)};
  }
};

/// The GPU's division is long and has a call, so there is one in a loop, and the operands queue up.
ValueRange divideInTurn(Emitter &b, ArrayRef<DivFOp> run) {
  const auto dividends = llvm::map_to_vector(run, [](DivFOp x) { return x.getLhs(); });
  auto divisors = llvm::map_to_vector(run, [](DivFOp x) { return x.getRhs(); });
  if (llvm::all_equal(divisors))
    divisors.resize(1);
  const Scalar zero = Scalar::integer(b, b.getI32Type(), 0);
  auto takeFirst = [&](OpBuilder &inner, Location at, Value, ValueRange queues) {
    SmallVector<Value> next = queues;
    next.front() = DivFOp::create(inner, at, queues.front(), queues[run.size()]);
    std::rotate(next.begin(), next.begin() + 1, next.begin() + std::ssize(run));
    std::rotate(next.begin() + std::ssize(run), next.begin() + std::ssize(run) + 1, next.end());
    scf::YieldOp::create(inner, at, next);
  };
  const Value count = zero.like(double(run.size())), step = zero.like(1);
  const auto queues = llvm::to_vector_of<Value>(llvm::concat<const Value>(dividends, divisors));
  return scf::ForOp::create(b, zero, count, step, queues, takeFirst)
      .getResults()
      .take_front(run.size());
}

void rewrite(ArrayRef<DivFOp> run, DenseMap<Value, Divisor> &divisors) {
  Emitter b(run.front()->getLoc(), run.front());
  SmallVector<Value> quotients;
  Scalar isHard = Scalar::integer(b, b.getI1Type(), 0);
  for (DivFOp division : run) {
    auto [entry, isNew] = divisors.try_emplace(division.getRhs());
    if (isNew)
      entry->second = Divisor::of(division.getRhs());
    const Divisor &divisor = entry->second;
    Scalar x(b, division.getLhs()), reciprocal(b, divisor.reciprocal), rough = x * reciprocal;
    Scalar excess = multiplyAdd(rough, {b, division.getRhs()}, negate(x));
    quotients.push_back(multiplyAdd(negate(excess), reciprocal, rough));
    isHard = (rankOf(x, {b, divisor.less}) < Scalar(b, divisor.safeRank)) | isHard;
  }
  // An infinity or an overflow has left a NaN. One comparison finds it in either of two values.
  for (size_t i = 0; i < run.size(); i += 2)
    isHard = isHard | Scalar(b, arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, quotients[i],
                                                      quotients[std::min(i + 1, run.size() - 1)]));

  auto branch = scf::IfOp::create(b, ValueRange(quotients).getTypes(), isHard,
                                  /*withElseRegion=*/true);
  b.setInsertionPointToEnd(branch.thenBlock());
  scf::YieldOp::create(b, divideInTurn(b, run));
  b.setInsertionPointToEnd(branch.elseBlock());
  scf::YieldOp::create(b, quotients);
  for (auto [division, result] : llvm::zip(run, branch.getResults())) {
    division->getResult(0).replaceAllUsesWith(result);
    division->erase();
  }
}

/// Whether `next` comes right after the run, and needs none of its results.
bool continues(ArrayRef<DivFOp> run, DivFOp next) {
  return run.size() < kLongestRun && run.back()->getNextNode() == next &&
         llvm::none_of(
             run,
             [&](DivFOp earlier) {
               return llvm::is_contained(next->getOperands(), earlier.getResult());
             });
}

struct ShareReciprocals : impl::ShareReciprocalsBase<ShareReciprocals> {
  void runOnOperation() override {
    SmallVector<SmallVector<DivFOp>> runs;
    for (DivFOp division : gpu::collect<DivFOp>(getOperation())) {
      if (!sharesItsDivisor(division))
        continue;
      if (runs.empty() || !continues(runs.back(), division))
        runs.emplace_back();
      runs.back().push_back(division);
    }
    DenseMap<Value, Divisor> divisors;
    for (ArrayRef<DivFOp> run : runs)
      if (run.size() >= kShortestRun)
        rewrite(run, divisors);
  }
};

} // namespace
} // namespace solder
