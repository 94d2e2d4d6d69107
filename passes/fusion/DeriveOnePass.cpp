// A sum whose terms have the factor exp(x - max(x)) needn't wait for the max. It can run with the
// max so far, and be rescaled whenever that grows.

#include "passes/fusion/DeriveOnePass.h"

#include "passes/Passes.h"
#include "passes/analysis/Combiner.h"
#include "passes/analysis/FusionAnalysis.h"
#include "passes/emit/KernelBuilder.h"
#include "passes/fusion/Residence.h"

#include <mlir/Analysis/TopologicalSortUtils.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/IR/IRMapping.h>

using namespace mlir;
using namespace solder::expr;

namespace solder {
#define GEN_PASS_DEF_DERIVEONEPASS
#include "passes/Passes.h.inc"
namespace {

/// The results of the folds that rescale.
enum Result : uint8_t { kMax, kExpSum, kCentre, kDot };

FoldOp createFold(Emitter &b, Reduction kind, Value x, Value weight = {}) {
  return FoldOp::create(b, Combiner::of(kind).resultTypes(x.getType()), kind, x, weight);
}

/// For sum(exp(x - max(x))), the max.
FoldOp matchExpSum(FoldOp sum) {
  auto exp = sum.getValue().getDefiningOp<math::ExpOp>();
  auto shifted = exp ? exp.getOperand().getDefiningOp<arith::SubFOp>() : nullptr;
  auto max = shifted ? shifted.getRhs().getDefiningOp<FoldOp>() : nullptr;
  bool matches = max && sum.getKind() == Reduction::sum && max.getKind() == Reduction::max &&
                 max.getValue() == shifted.getLhs();
  return matches ? max : nullptr;
}

/// Whether `x` is the logarithm of such a sum.
bool isLogOfExpSum(Value x, Value of) {
  auto log = x.getDefiningOp<math::LogOp>();
  auto sum = log ? log.getOperand().getDefiningOp<FoldOp>() : nullptr;
  FoldOp max = sum ? matchExpSum(sum) : nullptr;
  return max && max.getValue() == of;
}

bool isMaxOf(Value x, Value of) {
  auto max = x.getDefiningOp<FoldOp>();
  return max && max.getKind() == Reduction::max && max.getValue() == of;
}

/// The `x` of `x - max(x)`, or of its log-softmax in either spelling; else null.
Value matchShifted(Value shifted) {
  auto difference = shifted.getDefiningOp<arith::SubFOp>();
  if (!difference)
    return nullptr;
  Value x = difference.getLhs(), offset = difference.getRhs();
  if (auto inner = x.getDefiningOp<arith::SubFOp>();
      inner && isMaxOf(inner.getRhs(), inner.getLhs()) && isLogOfExpSum(offset, inner.getLhs()))
    return inner.getLhs();
  // `logsumexp` gives an infinite max as it is.
  if (auto choice = offset.getDefiningOp<arith::SelectOp>();
      choice && isMaxOf(choice.getTrueValue(), x))
    offset = choice.getFalseValue();
  auto total = offset.getDefiningOp<arith::AddFOp>();
  bool isLogSumExp = total && isMaxOf(total.getLhs(), x) && isLogOfExpSum(total.getRhs(), x);
  return isLogSumExp || isMaxOf(offset, x) ? x : nullptr;
}

/// Rewrites sum(k * exp(a) * (b ± c ...)), in which k is the same all along the row, and each of
/// a, b and c is a tensor less its max, or a log-softmax. Entropy and KL divergence are such sums.
/// Other weights could overflow or cancel in a part of the row.
class WeightedSum {
public:
  WeightedSum(FoldOp sum, const FusionAnalysis &analysis) : sum(sum), analysis(analysis) {}

  bool match() {
    if (sum.getKind() != Reduction::sum || !addFactors(sum.getValue()) || factors.size() != 2)
      return false;
    if (!isLateExp(factors[0]))
      std::swap(factors[0], factors[1]);
    if (!isLateExp(factors[0]))
      return false;
    logits = matchShifted(factors[0].getDefiningOp()->getOperand(0));
    return logits && !isLate(logits) && analysis.of(logits).column && addTerms(factors[1], false);
  }

  void rewrite() {
    Emitter b(sum.getLoc(), sum);
    IRMapping atMax, atCentres;
    Scalar dot, expSum;
    for (auto [w, isNegated] : weights) {
      FoldOp fold = createFold(b, Reduction::exp_dot, logits, w);
      atMax.map(fold.getValue(), fold.getResult(kMax));
      atCentres.map(w, fold.getResult(kCentre));
      expSum = {b, fold.getResult(kExpSum)};
      Scalar own(b, fold.getResult(kDot));
      own = isNegated ? negate(own) : own;
      dot = dot ? dot + own : own;
    }
    // The product is linear in the weights' factor, so their total can take its place.
    IRMapping replaced;
    replaced.map(factors[0], copy(b, factors[0], atMax));
    replaced.map(factors[1], Value(Scalar(b, copy(b, factors[1], atCentres)) * expSum + dot));
    Scalar total(b, copy(b, sum.getValue(), replaced));
    Formula columns = FusionOp(analysis.fusion).getColumns();
    if (!(columns - 1).isNonNegative())
      total = select({b, EvalOp::create(b, b.getI1Type(), columns - 1, ValueRange())}, total,
                     total.like(0));
    sum.getResult(0).replaceAllUsesWith(total);
  }

private:
  /// A value that the first pass has, as part of a sum.
  struct Term {
    Value value;
    bool isNegated;
  };

