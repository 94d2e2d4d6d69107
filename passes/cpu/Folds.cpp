#include "passes/cpu/Folds.h"

#include <mlir/IR/TypeUtilities.h>

using namespace mlir;

namespace solder::cpu {
namespace {

/// Leaves the lanes outside the point's mask as they were.
Values masked(Emitter &b, Values updated, ValueRange old, const Evaluator &point) {
  if (Value mask = point.lanes.mask.bits)
    for (auto [now, before] : llvm::zip_equal(updated, old))
      now = select({b, mask}, {b, now}, {b, before});
  return updated;
}

} // namespace

Folds::Folds(Context &context, ArrayRef<expr::FoldOp> ops) : context(context) {
  size_t first = 0;
  for (expr::FoldOp op : ops) {
    const Combiner &combiner = Combiner::of(op.getKind());
    folds.push_back({op, &combiner, first, combiner.stateTypes({}, {}).size()});
    first += folds.back().count;
  }
}

Values Folds::identity(int lanes, bool isWide) const {
  Values states;
  for (const Fold &fold : folds) {
    Type position =
        fold.combiner->needsPositions() ? typeOf(context.laneIndexType(), lanes) : Type();
    llvm::append_range(states, fold.combiner->identity(
                                   context.b, typeOf(fold.value().getType(), lanes), position));
  }
  return isWide ? widen(states) : states;
}

Values Folds::widen(ValueRange states) const {
  Values wide;
  for (const Fold &fold : folds) {
    for (auto [member, value] : llvm::enumerate(fold.of(states))) {
      const bool widens = fold.combiner->accumulates(member) && getElementTypeOrSelf(value).isF32();
      wide.push_back(widens ? Scalar(context.b, value).to(context.b.getF64Type()) : value);
    }
  }
  return wide;
}

Values Folds::merge(ValueRange x, ValueRange y) const {
  Values states;
  for (const Fold &fold : folds)
    llvm::append_range(states, fold.combiner->merge(context.b, fold.of(x), fold.of(y)));
  return states;
}

Values Folds::collapse(Values states) const {
  while (!states.empty() && lanesOf(states.front()) > 1) {
    const int half = lanesOf(states.front()) / 2;
    const auto from = [&](int first) {
      return llvm::map_to_vector(
          states, [&](Value state) { return sliceOf(context.b, state, first, half); });
    };
    const Values low = from(0), high = from(half);
    states = merge(low, high);
  }
  return states;
}

Values Folds::finish(ValueRange states) const {
  Values results;
  for (const Fold &fold : folds)
    for (auto [value, type] : llvm::zip_equal(fold.combiner->finish(context.b, fold.of(states)),
                                              fold.op->getResultTypes()))
      results.push_back(Scalar(context.b, value).to(type));
  return results;
}

Combiner::Element Folds::elementOf(const Fold &fold, Evaluator &point) const {
  Combiner::Element element{point.valueOf(fold.value())};
  if (fold.combiner->needsPositions())
    element.position = point.valueOf(point.column, context.laneIndexType());
  if (fold.combiner->needsWeights())
    element.weight = point.valueOf(expr::FoldOp(fold.op).getWeight());
  return element;
}

Values Folds::update(ValueRange states, Evaluator &point) const {
  Values updated;
  for (const Fold &fold : folds)
    llvm::append_range(updated, fold.combiner->take(fold.of(states), elementOf(fold, point)));
  return masked(context.b, updated, states, point);
}

Values Folds::valuesToRevisit() const {
  Values values;
  for (const Fold &fold : folds)
    if (fold.combiner->revisits())
      llvm::append_range(values, fold.op->getOperands());
  return values;
}

Values Folds::centres(ValueRange states) const {
  return llvm::map_to_vector(
      folds, [&](const Fold &fold) { return fold.combiner->centre(context.b, fold.of(states)); });
}

Values Folds::revisit(ValueRange states, ValueRange centres, Evaluator &point) const {
  Values updated;
  for (auto [fold, centre] : llvm::zip_equal(folds, centres)) {
    if (centre)
      llvm::append_range(updated, fold.combiner->revisit(fold.of(states), elementOf(fold, point),
                                                         {context.b, centre}));
    else
      llvm::append_range(updated, fold.of(states));
  }
  return masked(context.b, updated, states, point);
}

} // namespace solder::cpu
