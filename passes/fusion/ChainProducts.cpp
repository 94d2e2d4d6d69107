// A product, a softmax along its rows and a product with that are three fusions, which pass a score
// for each row and column through memory. Put into the last, the first two make it three passes
// over its columns. But the softmax's shift and its divisor are the same all along a row, so they
// can wait until after the sum, and one pass is enough.

#include "passes/Passes.h"
#include "passes/analysis/Combiner.h"
#include "passes/fusion/Inline.h"
#include "passes/gpu/product/Schedule.h"

#include <llvm/ADT/SetVector.h>
#include <mlir/Analysis/TopologicalSortUtils.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/IR/Dominance.h>
#include <mlir/IR/PatternMatch.h>
#include <mlir/Transforms/CSE.h>

using namespace mlir;
using namespace solder::expr;

namespace solder {
#define GEN_PASS_DEF_CHAINPRODUCTS
#include "passes/Passes.h.inc"
namespace {

/// The first fusion that `fusion` reads from, and that `isWanted` picks.
FusionOp findProducer(FusionOp fusion, function_ref<bool(FusionOp)> isWanted) {
  for (ReadOp read : fusion.getOps<ReadOp>())
    if (WriteOp write = fusion::writerOf(read.getBuffer()); write && isWanted(write.getParentOp()))
      return write.getParentOp();
  return nullptr;
}

bool hasFolds(FusionOp fusion, ArrayRef<Reduction> kinds) {
  return llvm::equal(llvm::map_range(fusion.getOps<FoldOp>(), [](FoldOp x) { return x.getKind(); }),
                     kinds);
}

/// Whether all that `producer` does is write temporaries, which only `readers` read.
bool servesOnly(FusionOp producer, ArrayRef<Operation *> readers, const Sizes &sizes) {
  const FusionAnalysis analysis(producer, sizes);
  return !analysis.isOrdered() && llvm::all_of(analysis.sinks, [&](Operation *sink) {
    auto write = dyn_cast<WriteOp>(sink);
    return write && fusion::writerOf(write.getBuffer()) &&
           llvm::all_of(write.getBuffer().getUsers(), [&](Operation *user) {
             return user == sink || llvm::is_contained(readers, user->getParentOp());
           });
  });
}

/// Whether what `first` and `second` read is still the same once `last` has run.
bool inputsLast(FusionOp first, FusionOp second, FusionOp last) {
  constexpr int kReach = 256;
  DenseSet<Value> buffers;
  DenseSet<int> inputs;
  for (FusionOp fusion : {first, second}) {
    for (ReadOp read : fusion.getOps<ReadOp>()) {
      buffers.insert(read.getBuffer());
      if (auto buffer = read.getBuffer().getDefiningOp<BufferOp>(); buffer.getRole() == Role::input)
        inputs.insert(int(buffer.getIndex()));
    }
  }
  auto changes = [&](Operation &op) {
    auto buffer = isa<WriteOp, UpdateOp>(op) ? op.getOperand(1).getDefiningOp<BufferOp>() : nullptr;
    return buffer && ((isa<UpdateOp>(op) && buffers.contains(buffer)) ||
                      llvm::any_of(buffer.getAliases().value_or(ArrayRef<int>()),
                                   [&](int input) { return inputs.contains(input); }));
  };
  int steps = 0;
  for (Operation *op = first; op != last->getNextNode(); op = op->getNextNode())
    if (auto fusion = dyn_cast<FusionOp>(op);
        ++steps > kReach || (fusion && llvm::any_of(*fusion.getBody(), changes)))
      return false;
  return true;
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
    product.getResult(0).replaceAllUsesWith(dot / total + centre);
    softmax->max.getResult(0).replaceAllUsesWith(fold.getResult(0));
    softmax->total.getResult(0).replaceAllUsesWith(total);
    eraseDeadOps(fusion);
    return sortTopologically(fusion.getBody()) ? softmax->format : nullptr;
  }
  return nullptr;
}

struct ChainProducts : impl::ChainProductsBase<ChainProducts> {
  void runOnOperation() override {
    const Sizes sizes(getOperation());
    for (FusionOp last : llvm::make_early_inc_range(getOperation().getOps<FusionOp>()))
      if (hasFolds(last, Reduction::sum))
        chain(last, sizes);
  }

  void chain(FusionOp last, const Sizes &sizes) {
    FusionOp softmax = findProducer(last, [&](FusionOp other) {
      return other.getColumns() == last.getColumns() &&
             hasFolds(other, {Reduction::max, Reduction::sum});
    });
    if (!softmax || !Products::find({last, sizes}))
      return;
    FusionOp first = findProducer(softmax, [&](FusionOp other) {
      return hasFolds(other, Reduction::sum) && other.getColumns().isConstant() &&
             gpu::HalfProducts::find({other, sizes});
    });
    if (!first || !servesOnly(softmax, {last}, sizes) ||
        !servesOnly(first, {softmax, last}, sizes) || !inputsLast(first, softmax, last))
      return;

    auto whole = cast<FusionOp>(OpBuilder(last).clone(*last));
    if (!merge(whole, first, softmax, sizes))
      return whole.erase();
    whole.setReductions(llvm::to_vector_of<int>(llvm::concat<const int>(
        first.getReductions(), softmax.getReductions(), last.getReductions())));
    llvm::SetVector<Value> temporaries;
    for (FusionOp producer : {first, softmax})
      for (WriteOp write : producer.getOps<WriteOp>())
        temporaries.insert(write.getBuffer());
    for (FusionOp fusion : {last, softmax, first})
      fusion.erase();
    for (Value buffer : temporaries)
      buffer.getDefiningOp()->erase();
  }

  bool merge(FusionOp whole, FusionOp first, FusionOp softmax, const Sizes &sizes) {
    if (failed(fusion::inlineProducer(whole, softmax, /*asDots=*/false, sizes)) ||
        failed(fusion::inlineProducer(whole, first, /*asDots=*/true, sizes)))
      return false;
    IRRewriter rewriter(&getContext());
    DominanceInfo dominance;
    eliminateCommonSubExpressions(rewriter, dominance, whole);
    const Type format = deriveOnePass(whole);
    return format && gpu::canChain(whole, format, sizes);
  }
};

} // namespace
} // namespace solder