  bool isLate(Value x) const { return analysis.of(x).phase > 0; }
  bool isLateExp(Value x) const { return isLate(x) && x.getDefiningOp<math::ExpOp>(); }

  /// Collects the factors that vary along the row.
  bool addFactors(Value x) {
    if (!analysis.of(x).column)
      return true;
    Operation *op = x.getDefiningOp();
    bool isProduct = isa<arith::MulFOp, arith::NegFOp>(op) ||
                     (isa<arith::DivFOp>(op) && !analysis.of(op->getOperand(1)).column);
    if (isLate(x) && isProduct)
      return llvm::all_of(op->getOperands(), [&](Value operand) { return addFactors(operand); });
    factors.push_back(x);
    return factors.size() <= 2;
  }

  bool addTerms(Value x, bool isNegated) {
    constexpr size_t kMostTerms = 3;
    if (Value weight = matchShifted(x); weight && !isLate(weight) && analysis.of(weight).column) {
      weights.push_back({weight, isNegated});
      return weights.size() <= kMostTerms;
    }
    Operation *op = x.getDefiningOp();
    return isLate(x) && isa<arith::AddFOp, arith::SubFOp>(op) &&
           addTerms(op->getOperand(0), isNegated) &&
           addTerms(op->getOperand(1), isNegated != isa<arith::SubFOp>(op));
  }

  /// Computes `x` again, from what `mapping` has in place of the values that vary along the row.
  Value copy(Emitter &b, Value x, IRMapping &mapping) const {
    if (analysis.of(x).column && !mapping.contains(x)) {
      for (Value operand : x.getDefiningOp()->getOperands())
        copy(b, operand, mapping);
      b.clone(*x.getDefiningOp(), mapping);
    }
    return mapping.lookupOrDefault(x);
  }

  FoldOp sum;
  const FusionAnalysis &analysis;
  SmallVector<Value> factors;
  Value logits;
  SmallVector<Term> weights;
};

/// False if no sum was rewritten.
bool deriveWeightedSums(FusionOp fusion, const Sizes &sizes) {
  FusionAnalysis analysis(fusion, sizes);
  // Then there is another pass anyway.
  if (llvm::any_of(analysis.sinks, [&](Operation *sink) {
        return analysis.of(sink).column && analysis.of(sink).phase > 0;
      }))
    return false;
  bool changed = false;
  for (FoldOp fold : analysis.folds) {
    if (WeightedSum sum(fold, analysis); sum.match()) {
      sum.rewrite();
      noteMechanism(fusion, "one pass for a sum that a softmax weighs");
      changed = true;
    }
  }
  return changed;
}

bool deriveExpSum(FoldOp sum) {
  FoldOp max = matchExpSum(sum);
  if (!max)
    return false;
  auto folds = sum.getParentOp().getOps<FoldOp>();
  auto weighted = llvm::find_if(
      folds, [&](FoldOp fold) { return fold.getWeight() && fold.getValue() == max.getValue(); });
  Emitter b(FusedLoc::get(max.getContext(), {max.getLoc(), sum.getLoc()}), max);
  FoldOp both = weighted != folds.end() ? *weighted
                                        : createFold(b, Reduction::max_and_exp_sum, max.getValue());
  max.getResult(0).replaceAllUsesWith(both.getResult(kMax));
  sum.getResult(0).replaceAllUsesWith(both.getResult(kExpSum));
  noteMechanism(both, "one pass for a max and its sum of exponentials");
  return true;
}

struct DeriveOnePass : impl::DeriveOnePassBase<DeriveOnePass> {
  void runOnOperation() override {
    Sizes sizes(getOperation());
    for (FusionOp fusion : getOperation().getOps<FusionOp>()) {
      if (fusion.getOps<FoldOp>().empty() || keepsRowAtHand(fusion))
        continue;
      if (fusion::deriveOnePass(fusion, sizes))
        fusion.removeScheduleAttr();
    }
  }
};

} // namespace

bool fusion::deriveOnePass(FusionOp fusion, const Sizes &sizes) {
  bool isWeighted = deriveWeightedSums(fusion, sizes), changed = isWeighted;
  for (FoldOp fold : llvm::to_vector(fusion.getOps<FoldOp>()))
    changed |= deriveExpSum(fold);
  if (isWeighted)
    sortTopologically(fusion.getBody());
  eraseDeadOps(fusion);
  return changed;
}

} // namespace solder
