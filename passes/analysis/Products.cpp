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

/// For each op, a bit for each digit of the row that it may vary with.
DenseMap<Operation *, uint64_t> digitsUsed(FusionOp fusion, ArrayRef<Digit> digits) {
  Formula row;
  for (auto [number, digit] : llvm::enumerate(digits))
    row = row + Formula::variable(kFirstDigit + int(number), digit.extent) * digit.weight;
  DenseMap<Operation *, uint64_t> used;
  for (Operation &op : *fusion.getBody()) {
    uint64_t own = 0;
    for (const Formula &formula : formulasOf(&op))
      own |= substitute(formula, row).variables() >> kFirstDigit;
    for (Value operand : op.getOperands())
      own |= used.lookup(operand.getDefiningOp());
    used[&op] = own;
  }
  return used;
}

bool onlySumsProducts(const FusionAnalysis &analysis) {
  auto isProduct = [&](FoldOp fold) {
    Operation *terms = contractibleProduct(fold.getValue());
    return fold.getKind() == Reduction::sum && terms &&
           analysis.of(fold.getOperation()).phase == 0 &&
           llvm::all_of(terms->getOperands(), [&](Value x) { return analysis.of(x).column; });
  };
  return !analysis.folds.empty() && llvm::all_of(analysis.folds, isProduct) &&
         !analysis.isOrdered() && !FusionOp(analysis.fusion).getWalkers() &&
         llvm::none_of(analysis.sinks, [&](Operation *sink) { return analysis.of(sink).column; });
}

} // namespace

std::optional<std::array<Formula, 2>> reuseOf(ReduceOp sum) {
  auto terms = sum.getSource().getDefiningOp<MapOp>();
  if (sum.getKind() != Reduction::sum || !terms || !terms->hasOneUse() ||
      terms.getInputs().size() != 2 || terms.getBody()->getOperations().size() != 2 ||
      !terms.getYielded().getDefiningOp<arith::MulFOp>())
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

std::optional<Products> Products::find(const FusionAnalysis &analysis) {
  if (!onlySumsProducts(analysis))
    return std::nullopt;
  const SmallVector<Digit> digits = analysis.digitsOf(FusionOp::kRow);
  if (digits.size() > kMostDigits ||
      ProductAxis{digits}.extent() != FusionOp(analysis.fusion).getRows())
    return std::nullopt;
  const DenseMap<Operation *, uint64_t> used = digitsUsed(analysis.fusion, digits);

  Products products;
  std::array<uint64_t, 2> varying = {};
  for (FoldOp fold : analysis.folds) {
    Operation *terms = fold.getValue().getDefiningOp();
    std::array<Value, 2> factors = {terms->getOperand(0), terms->getOperand(1)};
    auto usedBy = [&](int side) { return used.lookup(factors[side].getDefiningOp()); };
    auto sharedIf = [&](int first) {
      return std::popcount((varying[0] | usedBy(first)) & (varying[1] | usedBy(1 - first)));
    };
    if (sharedIf(1) < sharedIf(0))
      std::swap(factors[0], factors[1]);
    for (int side : {0, 1}) {
      varying[side] |= usedBy(side);
      products.sides[side].factors.push_back(factors[side]);
    }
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
