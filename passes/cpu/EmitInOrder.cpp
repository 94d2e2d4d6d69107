// A fusion whose columns have an order: one with scans, sorts, or updates that may collide.

#include "passes/cpu/Kernels.h"
#include "passes/cpu/SortedRow.h"
#include "passes/host/HostCode.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/IR/TypeUtilities.h>

using namespace mlir;
using namespace solder::expr;

namespace solder::cpu {
namespace {

/// What a sweep's scans have combined so far: all their tuples, in every lane.
struct Carry {
  Values values;
  /// False before a row's first column.
  Value exists;
};

/// LLVM would fill the lanes whose results are discarded with any bits, and subnormal ones are
/// slow.
Value keptWhole(Emitter &b, Value vector) {
  return isa<FloatType>(getElementTypeOrSelf(vector)) ? fenced(b, vector) : vector;
}

/// Takes one row, or a vector of rows, through one sweep.
class OrderedSweep {
public:
  OrderedSweep(Context &context, Evaluator &row, const Sweep &sweep,
               MutableArrayRef<SortedRow> sorts)
      : context(context), b(context.b), row(row), sweep(sweep), sorts(sorts),
        folds(context, sweep.folds) {
    SmallVector<Operation *> roots(sweep.sinks);
    llvm::append_range(roots, sweep.folds);
    llvm::append_range(roots, sweep.sorts);
    for (Operation *op : context.analysis.coneOf(roots))
      if (auto prefix = dyn_cast<PrefixOp>(op))
        prefixes.push_back(prefix);
    row.computeForRow(sweep.roots());
    for (PrefixOp prefix : prefixes)
      row.computeForRow(prefix.getOperands());
  }

  void overRow() {
    const Walk &columns = context.schedule.columns;
    Values carried = folds.identity(context.schedule.lanes(), /*isWide=*/true);
    const size_t states = carried.size();
    for (PrefixOp prefix : prefixes)
      for (Type member : prefix.getResultTypes())
        carried.push_back(
            arith::ConstantOp::create(b, b.getZeroAttr(typeOf(member, context.schedule.lanes()))));
    carried =
        context.index.loop(columns.tiles(), carried, [&](const Formula &number, ValueRange before) {
          Carry carry{before.drop_front(states), context.index.less(0, number)};
          const Values block =
              overTile(columns.tile(context.index, number), carry, /*runsSinks=*/true);
          Values after = folds.merge(folds.widen(block), before.take_front(states));
          after.append(carry.values);
          return after;
        });
    carried.truncate(states);
    row.define(sweep.results(),
               folds.finish(columns.lanes > 1 ? folds.collapse(carried) : carried));
  }

  /// Moves `carry` past the tile, and gives the folds' states for the tile alone.
  Values overTile(const Tile &tile, Carry &carry, bool runsSinks) {
    Values carried = folds.identity(context.schedule.lanes(), /*isWide=*/false);
    const size_t states = carried.size();
    if (context.schedule.lanes() == 1 && sweep.folds.empty() && prefixes.empty() && sorts.empty()) {
      oneByOne(tile);
      return {};
    }
    carried.append(carry.values);
    carried.push_back(carry.exists);
    carried = context.schedule.columns.forEachVector(
        context.kernel, tile, carried, [&](const Lanes &lanes, ValueRange before) {
          Evaluator point = pointAt(lanes);
          Values tuples;
          for (PrefixOp prefix : prefixes)
            tuples.append(scan(prefix, point,
                               before.slice(states + tuples.size(), prefix.getNumResults()),
                               before.back()));
          if (runsSinks)
            finish(point);
          Values after = folds.update(before.take_front(states), point);
          after.append(tuples);
          after.push_back(Scalar::integer(b, b.getI1Type(), 1));
          return after;
        });
    carry = {ValueRange(carried).drop_front(states).drop_back(), carried.back()};
    carried.truncate(states);
    return carried;
  }

private:
  /// Several single points to a trip, so that more of their loads are under way.
  void oneByOne(const Tile &tile) {
    constexpr int kTogether = 8;
    const auto visit = [&](const Formula &first, int count) {
      for (int i = 0; i < count; ++i) {
        const Formula column = tile.start + first + i;
        Evaluator point =
            pointAt({1, named(context.index, column, context.schedule.columns.extent()), {}});
        if (i == 0 && count > 1)
          point.prefetchedPoints = count;
        finish(point);
      }
      return Values();
    };
    const Formula trips = tile.length / kTogether;
    context.index.loop(trips, {}, [&](const Formula &trip, ValueRange) {
      return visit(trip * kTogether, kTogether);
    });
    context.index.loop(tile.length % kTogether, {}, [&](const Formula &trip, ValueRange) {
      return visit(trips * kTogether + trip, 1);
    });
  }

