// A loss over a vocabulary or a nearest centre reduces the rows of a product, and so does a second
// product. If that takes one pass, the first product can be an `expr.dot` within each of its
// points, and need never be stored.

#include "passes/Passes.h"
#include "passes/emit/Scalar.h"
#include "passes/fusion/DeriveOnePass.h"
#include "passes/fusion/Inline.h"
#include "passes/gpu/tile/TiledProduct.h"

using namespace mlir;
using namespace solder::expr;

namespace solder {
#define GEN_PASS_DEF_FOLDPRODUCTS
#include "passes/Passes.h.inc"
namespace {

/// A read of one element of the row, such as the target's logit, becomes the largest of the row
/// with all others hidden.
void foldPicks(FusionOp fusion, FusionOp producer) {
  for (ReadOp pick : llvm::to_vector(fusion.getOps<ReadOp>())) {
    WriteOp write = fusion::writerOf(pick.getBuffer());
    if (!write || write->getParentOp() != producer || pick.getPositions().size() != 1 ||
        !pick.getGuards().empty() || !isa<FloatType>(pick.getType()) ||
        pick.getAddress().uses(FusionOp::kColumn))
      continue;
    bool spansRow = false;
    pick.getAddress().walk([&](const Atom &atom) {
      spansRow |= atom.kind == Atom::Kind::variable && atom.id == FusionOp::kFirstPosition &&
                  atom.lhs == fusion.getColumns();
    });
    if (!spansRow)
      continue;
    Emitter b(pick.getLoc(), pick);
    const Formula address =
        substitute(pick.getAddress(), {fusion.row(), fusion.column(), fusion.column()});
    const Scalar read(b, ReadOp::create(b, pick.getType(), pick.getBuffer(), address, ValueRange(),
                                        Formulas(), Value()));
    const Scalar each = isNarrowFloat(pick.getType()) ? read.to(b.getF32Type()) : read;
    const Scalar column(b, EvalOp::create(b, b.getI64Type(), fusion.column(), ValueRange()));
    const Value hidden =
        select(column == column.with(pick.getPositions().front()), each, each.like(-kInfinity));
    auto largest = FoldOp::create(b, each.type(), Reduction::max, hidden, Value());
    pick.replaceAllUsesWith(Value(each.with(largest.getResult(0)).to(pick.getType())));
    pick.erase();
  }
}

struct FoldProducts : impl::FoldProductsBase<FoldProducts> {
  void runOnOperation() override {
    Sizes sizes(getOperation());
    for (FusionOp last : llvm::make_early_inc_range(getOperation().getOps<FusionOp>()))
      if (!last.getOps<FoldOp>().empty() && last.getOps<DotOp>().empty())
        fold(last, sizes);
  }

  static void fold(FusionOp last, Sizes &sizes) {
    FusionOp first = fusion::findProducer(last, [&](FusionOp other) {
      return other.getColumns().isConstant() && other.getOps<DotOp>().empty() &&
             llvm::hasSingleElement(other.getOps<FoldOp>()) &&
             gpu::TiledProduct::find({other, sizes}, sizes);
    });
    if (!first)
      return;
    fusion::absorb(last, first, sizes, [&](FusionOp whole) {
      foldPicks(whole, first);
      if (failed(fusion::inlineProducer(whole, first, /*asDots=*/true, sizes)))
        return false;
      fusion::mergeEqualOps(whole);
      fusion::deriveOnePass(whole, sizes);
      const auto tiled = gpu::TiledProduct::findLarge({whole, sizes}, sizes);
      // `--chain-products` has taken the softmaxes whose weights may be rounded.
      if (!tiled || tiled->hasSoftmax)
        return false;
      // No element of the product may be computed more than once.
      const Formula points =
          tiled->outer.extent() * tiled->rows().extent() * tiled->columns().extent();
      return points == first.getRows();
    });
  }
};

} // namespace
} // namespace solder
