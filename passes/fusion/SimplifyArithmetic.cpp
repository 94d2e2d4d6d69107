#include "dialects/expr/ExprOps.h"
#include "passes/Passes.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>

using namespace mlir;
using namespace solder::expr;
using arith::FastMathFlags;

namespace solder {
#define GEN_PASS_DEF_SIMPLIFYARITHMETIC
#include "passes/Passes.h.inc"
namespace {

void allow(Operation *op, FastMathFlags flags) {
  if (auto real = dyn_cast<arith::ArithFastMathInterface>(op))
    op->setAttr(real.getFastMathAttrName(),
                arith::FastMathFlagsAttr::get(op->getContext(),
                                              real.getFastMathFlagsAttr().getValue() | flags));
}

/// The scalar inside a map that stands for this operand.
Value argumentOf(OpOperand &use) {
  return cast<MapOp>(use.getOwner()).getBody()->getArgument(use.getOperandNumber());
}

/// A mean is divided once for a whole row, so it may as well be exact.
bool isMean(MapOp map, Operation &division) {
  auto argument = dyn_cast<BlockArgument>(division.getOperand(0));
  Value sum = argument ? map.getInputs()[argument.getArgNumber()] : Value();
  if (auto view = sum ? sum.getDefiningOp<ViewOp>() : nullptr)
    sum = view.getSource();
  return sum && sum.getDefiningOp<ReduceOp>();
}

/// Works backwards, so that what is known of a value's users is known first.
class Analysis {
public:
  void visit(Operation *op) {
    auto map = dyn_cast<MapOp>(op);
    if (op->getNumResults() == 1)
      classify(op->getResult(0));
    if (!map)
      return;
    for (Operation &scalar : llvm::reverse(map.getBody()->without_terminator())) {
      if (scalar.getNumResults() != 1)
        continue;
      Value result = scalar.getResult(0);
      classify(result);
      if (coarse.contains(result) && isa<math::MathDialect>(scalar.getDialect()))
        allow(&scalar, FastMathFlags::afn);
      if (isa<arith::DivFOp>(scalar) && !stepped.contains(result) && !isMean(map, scalar))
        allow(&scalar, coarse.contains(result) ? FastMathFlags::arcp | FastMathFlags::afn
                                               : FastMathFlags::arcp);
      if (isa<arith::MulFOp>(scalar) && claimsItsSum(result))
        allow(&scalar, FastMathFlags::contract);
    }
    for (Value argument : map.getBody()->getArguments())
      classify(argument);
  }

private:
  /// The value that a use merely passes its operand on as, if any.
  static Value forwarded(OpOperand &use) {
    Operation *user = use.getOwner();
    if (isa<MapOp>(user))
      return argumentOf(use);
    if (isa<YieldOp>(user))
      return user->getParentOp()->getResult(0);
    return isa<ViewOp, ConcatOp, arith::ExtFOp>(user) ? user->getResult(0) : Value();
  }

  static bool isStep(Operation *op) {
    return isa<math::FloorOp, math::CeilOp, math::RoundEvenOp, math::TruncOp, arith::CmpFOp>(op);
  }

  bool isCoarse(OpOperand &use) const {
    Operation *user = use.getOwner();
    if (Value next = forwarded(use))
      return coarse.contains(next);
    if (auto store = dyn_cast<StoreOp>(user))
      return bytesOf(store.getBuffer().getType().getElementType()) == 2;
    if (user->getNumResults() != 1 || isStep(user))
      return false;
    return (isa<arith::TruncFOp>(user) && bytesOf(user->getResult(0).getType()) == 2) ||
           coarse.contains(user->getResult(0));
  }

  void classify(Value value) {
    if (llvm::all_of(value.getUses(), [&](OpOperand &use) { return isCoarse(use); }))
      coarse.insert(value);
    // A cast to an integer begins with a comparison.
    if (llvm::any_of(value.getUses(), [&](OpOperand &use) {
          return isStep(use.getOwner()) || stepped.contains(forwarded(use));
        }))
      stepped.insert(value);
  }

  /// Whether the product's only use is a sum that no other product contracts into.
  bool claimsItsSum(Value product) {
    while (product.hasOneUse()) {
      OpOperand &use = *product.use_begin();
      Operation *user = use.getOwner();
      if (!isa<MapOp, YieldOp>(user)) {
        auto reduce = dyn_cast<ReduceOp>(user);
        return reduce ? reduce.getKind() == Reduction::sum
                      : isa<arith::AddFOp, arith::SubFOp>(user) && claimed.insert(user).second;
      }
      product = forwarded(use);
    }
    return false;
  }

  /// Values that are only seen rounded to 16 bits, and those that a step function takes directly.
  DenseSet<Value> coarse, stepped;
  DenseSet<Operation *> claimed;
};

struct SimplifyArithmetic : impl::SimplifyArithmeticBase<SimplifyArithmetic> {
  void runOnOperation() override {
    Analysis analysis;
    for (Operation &op : llvm::reverse(*getOperation().getBody()))
      analysis.visit(&op);
  }
};

} // namespace
} // namespace solder