  Evaluator pointAt(const Lanes &lanes) const {
    Evaluator point = row;
    point.column = lanes.place;
    if (lanes.count > 1)
      point.lanes = lanes;
    for (const SortedRow &sort : sorts)
      if (!llvm::is_contained(sweep.sorts, sort.op))
        sort.get(point);
    return point;
  }

  void finish(Evaluator &point) {
    point.compute(sweep.roots());
    for (SortedRow &sort : sorts)
      if (llvm::is_contained(sweep.sorts, sort.op))
        sort.put(point);
    point.run(sweep.sinks);
  }

  /// Gives the next carry. Lanes along the columns first take in those ever further below them.
  Values scan(PrefixOp prefix, Evaluator &point, ValueRange carry, Value exists) const {
    const int lanes = context.schedule.columns.lanes;
    const auto moved = [&](const Tuple &tuple, function_ref<int(int)> from) {
      return llvm::map_to_vector(
          tuple, [&](Value x) { return keptWhole(b, shuffle(b, x, x, lanes, from)); });
    };
    point.compute(prefix.getOperands());
    Tuple own = llvm::map_to_vector(prefix.getOperands(),
                                    [&](Value x) -> Value { return point.valueOf(x); });
    for (int distance = 1; distance < lanes; distance *= 2) {
      const Tuple below = moved(own, [&](int lane) { return std::max(lane - distance, 0); });
      const Scalar numbers = laneNumbers(b, b.getI32Type(), lanes);
      Value hasBelow = numbers.like(distance) <= numbers;
      own = chooseTuple(b, hasBelow, combineTuples(b, *prefix.getBody(), below, own), own);
    }
    own = chooseTuple(b, exists, combineTuples(b, *prefix.getBody(), carry, own), own);
    point.define(prefix.getResults(), own);
    return lanes == 1 ? own : moved(own, [&](int) { return lanes - 1; });
  }

  Context &context;
  Emitter &b;
  Evaluator &row;
  const Sweep &sweep;
  MutableArrayRef<SortedRow> sorts;
  const Folds folds;
  SmallVector<PrefixOp> prefixes;
};

void forEachBin(Context &context, function_ref<void(UpdateOp, const Formula &bin)> visit) {
  for (UpdateOp update : context.analysis.updates)
    context.index.loop(update.isBinned() ? update.getExtent() : 0, {},
                       [&](const Formula &bin, ValueRange) {
                         visit(update, bin);
                         return Values();
                       });
}

void emitWholeRow(Context &context, Evaluator &row) {
  Emitter &b = context.b;
  const auto binAt = [&](UpdateOp update, const Formula &bin) {
    return context.spanAt(row.bins.at(update), update.getValue().getType(), bin, 1);
  };
  forEachBin(context, [&](UpdateOp update, const Formula &bin) {
    const Type type = update.getValue().getType();
    row.bins[update] = context.scratch(type, update.getExtent().constantTerm());
    context.memory.store(arith::ConstantOp::create(b, b.getZeroAttr(type)), binAt(update, bin));
  });
  std::vector<SortedRow> sorts;
  for (const Sweep &sweep : context.schedule.sweeps) {
    const size_t done = sorts.size();
    for (ArrangeOp sort : sweep.sorts)
      sorts.emplace_back(context, sort);
    OrderedSweep(context, row, sweep, sorts).overRow();
    for (SortedRow &sort : llvm::drop_begin(sorts, done))
      sort.sort();
  }
  row.run(context.schedule.rowSinks);
  forEachBin(context, [&](UpdateOp update, const Formula &bin) {
    Value total = context.memory.load(binAt(update, bin));
    Value target = host::pointerTo(b, context.kernel.buffer(update.getBuffer()));
    context.memory.store(total,
                         context.spanAt(target, total.getType(),
                                        substitute(update.getAddress(), {row.row, 0, bin}), 1));
  });
}

/// The only sweep goes tile by tile, and each row's carry waits in memory. If several tasks share a
/// row, a first launch finds each part's total, and a second what precedes each part.
class TiledRows {
public:
  explicit TiledRows(Kernels &kernels)
      : kernels(kernels), schedule(kernels.schedule), rows(schedule.rows),
        parts(schedule.hasParts ? schedule.parts() : 1) {
    for (PrefixOp prefix : kernels.analysis.prefixes)
      llvm::append_range(members, prefix.getResults());
    carries = kernels.allocate(members, parts * positionsOf(rows));
  }

