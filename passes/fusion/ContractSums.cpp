#include "passes/Passes.h"
#include "passes/analysis/Products.h"
#include "passes/emit/Scalar.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

using namespace mlir;
using namespace solder::expr;

namespace solder {
#define GEN_PASS_DEF_CONTRACTSUMS
#include "passes/Passes.h.inc"
namespace {

/// Moves the widening of an integer factor into the product, so that no kernel stores it wide.
void takeInWidening(MapOp terms, OpOperand &factor) {
  auto view = factor.get().getDefiningOp<ViewOp>();
  auto map = view ? view.getSource().getDefiningOp<MapOp>() : nullptr;
  Operation *widening = map ? &map.getBody()->front() : nullptr;
  if (!isa_and_nonnull<arith::ExtSIOp, arith::ExtUIOp>(widening) ||
      map.getYielded() != widening->getResult(0))
    return;
  const Value source = map.getInputs()[cast<BlockArgument>(widening->getOperand(0)).getArgNumber()];
  Emitter b(view.getLoc(), terms);
  auto narrow = cast<ViewOp>(b.clone(*view));
  narrow.getSourceMutable().assign(source);
  narrow.getResult().setType(b.getType<expr::TensorType>(shapeOf(view), elementOf(source)));
  factor.set(narrow);

  BlockArgument argument = terms.getBody()->getArgument(factor.getOperandNumber());
  b.setInsertionPointToStart(terms.getBody());
  Operation *own = b.clone(*widening);
  argument.replaceAllUsesWith(own->getResult(0));
  argument.setType(elementOf(source));
  own->setOperand(0, argument);
  for (Operation *op : {view.getOperation(), map.getOperation()})
    if (op->use_empty())
      op->erase();
}

struct ContractSums : impl::ContractSumsBase<ContractSums> {
  using ContractSumsBase::ContractSumsBase;

  void runOnOperation() override {
    for (ReduceOp sum : getOperation().getOps<ReduceOp>()) {
      auto terms = sum.getSource().getDefiningOp<MapOp>();
      if (sum.getKind() != Reduction::sum || !terms || !terms->hasOneUse())
        continue;
      Emitter b(terms.getLoc(), terms);
      contractible({b, terms.getYielded()}, tf32 && elementOf(terms).isF32());
      if (reuseOf(sum))
        for (OpOperand &factor : terms->getOpOperands())
          takeInWidening(terms, factor);
    }
  }
};

} // namespace
} // namespace solder
