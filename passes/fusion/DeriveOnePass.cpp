#include "passes/Passes.h"
#include "passes/schedule/Schedule.h"
#include "passes/support/FusionAnalysis.h"
#include "passes/support/KernelBuilder.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/IR/Matchers.h>

using namespace mlir;
using namespace solder::expr;

namespace solder {
#define GEN_PASS_DEF_DERIVEONEPASS
#include "passes/Passes.h.inc"
namespace {

/// The fold of this kind over `x` that gave `value`, if one did.
FoldOp foldOf(Value value, Reduction kind, Value x) {
  auto fold = value.getDefiningOp<FoldOp>();
  return fold && fold.getKind() == kind && fold.getValue() == x ? fold : nullptr;
}

/// For sum(exp(x - max(x))), the max.
FoldOp matchExpSum(FoldOp sum) {
  auto exp = sum.getValue().getDefiningOp<math::ExpOp>();
  auto shifted = exp ? exp.getOperand().getDefiningOp<arith::SubFOp>() : nullptr;
  return shifted ? foldOf(shifted.getRhs(), Reduction::max, shifted.getLhs()) : nullptr;
}

bool isLength(Value value, FusionOp fusion) {
  if (auto conversion = value.getDefiningOp<arith::SIToFPOp>()) {
    auto size = conversion.getIn().getDefiningOp<EvalOp>();
    return size && size.getFormula() == fusion.getColumns();
  }
  APFloat constant(0.0);
  std::optional<int64_t> length = fusion.getColumns().asConstant();
  return length && matchPattern(value, m_ConstantFloat(&constant)) &&
         constant.isExactlyValue(double(*length));
}

/// For sum((x - sum(x) / n)^2), the inner sum.
FoldOp matchDeviation(FoldOp sum) {
  auto square = sum.getValue().getDefiningOp<arith::MulFOp>();
  if (!square || square.getLhs() != square.getRhs())
    return nullptr;
  auto deviation = square.getLhs().getDefiningOp<arith::SubFOp>();
  auto mean = deviation ? deviation.getRhs().getDefiningOp<arith::DivFOp>() : nullptr;
  if (!mean || !isLength(mean.getRhs(), sum->getParentOfType<FusionOp>()))
    return nullptr;
  return foldOf(mean.getLhs(), Reduction::sum, deviation.getLhs());
}

void derive(FoldOp second) {
  if (second.getKind() != Reduction::sum)
    return;
  FoldOp max = matchExpSum(second), first = max ? max : matchDeviation(second);
  if (!first)
    return;
  OpBuilder b(first);
  Type type = first.getValue().getType();
  auto pair = FoldOp::create(
      b, b.getFusedLoc({first.getLoc(), second.getLoc()}), TypeRange{type, type},
      max ? Reduction::max_and_exp_sum : Reduction::sum_and_deviation, first.getValue());
  first.getResult(0).replaceAllUsesWith(pair.getResult(0));
  second.getResult(0).replaceAllUsesWith(pair.getResult(1));
  pair->getParentOp()->removeAttr(kScheduleAttr);
  noteMechanism(pair, max ? "one pass for a max and its sum of exponentials"
                          : "one pass for a mean and its variance (Welford)");
}

/// There a second pass costs less than rescaling does.
bool staysInRegisters(FusionOp fusion) {
  std::optional<Schedule> schedule = scheduleOf(fusion);
  return schedule && schedule->keep == Schedule::Keep::registers && schedule->parts == 1;
}

struct DeriveOnePass : impl::DeriveOnePassBase<DeriveOnePass> {
  void runOnOperation() override {
    for (FusionOp fusion : getOperation().getOps<FusionOp>()) {
      if (fusion->hasAttr(kRowInCacheAttr) || staysInRegisters(fusion))
        continue;
      llvm::for_each(llvm::to_vector(fusion.getOps<FoldOp>()), derive);
      eraseDeadOps(fusion);
    }
  }
};

} // namespace
} // namespace solder
