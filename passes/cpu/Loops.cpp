#include "passes/cpu/Loops.h"

#include "passes/cpu/Transposes.h"

using namespace mlir;

namespace solder::cpu {
namespace {

Formula paddedExtent(const Walk &walk) {
  return Formula::ceilDiv(walk.extent(), walk.lanes) * walk.lanes;
}

/// Lines that aren't whole vectors leave most of their writes unaligned. If they are long, a masked
/// head that aligns them is worth its cost.
bool mayAlign(const Walk &walk) {
  constexpr int64_t kLongLine = 512;
  return walk.lanes > 1 && !walk.staysInPlane && walk.extent() % walk.lanes != 0 &&
         walk.extent().asConstant().value_or(kLongLine) >= kLongLine;
}

} // namespace

Formula positionsOf(const Walk &walk) { return walk.lines() * paddedExtent(walk); }

void forEachRow(Context &context, const Walk &walk, const Tile &tile,
                function_ref<void(Evaluator &, const Formula &)> visit) {
  FormulaEmitter &index = context.index;
  std::vector<TransposedTile> transposed;
  for (expr::ReadOp read : context.schedule.transposed)
    transposed.emplace_back(context, read, tile);

  // A line without places must read nothing.
  const Formula lines = tile.lines * Formula::min(walk.extent(), 1);
  index.loop(lines, {}, [&](const Formula &step, ValueRange) {
    const Formula line = named(index, tile.firstLine + step, walk.lines());
    const Formula origin = walk.originOf(index, line);
    DenseMap<Value, Value> uniform;
    const auto rowAt = [&](const Lanes &lanes) {
      Evaluator row(context, origin + lanes.place * walk.digits.front().weight, lanes);
      row.known = uniform;
      return row;
    };
    if (walk.lanes > 1 && context.schedule.sweeps.empty()) {
      Evaluator any = rowAt({walk.lanes, laneVariable(context.kernel, tile.start, walk.extent())});
      any.computeUniformCalls();
      uniform = std::move(any.known);
    }
    const auto visitVector = [&](const Lanes &lanes, ValueRange) {
      Evaluator row = rowAt(lanes);
      for (TransposedTile &copy : transposed)
        row.stored[copy.read] = [&] { return copy.spanAt(step, lanes); };
      visit(row, line * paddedExtent(walk) + lanes.place);
      return Values();
    };
    if (context.schedule.sweeps.empty() && mayAlign(walk)) {
      Evaluator first = rowAt({1, named(index, tile.start, walk.extent())});
      if (const auto head = first.placesToAlignment(context.schedule.rowSinks, walk.lanes)) {
        walk.forEachVectorAfter(context.kernel, tile, *head, visitVector);
        return Values();
      }
    }
    return walk.forEachVector(context.kernel, tile, {}, visitVector);
  });
}

void clearSums(Context &context) {
  expr::FusionOp fusion = context.analysis.fusion;
  const Walk columns{{{1, fusion.getColumns()}}, context.schedule.lanes(), fusion.getColumns()};
  for (auto sum : fusion.getOps<expr::AccumulateOp>())
    columns.forEachVector(context.kernel, columns.tile(context.index, 0), {},
                          [&](const Lanes &lanes, ValueRange) {
                            Evaluator point(context, 0, lanes);
                            point.column = lanes.place;
                            point.clear(sum);
                            return Values();
                          });
}

Values Sweeper::overRow(const Sweep &sweep) {
  Walk columns = context.schedule.columns;
  if (sweep.folds.empty()) // Only sums need blocks.
    columns.tileLength = columns.extent();
  if (columns.tiles() == 1)
    return overTile(sweep, columns.tile(context.index, 0));
  const Folds folds(context, sweep.folds);
  prepare(sweep);
  const Values states =
      context.index.loop(columns.tiles(), folds.identity(context.schedule.lanes(), /*isWide=*/true),
                         [&](const Formula &number, ValueRange soFar) {
                           const Values block =
                               visitTile(sweep, folds, columns.tile(context.index, number));
                           return folds.merge(folds.widen(block), soFar);
                         });
  return columns.lanes > 1 ? folds.collapse(states) : states;
}

Values Sweeper::overTile(const Sweep &sweep, const Tile &tile) {
  const Folds folds(context, sweep.folds);
  prepare(sweep);
  const Values states = visitTile(sweep, folds, tile);
  return context.schedule.columns.lanes > 1 ? folds.collapse(states) : states;
}

void Sweeper::prepare(const Sweep &sweep) {
  row.computeForRow(sweep.roots());
  for (Value value : sweep.kept)
    keptMemory[value] = context.scratch(value.getType(), context.schedule.keptColumns);
}

Span Sweeper::keptSpan(Value value) const {
  return context.spanAt(keptMemory.lookup(value), value.getType(), keptPlace,
                        context.schedule.lanes());
}

Values Sweeper::visitTile(const Sweep &sweep, const Folds &folds, const Tile &tile) {
  const Walk &columns = context.schedule.columns;
  const Formula origin = columns.originOf(context.index, tile.firstLine);
  const auto pointAt = [&](const Lanes &lanes) {
    Evaluator point = row;
    point.column = origin + lanes.place * columns.digits.front().weight;
    if (lanes.count > 1)
      point.lanes = lanes;
    keptPlace = tile.firstLine * columns.extent() + lanes.place;
    return point;
  };

  const auto visit = [&](const Lanes &lanes, ValueRange soFar) {
    Evaluator point = pointAt(lanes);
    point.compute(sweep.roots());
    for (Value value : sweep.kept)
      context.memory.store(point.valueOf(value), keptSpan(value), point.lanes.mask);
    point.run(sweep.sinks);
    if (columns.isOneVector()) // There is no loop, so later sweeps can use these values.
      row.known = point.known;
    return folds.update(soFar, point);
  };

  Values states = folds.identity(context.schedule.lanes(), /*isWide=*/false);
  std::optional<Formula> head;
  if (sweep.folds.empty() && mayAlign(columns))
    head = pointAt({1, named(context.index, tile.start, columns.extent())})
               .placesToAlignment(sweep.sinks, columns.lanes);
  if (head)
    columns.forEachVectorAfter(context.kernel, tile, *head, visit);
  else
    states = columns.forEachVector(context.kernel, tile, states, visit);
  for (Value value : sweep.kept)
    row.stored[value] = [this, value] { return keptSpan(value); };

  const Values again = folds.valuesToRevisit();
  if (again.empty())
    return states;
  const Values centres = folds.centres(states);
  return columns.forEachVector(context.kernel, tile, states,
                               [&](const Lanes &lanes, ValueRange soFar) {
                                 Evaluator point = pointAt(lanes);
                                 point.lookahead.reset();
                                 point.compute(again);
                                 return folds.revisit(soFar, centres, point);
                               });
}

} // namespace solder::cpu
