#include "dialects/expr/ExprOps.h"
#include "passes/Passes.h"

using namespace mlir;
using namespace solder::expr;

namespace solder {
#define GEN_PASS_DEF_FOLDVIEWS
#include "passes/Passes.h.inc"
namespace {

/// Reshapes with transposes between them don't cancel, and their formulas grow exponentially.
bool isSmall(const Formulas &index) {
  constexpr int kMaxAtoms = 48;
  int atoms = 0;
  for (const Formula &formula : index)
    formula.walk([&](const Atom &atom) { atoms += atom.variables != 0; });
  return atoms <= kMaxAtoms;
}

struct FoldViews : impl::FoldViewsBase<FoldViews> {
  void runOnOperation() override {
    for (ViewOp view : getOperation().getOps<ViewOp>()) {
      if (auto inner = view.getSource().getDefiningOp<ViewOp>(); inner && !inner.getPositions()) {
        if (Formulas index = substitute(inner.getIndex(), view.getIndex()); isSmall(index)) {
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