  void emit() {
    if (schedule.hasParts) {
      emitSweep(/*isFinal=*/false);
      emitTotalsBefore();
    }
    emitSweep(/*isFinal=*/true);
    if (!schedule.rowSinks.empty())
      forEachRowOfTasks(
          [&](Context &, Evaluator &row, const Formula &) { row.run(schedule.rowSinks); });
  }

private:
  void forEachRowOfTasks(function_ref<void(Context &, Evaluator &, const Formula &)> visit) {
    kernels.emit(rows.tiles(), [&](Context &context) {
      forEachRow(context, rows, rows.tile(context.index, context.task),
                 [&](Evaluator &row, const Formula &position) { visit(context, row, position); });
    });
  }

  void emitSweep(bool isFinal) {
    const Walk &columns = schedule.columns;
    kernels.emit(rows.tiles() * parts, [&](Context &context) {
      FormulaEmitter &index = context.index;
      const Formula part = parts == 1 ? 0 : named(index, context.task / rows.tiles(), parts);
      const Tile rowTile =
          rows.tile(index, named(index, context.task % rows.tiles(), rows.tiles()));
      const Formula first = part * schedule.tilesPerPart;
      const Formula steps = schedule.hasParts
                                ? Formula::min(schedule.tilesPerPart, columns.tiles() - first)
                                : columns.tiles();
      index.loop(steps, {}, [&](const Formula &step, ValueRange) {
        const Tile tile = columns.tile(index, named(index, first + step, columns.tiles()));
        forEachRow(context, rows, rowTile, [&](Evaluator &row, const Formula &position) {
          const Formula place = part * positionsOf(rows) + position;
          Value exists = index.less(0, isFinal ? first + step : step);
          Carry carry{kernels.load(context, members, carries, place), exists};
          for (Value &member : carry.values)
            member = spread(context.b, member, schedule.lanes());
          row.lookahead = kernels.lookahead(FusionOp::kColumn,
                                            rows.lanes > 1 ? columns.tileLength : kPlacesAhead);
          OrderedSweep(context, row, schedule.sweeps.front(), {}).overTile(tile, carry, isFinal);
          for (Value &member : carry.values)
            member = sliceOf(context.b, member, 0, rows.lanes);
          kernels.store(context, carry.values, carries, place);
        });
        return Values();
      });
    });
  }

  void emitTotalsBefore() {
    Block &body = *PrefixOp(kernels.analysis.prefixes.front()).getBody();
    forEachRowOfTasks([&](Context &context, Evaluator &, const Formula &position) {
      context.index.loop(parts - 1, kernels.load(context, members, carries, position),
                         [&](const Formula &earlier, ValueRange soFar) {
                           const Formula place = (earlier + 1) * positionsOf(rows) + position;
                           const Values total = kernels.load(context, members, carries, place);
                           kernels.store(context, soFar, carries, place);
                           return combineTuples(context.b, body, soFar, total);
                         });
    });
  }

  Kernels &kernels;
  const Schedule &schedule;
  const Walk &rows;
  const Formula parts;
  Values members;
  Kernels::Arrays carries;
};

} // namespace

void emitInOrder(Kernels &kernels) {
  const Walk &rows = kernels.schedule.rows;
  if (kernels.schedule.isSplit)
    return TiledRows(kernels).emit();
  kernels.emit(rows.tiles(), [&](Context &context) {
    forEachRow(context, rows, rows.tile(context.index, context.task),
               [&](Evaluator &row, const Formula &) {
                 if (rows.lanes == 1)
                   row.lookahead = kernels.lookahead(FusionOp::kColumn, kPlacesAhead);
                 emitWholeRow(context, row);
               });
  });
}

} // namespace solder::cpu
