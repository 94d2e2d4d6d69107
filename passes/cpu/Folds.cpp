#include "passes/cpu/Folds.h"

#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/IR/TypeUtilities.h>

using namespace mlir;
using solder::expr::Reduction;

namespace solder::cpu {
namespace {

bool findsPosition(Reduction kind) {
  return kind == Reduction::argmax || kind == Reduction::argmin;
}

size_t stateSize(Reduction kind) {
  if (kind == Reduction::sum_and_deviation)
    return 3;
  return findsPosition(kind) || kind == Reduction::max_and_exp_sum ? 2 : 1;
}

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
    folds.push_back({op.getKind(), op.getValue(), first, stateSize(op.getKind())});
    first += folds.back().count;
  }
}

Combiner Folds::combinerOf(const Fold &fold, Type valueType) const {
  Type position = findsPosition(fold.kind) ? context.laneIndexType() : Type();
  if (auto vector = dyn_cast<VectorType>(valueType); vector && position)
    position = vector.clone(position);
  return {fold.kind, valueType, position};
}

Values Folds::identity(int lanes, bool isWide) const {
  Values states;
  for (const Fold &fold : folds) {
    Type element = isWide && fold.widens() ? context.b.getF64Type() : fold.value.getType();
    llvm::append_range(states, combinerOf(fold, typeOf(element, lanes)).identity(context.b));
  }
  return states;
}

Values Folds::widen(ValueRange states) const {
  Values wide(states);
  for (const Fold &fold : folds)
    if (fold.widens())
      wide[fold.first] = Scalar(context.b, states[fold.first]).to(context.b.getF64Type());
  return wide;
}

Values Folds::merge(ValueRange x, ValueRange y) const {
  Values states;
  for (const Fold &fold : folds)
    llvm::append_range(
        states, combinerOf(fold, x[fold.first].getType()).merge(context.b, fold.of(x), fold.of(y)));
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
  for (const Fold &fold : folds) {
    llvm::append_range(
        results, combinerOf(fold, states[fold.first].getType()).finish(context.b, fold.of(states)));
    if (fold.widens())
      results.back() = Scalar(context.b, results.back()).to(fold.value.getType());
  }
  return results;
}

Values Folds::update(const Fold &fold, ValueRange state, Evaluator &point) const {
  Emitter &b = context.b;
  const Scalar x = point.valueOf(fold.value), first(b, state[0]);
  if (findsPosition(fold.kind)) {
    // Positions rise, so a tie keeps the old one, and so does any value after a NaN.
    Scalar wins = ~(fold.kind == Reduction::argmax ? x <= first : first <= x);
    if (x.isFloat())
      wins = wins & (first == first); // NOLINT(misc-redundant-expression)
    const Scalar position = point.valueOf(point.column, getElementTypeOrSelf(state[1]));
    return {select(wins, x, first), select(wins, position, {b, state[1]})};
  }
  if (fold.kind == Reduction::max_and_exp_sum)
    return {maximum(x, first), state[1]};
  if (fold.kind == Reduction::sum_and_deviation)
    return {first + x.like(1), x + x.with(state[1]), state[2]};
  if (Operation *product = fold.kind == Reduction::sum ? contractibleProduct(x) : nullptr)
    return {multiplyAdd({b, product->getOperand(0)}, {b, product->getOperand(1)}, first)};
  return Values(combinerOf(fold, x.type()).merge(b, Value(x), state));
}

Values Folds::update(ValueRange states, Evaluator &point) const {
  Values updated;
  for (const Fold &fold : folds)
    updated.append(update(fold, fold.of(states), point));
  return masked(context.b, updated, states, point);
}

Values Folds::valuesToRevisit() const {
  Values values;
  for (const Fold &fold : folds)
    if (fold.isOnePass())
      values.push_back(fold.value);
  return values;
}

Values Folds::centres(ValueRange states) const {
  Values values;
  for (const Fold &fold : folds) {
    const Scalar first(context.b, states[fold.first]);
    if (fold.kind == Reduction::max_and_exp_sum) // While all is -inf, the sum must stay 0.
      values.push_back(select(first == first.like(-kInfinity), first.like(0), first));
    else if (fold.kind == Reduction::sum_and_deviation)
      values.push_back(first.with(states[fold.first + 1]) / maximum(first, first.like(1)));
  }
  return values;
}

Values Folds::revisit(ValueRange states, ValueRange centres, const Evaluator &point) const {
  Values updated(states);
  auto centre = centres.begin();
  for (const Fold &fold : folds) {
    if (!fold.isOnePass())
      continue;
    const Scalar gap = point.valueOf(fold.value) - Scalar(context.b, *centre++);
    Value &total = updated[fold.first + fold.count - 1];
    total = fold.kind == Reduction::max_and_exp_sum ? apply<math::ExpOp>(gap) + gap.with(total)
                                                    : multiplyAdd(gap, gap, gap.with(total));
  }
  return masked(context.b, updated, states, point);
}

} // namespace solder::cpu
