// A channel of a batch norm over small NCHW images is many short runs of memory, which no vector
// fits. Reduced over the batch alone, the tensor has long contiguous rows. What that leaves to
// reduce is small.

#include "passes/Passes.h"
#include "passes/analysis/Combiner.h"
#include "passes/fusion/Ancestors.h"
#include "passes/fusion/Limits.h"

using namespace mlir;
using namespace solder::expr;

namespace solder {
#define GEN_PASS_DEF_SPLITSHORTRUNS
#include "passes/Passes.h.inc"
namespace {

/// How many of the reduced axes to leave for a second step. 0 to keep the reduction whole.
size_t innerAxesOf(ReduceOp reduce, const Sizes &sizes) {
  // Smaller tensors aren't worth more launches, and fewer runs leave too much for the second step.
  constexpr int64_t kLongRunBytes = 512, kLeastBytes = 16 << 20, kLeastRuns = 32;
  Formulas shape = shapeOf(reduce.getSource());
  ArrayRef<int> axes = reduce.getAxes();
  size_t inner = 0;
  while (inner < axes.size() && size_t(axes[axes.size() - 1 - inner]) == shape.size() - 1 - inner)
    ++inner;
  if (inner == 0 || inner == axes.size())
    return 0;
  LoadOp load = fusion::denseAncestorOf(reduce.getSource());
  std::optional<int64_t> run = Formula::product(std::span(shape).last(inner)).asConstant();
  if (!load || !run || *run <= 1)
    return 0;
  int64_t bytes = bytesOf(storedIn(load.getBuffer())), vector = 8;
  bool isAwkward = *run * bytes < kLongRunBytes && *run * bytes % vector != 0;
  bool isLarge = sizes.hint(fusion::countOf(load)) >= kLeastBytes / bytes &&
                 sizes.hint(Formula::product(reduce.getReducedShape())) >= kLeastRuns * *run;
  return isAwkward && isLarge ? inner : 0;
}

Value reduced(Emitter &b, Reduction kind, Value source, ArrayRef<int> axes, int member = 0) {
  Formulas shape = shapeOf(source);
  for (int axis : llvm::reverse(axes))
    shape.erase(shape.begin() + axis);
  Type type = b.getType<expr::TensorType>(shape, elementOf(source));
  return ReduceOp::create(b, type, kind, source, axes, member);
}

/// `within + count * between`
Value totalSquares(Emitter &b, Value within, Value between, const Formula &count) {
  auto map = MapOp::create(b, within.getType(), ValueRange{within, between});
  OpBuilder::InsertionGuard guard(b);
  Type type = elementOf(within);
  Block *body = b.createBlock(&map.getRegion(), {}, {type, type}, {b.getLoc(), b.getLoc()});
  Scalar n = Scalar(b, EvalOp::create(b, b.getI64Type(), count, ValueRange())).to(type);
  YieldOp::create(b, Value(n.with(body->getArgument(0)) + n * n.with(body->getArgument(1))));
  return map;
}

void split(ReduceOp reduce, size_t innerAxes) {
  Emitter b(reduce.getLoc(), reduce);
  Value source = reduce.getSource();
  Reduction kind = reduce.getKind();
  ArrayRef<int> outer = reduce.getAxes().drop_back(innerAxes);
  SmallVector<int> inner = llvm::map_to_vector(reduce.getAxes().take_back(innerAxes),
                                               [&](int axis) { return axis - int(outer.size()); });
  // For `moments` the first step's results are the means, whose own moments follow.
  Value parts = reduced(b, kind, source, outer);
  Value result = reduced(b, kind, parts, inner, int(reduce.getMember()));
  if (reduce.getMember() != 0) {
    auto squares = reduced(b, kind, source, outer, 1).getDefiningOp<ReduceOp>();
    result = totalSquares(b, reduced(b, Reduction::sum, squares, inner), result,
                          Formula::product(squares.getReducedShape()));
  }
  reduce.replaceAllUsesWith(result);
  reduce.erase();
}

struct SplitShortRuns : impl::SplitShortRunsBase<SplitShortRuns> {
  void runOnOperation() override {
    Sizes sizes(getOperation());
    for (ReduceOp reduce : llvm::to_vector(getOperation().getOps<ReduceOp>()))
      if (Combiner::of(reduce.getKind()).isPlain() || reduce.getKind() == Reduction::moments)
        if (size_t inner = innerAxesOf(reduce, sizes))
          split(reduce, inner);
  }
};

} // namespace
} // namespace solder
