// A product, a softmax along its rows and a product with that are three fusions, which pass a score
// for each row and column through memory. Put into the last, the first two make it three passes
// over its columns. But the softmax's shift and its divisor are the same all along a row, so they
// can wait until after the sum, and one pass is enough.

#include "passes/Passes.h"
#include "passes/analysis/Combiner.h"
#include "passes/fusion/Inline.h"
#include "passes/gpu/product/Schedule.h"
#include "passes/gpu/tile/TiledProduct.h"

#include <mlir/Analysis/TopologicalSortUtils.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>

using namespace mlir;
using namespace solder::expr;

namespace solder {
#define GEN_PASS_DEF_CHAINPRODUCTS
#include "passes/Passes.h.inc"
namespace {

bool hasFolds(FusionOp fusion, ArrayRef<Reduction> kinds) {
  return llvm::equal(llvm::map_range(fusion.getOps<FoldOp>(), [](FoldOp x) { return x.getKind(); }),
                     kinds);
}

/// The ops of exp(x - max(x)) / sum(exp(x - max(x))), rounded to `format`.
struct Softmax {
  FoldOp max, total;
  Type format;

  static std::optional<Softmax> match(Value weight) {
    auto widening = weight.getDefiningOp<arith::ExtFOp>();
    auto rounding = widening ? widening.getIn().getDefiningOp<arith::TruncFOp>() : nullptr;
    // Rounding again changes nothing.
    if (auto again = rounding ? rounding.getIn().getDefiningOp<arith::ExtFOp>() : nullptr;
        again && again.getIn().getType() == rounding.getType())
      return match(again);
    auto quotient = rounding ? rounding.getIn().getDefiningOp<arith::DivFOp>() : nullptr;
    auto total = quotient ? quotient.getRhs().getDefiningOp<FoldOp>() : nullptr;
    auto exp = quotient ? quotient.getLhs().getDefiningOp<math::ExpOp>() : nullptr;
    auto shifted = exp ? exp.getOperand().getDefiningOp<arith::SubFOp>() : nullptr;
    auto max = shifted ? shifted.getRhs().getDefiningOp<FoldOp>() : nullptr;
    if (!total || total.getKind() != Reduction::sum || total.getValue() != exp || !max ||
        max.getKind() != Reduction::max || max.getValue() != shifted.getLhs())
      return std::nullopt;
    return Softmax{max, total, rounding.getType()};
  }
};

/// Makes one fold of the last one, a product, and the two of the softmax that is its factor. Gives
/// the format of the softmax, or null if there is none.
Type deriveOnePass(FusionOp fusion) {
  auto isProduct = [](FoldOp fold) { return contractibleProduct(fold.getValue()); };
  const auto products = llvm::filter_to_vector(fusion.getOps<FoldOp>(), isProduct);
  if (products.size() != 1)
    return nullptr;
  FoldOp product = products.front();
  Operation *terms = product.getValue().getDefiningOp();
  for (int side : {0, 1}) {
    std::optional<Softmax> softmax = Softmax::match(terms->getOperand(side));
    if (!softmax)
      continue;
    Emitter b(FusedLoc::get(fusion.getContext(), {softmax->max.getLoc(), softmax->total.getLoc(),
                                                  terms->getLoc(), product.getLoc()}),
              product);
    const Value score = softmax->max.getValue();
    auto fold = FoldOp::create(b, Combiner::of(Reduction::exp_dot).resultTypes(score.getType()),
                               Reduction::exp_dot, score, terms->getOperand(1 - side));
    const Scalar total(b, fold.getResult(1)), centre(b, fold.getResult(2)),
        dot(b, fold.getResult(3));
    product.getResult(0).replaceAllUsesWith(approximateIf(true, dot / total) + centre);
    softmax->max.getResult(0).replaceAllUsesWith(fold.getResult(0));
    softmax->total.getResult(0).replaceAllUsesWith(total);
    eraseDeadOps(fusion);
    return sortTopologically(fusion.getBody()) ? softmax->format : nullptr;
  }
  return nullptr;
}

struct ChainProducts : impl::ChainProductsBase<ChainProducts> {
  void runOnOperation() override {
    Sizes sizes(getOperation());
    for (FusionOp last : llvm::make_early_inc_range(getOperation().getOps<FusionOp>()))
      if (hasFolds(last, Reduction::sum))
        chain(last, sizes);
  }

  static void chain(FusionOp last, Sizes &sizes) {
    FusionOp softmax = fusion::findProducer(last, [&](FusionOp other) {
      return other.getColumns() == last.getColumns() &&
             hasFolds(other, {Reduction::max, Reduction::sum});
    });
    if (!softmax || !Products::find({last, sizes}))
      return;
    auto productBefore = [&](FusionOp reader) {
      return fusion::findProducer(reader, [&](FusionOp other) {
        return hasFolds(other, Reduction::sum) && other.getColumns().isConstant() &&
               gpu::HalfProducts::find({other, sizes});
      });
    };
    // A mask that takes kernels of its own may have parted the score from the product.
    SmallVector<FusionOp> producers = {softmax};
    if (!productBefore(softmax))
      if (FusionOp score = fusion::findProducer(softmax, [&](FusionOp other) {
            return fusion::isMap(other) && productBefore(other);
          }))
        producers.insert(producers.begin(), score);
    FusionOp first = productBefore(producers.front());
    if (!first)
      return;
    producers.insert(producers.begin(), first);
    fusion::absorb(last, producers, sizes, [&](FusionOp whole) {
      for (FusionOp producer : llvm::reverse(producers))
        if (failed(fusion::inlineProducer(whole, producer, /*asDots=*/producer == first, sizes)))
          return false;
      fusion::mergeEqualOps(whole);
      const Type format = deriveOnePass(whole);
      if (!format)
        return false;
      const auto tiled = gpu::TiledProduct::findLarge({whole, sizes}, sizes);
      return tiled ? tiled->format.element == format : gpu::canChain(whole, format, sizes);
    });
  }
};

} // namespace
} // namespace solder
