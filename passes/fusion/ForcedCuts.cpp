#include "passes/fusion/ForcedCuts.h"

#include "passes/analysis/Combiner.h"
#include "passes/analysis/Products.h"
#include "passes/analysis/Upstream.h"
#include "passes/fusion/Endings.h"
#include "passes/fusion/Limits.h"
#include "passes/fusion/Sites.h"
#include "passes/fusion/Storage.h"
#include <mlir/Dialect/Math/IR/Math.h>

using namespace mlir;
using namespace solder::expr;

namespace solder::fusion {
namespace {

void cut(Value value, StringRef reason) {
  Value loaded = loadBack(storeForLater(value, reason));
  value.replaceUsesWithIf(loaded, [](OpOperand &use) { return !isa<StoreOp>(use.getOwner()); });
}

/// The worst path to a value.
struct Reshapes {
  int count = 0;
  /// The last reshape on the way here divides its index, and nothing has reordered that since.
  bool isSplit = false;

  auto operator<=>(const Reshapes &) const = default;
};

/// Unlike a roll, whose index only wraps around at the end of its axis.
bool splitsAnAxis(ViewOp view) {
  bool splits = false;
  for (auto [formula, size] : llvm::zip(view.getIndex(), shapeOf(view.getSource()))) {
    formula.walk([&, &extent = size](const Atom &atom) {
      bool wraps = std::popcount(atom.variables) == 1 && !hasQuotient(atom.lhs) &&
                   atom.rhs == extent && formula == atom.lhs % extent;
      splits |= atom.kind == Atom::Kind::quotient && atom.variables != 0 && !wraps;
    });
  }
  return splits;
}

Reshapes after(ViewOp view, Reshapes source) {
  // Reshapes cancel one another, unless elements were reordered in between.
  Formulas shape = shapeOf(view);
  bool reorders = source.isSplit && linearize(view.getIndex(), shapeOf(view.getSource())) !=
                                        linearize(indexOf(shape), shape);
  return {source.count + reorders, splitsAnAxis(view) || (source.isSplit && !reorders)};
}

constexpr size_t kMostNeighbours = 32;
using Neighbours = llvm::SmallSetVector<Operation *, kMostNeighbours>;

/// Whether a tensor is computed from a fold over as many elements as it has itself, as the result
/// of a norm or of a quantization is. A softmax doesn't count, since a chain takes it in.
bool isNormed(Value tensor, const Folds &folds) {
  bool hasFold = false;
  for (Operation *op : coneThroughMaps(tensor, kMostNeighbours)) {
    auto reduce = dyn_cast<ReduceOp>(op);
    if (!reduce || !folds.contains(reduce) || countOf(reduce.getSource()) != countOf(tensor))
      continue;
    auto source = reduce.getSource().getDefiningOp<MapOp>();
    const bool isOfMagnitudes = source && source.getYielded().getDefiningOp<math::AbsFOp>();
    if (!isOfMagnitudes && !Combiner::of(reduce.getKind()).onlyAdds())
      return false;
    hasFold = true;
  }
  return hasFold;
}

/// The product and the maps and views between it and a softmax's maximum; nothing if there is none.
Neighbours scoresOf(ReduceOp product) {
  Neighbours scores;
  scores.insert(product);
  for (Operation *last = product; scores.size() < kMostNeighbours; scores.insert(last)) {
    auto isMax = [](Operation *op) {
      auto reduce = dyn_cast<ReduceOp>(op);
      return reduce && reduce.getKind() == Reduction::max;
    };
    if (llvm::any_of(last->getUsers(), isMax))
      return scores;
    if (!last->hasOneUse() || !isa<MapOp, ViewOp>(*last->user_begin()))
      break;
    last = *last->user_begin();
  }
  return {};
}

/// Whether computing it looks something up, or has to store something.
bool isAwkward(Value tensor) {
  return llvm::any_of(coneThroughMaps(tensor, kMostNeighbours), [](Operation *op) {
    auto view = dyn_cast<ViewOp>(op);
    const bool isStored = llvm::any_of(op->getUsers(), llvm::IsaPred<StoreOp>);
    return (view && view.getPositions()) || (isa<MapOp, ViewOp>(op) && isStored);
  });
}

} // namespace

void storeNormedFactors(ModuleOp module, const Folds &folds) {
  constexpr int64_t kLeastReuse = 64;
  const Sizes sizes(module);
  for (ReduceOp sum : module.getOps<ReduceOp>()) {
    const auto reuse = reuseOf(sum);
    if (!reuse)
      continue;
    for (auto [factor, count] : llvm::zip(sum.getSource().getDefiningOp()->getOperands(), *reuse))
      if (ViewOp view = plainViewOf(factor);
          view && sizes.hint(count) >= kLeastReuse && isNormed(view.getSource(), folds))
        cut(view.getSource(), kRecompute);
  }
}

void storeAwkwardOperands(ModuleOp module) {
  // Above these counts of rows a chain may take tiles, and any product does.
  constexpr int64_t kFewQueries = 32, kFewRows = 64;
  const Sizes sizes(module);
  auto storeIfAwkward = [](Value tensor) {
    tensor = behindPlainViews(tensor);
    if (isAwkward(tensor))
      cut(tensor, kRecompute);
  };
  Formulas keyCounts;
  for (ReduceOp sum : module.getOps<ReduceOp>()) {
    const auto reuse = reuseOf(sum);
    if (!reuse)
      continue;
    const int64_t least = std::min(sizes.hint((*reuse)[0]), sizes.hint((*reuse)[1]));
    const Neighbours scores = least > kFewQueries ? scoresOf(sum) : Neighbours();
    for (Operation *op : llvm::make_filter_range(scores, llvm::IsaPred<MapOp>))
      for (Value bias : op->getOperands())
        if (!scores.contains(bias.getDefiningOp()))
          storeIfAwkward(bias);
    // A chain's second product has only a head's size on one side, but its first one's keys as k.
    if (!scores.empty())
      keyCounts.push_back(shapeOf(scores.back()->getResult(0)).back());
    const bool isChained =
        !scores.empty() || llvm::is_contained(keyCounts, Formula::product(sum.getReducedShape()));
    if (least > kFewRows || (isChained && least >= kFewQueries))
      llvm::for_each(sum.getSource().getDefiningOp()->getOperands(), storeIfAwkward);
  }
}

void storeOperands(Operation *op, const Folds &folds) {
  for (OpOperand &use : op->getOpOperands()) {
    const Value value = behindPlainViews(use.get());
    Operation *source = value.getDefiningOp();
    if (!isa<LoadOp>(source) && source->getNumOperands() > 0 && !folds.contains(source))
      cut(value, kSetting);
  }
}

void limitReshapes(ModuleOp module, const Folds &folds) {
  DenseMap<Value, Reshapes> paths;
  for (TensorOp op : module.getOps<TensorOp>()) {
    Reshapes own;
    if (ViewOp view = plainViewOf(op->getResult(0))) {
      own = after(view, paths.lookup(view.getSource()));
      if (own.count > maxReshapes(view)) {
        cut(view.getSource(), kTooLong);
        own = after(view, {});
      }
    } else if (!folds.contains(op)) {
      for (Value operand : op->getOperands())
        own = std::max(own, paths.lookup(operand));
    }
    paths[op->getResult(0)] = own;
  }
}

} // namespace solder::fusion
