#include "passes/analysis/Products.h"

#include "passes/emit/Scalar.h"

#include <llvm/ADT/SetVector.h>
#include <mlir/Dialect/Arith/IR/Arith.h>

using namespace mlir;
using namespace solder::expr;

namespace solder {
namespace {

/// Above the fusion's own variables, and with room for a bit each in `Formula::variables`.
constexpr int kFirstDigit = 32;
constexpr size_t kMostDigits = 16;

/// For each op, the variables that it may vary with, if each digit of the row is one.
using Variables = DenseMap<Operation *, uint64_t>;
Variables variablesUsed(FusionOp fusion, ArrayRef<Digit> digits) {
  Formula row;
  for (auto [number, digit] : llvm::enumerate(digits))
    row = row + Formula::variable(kFirstDigit + int(number), digit.extent) * digit.weight;
  Variables used;
  for (Operation &op : *fusion.getBody()) {
    uint64_t own = 0;
    for (const Formula &formula : formulasOf(&op))
      own |= substitute(formula, row).variables();
    for (Value operand : op.getOperands())
      own |= used.lookup(operand.getDefiningOp());
    used[&op] = own;
  }
  return used;
}

/// The two factors of a fold that the first pass can sum; else nulls.
std::array<Value, 2> factorsOf(FoldOp fold, const FusionAnalysis &analysis) {
  std::array<Value, 2> factors;
  if (Operation *terms = termsOf(fold.getValue()); analysis.dot)
    factors = {fold.getValue(), fold.getWeight()};
  else if (terms && fold.getKind() == Reduction::sum)
    factors = {terms->getOperand(0), terms->getOperand(1)};
  auto isEarly = [&](Value x) { return x && analysis.of(x).column && analysis.of(x).phase == 0; };
  return llvm::all_of(factors, isEarly) ? factors : std::array<Value, 2>();
}

std::optional<Products::Scores> findScores(const FusionAnalysis &analysis, const Variables &used) {
  DotOp dot = analysis.dot;
  FoldOp fold = analysis.folds.front();
  auto usesColumn = [&](Value x) {
    return (used.lookup(x.getDefiningOp()) >> FusionOp::kColumn & 1) != 0;
  };
  auto needsDot = [&](Value x) {
    return llvm::is_contained(Products::Side{.factors = {x}}.coneIn(analysis), dot);
  };
  Products::Scores scores{dot, dot.getStep().getDefiningOp(), dot.getLhs(), dot.getRhs()};
  if (usesColumn(scores.query))
    std::swap(scores.query, scores.key);
  if (analysis.folds.size() != 1 || !llvm::hasSingleElement(dot.getParentOp().getOps<DotOp>()) ||
      usesColumn(scores.query) || !needsDot(fold.getValue()) || needsDot(fold.getWeight()))
    return std::nullopt;
  return scores;
}

} // namespace

Operation *termsOf(Value x) {
  return x.getDefiningOp<arith::MulIOp>() ? x.getDefiningOp() : contractibleProduct(x);
}

std::optional<std::array<Formula, 2>> reuseOf(ReduceOp sum) {
  auto terms = sum.getSource().getDefiningOp<MapOp>();
  auto isWork = [](Operation &op) { return !isa<arith::ExtSIOp, arith::ExtUIOp, YieldOp>(op); };
  if (sum.getKind() != Reduction::sum || !terms || !terms->hasOneUse() ||
      terms.getInputs().size() != 2 || llvm::count_if(*terms.getBody(), isWork) != 1 ||
      !isa_and_nonnull<arith::MulFOp, arith::MulIOp>(terms.getYielded().getDefiningOp()))
    return std::nullopt;
  const Formulas shape = shapeOf(terms);
  std::array<Formula, 2> reuse = {1, 1};
  for (auto [factor, count] : llvm::zip(terms.getInputs(), reuse)) {
    auto view = factor.getDefiningOp<ViewOp>();
    if (!view || view.getPositions())
      continue;
    auto uses = [&](int axis) {
      return llvm::any_of(view.getIndex(), [&](const Formula &x) { return x.uses(axis); });
    };
    if (llvm::none_of(sum.getAxes(), uses))
      return std::nullopt;
    for (int axis = 0; axis < std::ssize(shape); ++axis)
      if (!uses(axis) && !llvm::is_contained(sum.getAxes(), axis))
        count = count * shape[axis];
  }
  return reuse[0] == 1 && reuse[1] == 1 ? std::nullopt : std::optional(reuse);
}

Formula ProductAxis::extent() const {
  Formula count = 1;
  for (const Digit &digit : digits)
    count = count * digit.extent;
  return count;
}

SmallVector<Value> Products::Side::distinctFactors() const {
  return llvm::to_vector(llvm::SetVector<Value>(factors.begin(), factors.end()));
}

size_t Products::Side::placeOf(size_t fold) const {
  const SmallVector<Value> distinct = distinctFactors();
  return llvm::find(distinct, factors[fold]) - distinct.begin();
}

SmallVector<Operation *> Products::Side::coneIn(const FusionAnalysis &analysis) const {
  auto roots = llvm::map_to_vector(factors, [](Value x) { return x.getDefiningOp(); });
  llvm::SetVector<Operation *> cone(llvm::from_range, analysis.coneOf(roots));
  cone.insert_range(roots);
  return llvm::to_vector(cone);
}

const Access *Products::Side::guideIn(const FusionAnalysis &analysis) const {
  const SmallVector<Operation *> cone = coneIn(analysis);
  const Access *guide = nullptr;
  for (const Access &access : analysis.accesses)
    if (analysis.of(access.op).column && llvm::is_contained(cone, access.op) &&
        (!guide || access.traffic > guide->traffic))
      guide = &access;
  return guide;
}

bool Products::Side::isCostlyToGather(const FusionAnalysis &analysis, const Digit &digit,
                                      const Formula &other, Sizes &sizes) const {
  constexpr int64_t kWidestStride = 2, kFewUses = 63;
  const Access *guide = guideIn(analysis);
  return guide && std::abs(analysis.strideOf(*guide, FusionOp::kColumn)) > kWidestStride &&
         analysis.strideOf(*guide, FusionOp::kRow, digit.weight) != 1 &&
         sizes.atMost(other, kFewUses);
}

std::optional<Products> Products::find(const FusionAnalysis &analysis) {
  FusionOp fusion = analysis.fusion;
  auto needsOrder = [](UpdateOp update) { return needsOwnRows(update.getCollisions()); };
  if (analysis.folds.empty() || fusion.getWalkers() || (analysis.isOrdered() && !analysis.dot) ||
      llvm::any_of(analysis.updates, needsOrder) ||
      llvm::any_of(analysis.sinks, [&](Operation *sink) { return analysis.of(sink).column; }) ||
      llvm::any_of(analysis.folds, [&](FoldOp fold) { return !factorsOf(fold, analysis)[0]; }))
    return std::nullopt;
  const SmallVector<Digit> digits = analysis.digitsOf(FusionOp::kRow);
  if (digits.size() > kMostDigits || ProductAxis{digits}.extent() != fusion.getRows())
    return std::nullopt;
  const Variables used = variablesUsed(fusion, digits);
  auto digitsOf = [&](Value x) { return used.lookup(x.getDefiningOp()) >> kFirstDigit; };

  Products products;
  std::array<uint64_t, 2> varying = {};
  for (FoldOp fold : analysis.folds) {
    std::array<Value, 2> factors = factorsOf(fold, analysis);
    auto sharedIf = [&](int first) {
      return std::popcount((varying[0] | digitsOf(factors[first])) &
                           (varying[1] | digitsOf(factors[1 - first])));
    };
    if (sharedIf(1) < sharedIf(0))
      std::swap(factors[0], factors[1]);
    for (int side : {0, 1}) {
      varying[side] |= digitsOf(factors[side]);
      products.sides[side].factors.push_back(factors[side]);
    }
  }
  if (analysis.dot) {
    products.scores = findScores(analysis, used);
    if (!products.scores)
      return std::nullopt;
    varying[1] |= digitsOf(products.scores->key);
  }
  for (auto [number, digit] : llvm::enumerate(digits)) {
    const bool first = (varying[0] >> number & 1) != 0, second = (varying[1] >> number & 1) != 0;
    (first && second ? products.batch : products.sides[second ? 1 : 0].axis)
        .digits.push_back(digit);
  }
  if (products.batch.digits.size() == digits.size())
    return std::nullopt;
  return products;
}

} // namespace solder
