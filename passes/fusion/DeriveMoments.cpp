// A sum of n equal numbers, divided by n, need not give that number back, and a norm then blows the
// difference up. So a mean that belongs to a variance is computed with it, by one reduction.

#include "dialects/expr/ExprOps.h"
#include "passes/Passes.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/IR/Matchers.h>

using namespace mlir;
using namespace solder::expr;

namespace solder {
#define GEN_PASS_DEF_DERIVEMOMENTS
#include "passes/Passes.h.inc"
namespace {

/// Which of the results of the reduction `moments`.
enum Moment : uint8_t { kMean, kSquares };

/// The op that a map yields, if it has this type.
template <typename Op> Op yieldedBy(Value tensor) {
  auto map = tensor ? tensor.getDefiningOp<MapOp>() : nullptr;
  return map ? map.getYielded().getDefiningOp<Op>() : nullptr;
}

/// The tensor that a map's block argument stands for. Null for another scalar.
Value inputFor(Value scalar) {
  auto argument = dyn_cast<BlockArgument>(scalar);
  return argument ? argument.getOwner()->getParentOp()->getOperand(argument.getArgNumber())
                  : Value();
}

/// The tensor behind any views, and the index into it.
std::pair<Value, Formulas> behindViews(Value tensor, Formulas index) {
  while (auto view = tensor.getDefiningOp<ViewOp>()) {
    if (view.getPositions())
      break;
    index = substitute(view.getIndex(), index);
    tensor = view.getSource();
  }
  return {tensor, index};
}

bool isCountOf(ReduceOp sum, Value number) {
  Formula count = 1;
  for (int axis : sum.getAxes())
    count = count * shapeOf(sum.getSource())[axis];
  if (auto conversion = number.getDefiningOp<arith::SIToFPOp>()) {
    auto size = conversion.getIn().getDefiningOp<EvalOp>();
    return size && size.getFormula() == count;
  }
  APFloat constant(0.0);
  return count.isConstant() && matchPattern(number, m_ConstantFloat(&constant)) &&
         constant.isExactlyValue(double(count.constantTerm()));
}

/// A tensor that is `sum(x) / n`, perhaps with the sum's axes put back.
struct Mean {
  Value quotient, dividend;
  ReduceOp sum;
};

std::optional<Mean> matchMean(Value tensor) {
  auto division = yieldedBy<arith::DivFOp>(tensor);
  Value dividend = division ? inputFor(division.getLhs()) : Value();
  if (!dividend)
    return std::nullopt;
  auto view = dividend.getDefiningOp<ViewOp>();
  auto sum = (view ? Value(view.getSource()) : dividend).getDefiningOp<ReduceOp>();
  if (!sum || sum.getKind() != Reduction::sum || !isCountOf(sum, division.getRhs()))
    return std::nullopt;
  return Mean{tensor, dividend, sum};
}

/// Whether `centres` gives each element of the sum's source the mean that it went into.
bool spreadsBack(Mean mean, Value centres) {
  Formulas index = indexOf(shapeOf(centres)), kept = index;
  for (int axis : llvm::reverse(mean.sum.getAxes()))
    kept.erase(kept.begin() + axis);
  return behindViews(mean.dividend, behindViews(centres, index).second).second == kept;
}

/// For `sum((x - mean(x))^2)`, the inner sum.
ReduceOp matchSquares(ReduceOp outer) {
  auto square = yieldedBy<arith::MulFOp>(outer.getSource());
  if (outer.getKind() != Reduction::sum || !square ||
      inputFor(square.getLhs()) != inputFor(square.getRhs()))
    return nullptr;
  auto deviation = yieldedBy<arith::SubFOp>(inputFor(square.getLhs()));
  Value centres = deviation ? inputFor(deviation.getRhs()) : Value();
  if (!centres)
    return nullptr;
  std::optional<Mean> mean = matchMean(behindViews(centres, indexOf(shapeOf(centres))).first);
  if (!mean || mean->sum.getSource() != inputFor(deviation.getLhs()) ||
      mean->sum.getAxes() != outer.getAxes() || !spreadsBack(*mean, centres))
    return nullptr;
  return mean->sum;
}

bool hasVariance(ReduceOp sum) {
  return llvm::any_of(sum.getSource().getUsers(), [&](Operation *user) {
    auto other = dyn_cast<ReduceOp>(user);
    return other && other.getKind() == Reduction::moments && other.getAxes() == sum.getAxes();
  });
}

void replaceWithMoment(Mean mean) {
  OpBuilder b(mean.quotient.getDefiningOp());
  Value result = ReduceOp::create(b, mean.sum.getLoc(), mean.sum.getType(), Reduction::moments,
                                  mean.sum.getSource(), mean.sum.getAxes(), kMean);
  if (auto view = mean.dividend.getDefiningOp<ViewOp>()) {
    Operation *copy = b.clone(*view);
    copy->setOperand(0, result);
    result = copy->getResult(0);
  }
  mean.quotient.replaceAllUsesWith(result);
}

struct DeriveMoments : impl::DeriveMomentsBase<DeriveMoments> {
  void runOnOperation() override {
    for (ReduceOp outer : getOperation().getOps<ReduceOp>()) {
      if (ReduceOp inner = matchSquares(outer)) {
        outer.setKind(Reduction::moments);
        outer.setMember(kSquares);
        outer.getSourceMutable().assign(inner.getSource());
      }
    }
    for (MapOp map : getOperation().getOps<MapOp>())
      if (std::optional<Mean> mean = matchMean(map); mean && hasVariance(mean->sum))
        replaceWithMoment(*mean);
  }
};

} // namespace
} // namespace solder
