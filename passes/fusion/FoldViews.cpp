#include "dialects/expr/ExprOps.h"
#include "passes/Passes.h"
#include "passes/fusion/Placement.h"

using namespace mlir;
using namespace solder::expr;

namespace solder {
#define GEN_PASS_DEF_FOLDVIEWS
#include "passes/Passes.h.inc"
namespace {

/// Reshapes with a transpose between them don't cancel. Their quotients nest, and the formulas and
/// their coefficients grow exponentially.
bool hasNestedQuotient(const Formula &formula) {
  bool found = false;
  formula.walk([&](const Atom &atom) { found |= fusion::hasQuotient(atom.lhs); });
  return found;
}

struct FoldViews : impl::FoldViewsBase<FoldViews> {
  void runOnOperation() override {
    for (ViewOp view : getOperation().getOps<ViewOp>()) {
      if (auto inner = view.getSource().getDefiningOp<ViewOp>(); inner && !inner.getPositions()) {
        if (Formulas index = substitute(inner.getIndex(), view.getIndex());
            llvm::none_of(index, hasNestedQuotient)) {
          view.setIndex(index);
          view.getSourceMutable().assign(inner.getSource());
        }
      }
      if (!view.getPositions() && view.getType() == view.getSource().getType() &&
          view.getIndex() == indexOf(shapeOf(view)))
        view.replaceAllUsesWith(view.getSource());
    }
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*getOperation().getBody())))
      if (isOpTriviallyDead(&op))
        op.erase();
  }
};

} // namespace
} // namespace solder
