#include "passes/Passes.h"
#include "passes/cpu/Kernels.h"
#include "passes/cpu/SinkGroups.h"
#include "passes/emit/Tuples.h"
#include "passes/host/Passes.h"

using namespace mlir;
using solder::expr::FusionOp;

namespace solder {

#define GEN_PASS_DEF_EMITCPUKERNELS
#include "passes/host/Passes.h.inc"

namespace cpu {
namespace {

/// Replaces one fusion with kernels.
class FusionEmitter : Kernels {
public:
  using Kernels::Kernels;

  void run() {
    noteMechanisms();
    if (schedule.products)
      emitProducts(*this, *schedule.products);
    else if (analysis.isOrdered())
      emitInOrder(*this);
    else if (schedule.isSplit)
      emitSplitRows();
    else
      emitWholeRows();
    fusion.erase();
  }

private:
  void noteMechanisms() {
    if (schedule.products)
      noteMechanism(fusion, "products in tiles of registers");
    if (schedule.isSplit && (schedule.hasParts || !analysis.isOrdered()))
      noteMechanism(fusion, "columns split among tasks");
    if (sinkGroups.size() > 1)
      noteMechanism(fusion, "a few outputs at a time");
    if (!schedule.transposed.empty())
      noteMechanism(fusion, "tiled transpose");
    if (llvm::any_of(schedule.sweeps, [](const Sweep &sweep) { return !sweep.kept.empty(); }))
      noteMechanism(fusion, "row kept in cache");
  }

  /// The later sweeps of a row read nothing new, so the next row is fetched during the longest.
  const Sweep *sweepThatPrefetches() const {
    if (schedule.sweeps.size() < 2)
      return nullptr;
    return std::ranges::max_element(schedule.sweeps, {}, [](const Sweep &sweep) {
      return std::pair(sweep.readsHeavily, sweep.cost);
    });
  }

  void sweepRow(Context &context, Evaluator &row) const {
    const Walk &rows = schedule.rows;
    Sweeper sweeper(context, row);
    for (const Sweep &sweep : schedule.sweeps) {
      row.lookahead = &sweep == sweepThatPrefetches()
                          ? lookahead(FusionOp::kRow, rows.lanes * rows.digits.front().weight)
                          : std::nullopt;
      row.define(sweep.results(), Folds(context, sweep.folds).finish(sweeper.overRow(sweep)));
    }
    if (schedule.sweeps.empty())
      row.lookahead =
          lookahead(FusionOp::kRow, rows.staysInPlane ? kLinesAhead * rows.digits[1].weight
                                                      : kPlacesAhead * rows.digits.front().weight);
  }

  void emitTile(Context &context, const Tile &tile) const {
    if (schedule.sinkLanes == 1) {
      for (const Sinks &sinks : sinkGroups)
        forEachRow(context, schedule.rows, tile, [&](Evaluator &row, const Formula &) {
          sweepRow(context, row);
          row.run(sinks);
        });
      return;
    }
    llvm::MapVector<Value, Value> waiting;
    for (const Sweep &sweep : schedule.sweeps)
      for (Value result : sweep.results())
        waiting[result] =
            context.scratch(storable(result.getType()), schedule.rows.tileLength.constantTerm());
    const auto spanOf = [&](Value result, const Formula &position, int lanes) {
      return context.spanAt(waiting[result], storable(result.getType()), position - tile.start,
                            lanes);
    };
    forEachRow(context, schedule.rows, tile, [&](Evaluator &row, const Formula &position) {
      sweepRow(context, row);
      for (Value result : waiting.keys())
        context.memory.store(row.valueOf(result).to(storable(result.getType())),
                             spanOf(result, position, 1));
    });
    Walk across = schedule.rows;
    across.lanes = schedule.sinkLanes;
    forEachRow(context, across, tile, [&](Evaluator &rows, const Formula &position) {
      for (Value result : waiting.keys())
        rows.known[result] =
            Scalar(context.b, context.memory.load(spanOf(result, position, across.lanes)))
                .to(result.getType());
      rows.run(schedule.rowSinks);
    });
  }

  void emitWholeRows() {
    const Walk &rows = schedule.rows;
    emit(schedule.walkers.value_or(rows.tiles()), [&](Context &context) {
      clearSums(context);
      context.index.when(context.index.less(context.task, rows.tiles()),
                         [&] { emitTile(context, rows.tile(context.index, context.task)); });
    });
  }

  void loadResults(Context &context, Evaluator &row, const Formula &position) const {
    row.define(results, load(context, results, resultArrays, position));
  }

  /// A sweep's results, and what later sweeps derive from them once for a row, such as a variance's
  /// root. Otherwise they would derive it again for each tile.
  Values resultsToStore(const Sweep &sweep) const {
    Values values = sweep.results();
    if (values.empty())
      return values;
    const int phase = analysis.of(values.front()).phase;
    const auto isInSweep = [&](Operation *user) { return analysis.of(user).column; };
    for (Operation &op : *FusionOp(fusion).getBody()) {
      const Dependence dependence = analysis.of(&op);
      if (dependence.phase == phase && !dependence.column && !mlir::isa<expr::FoldOp>(op) &&
          llvm::any_of(op.getUsers(), isInSweep))
        values.push_back(op.getResult(0));
    }
    return values;
  }

  void emitSplitRows() {
    // A row's write could overwrite what a later sweep reads.
    const bool rowSinksWait = schedule.sweeps.empty() ||
                              (schedule.sweeps.back().folds.empty() && writesInPlace(analysis));
    bool rowSinksRan = false;
    for (const auto [phase, sweep] : llvm::enumerate(schedule.sweeps)) {
      const Arrays partials = emitPartials(sweep);
      if (sweep.folds.empty())
        continue;
      const bool isLastMerge =
          phase + 1 == schedule.sweeps.size() || schedule.sweeps[phase + 1].folds.empty();
      rowSinksRan = isLastMerge && !rowSinksWait;
      emitMerge(sweep, partials, rowSinksRan);
    }
    if (!rowSinksRan && !schedule.rowSinks.empty())
      emitMerge({}, {}, /*runsRowSinks=*/true);
  }

  /// Each task sweeps a part of the columns for a tile of rows.
  Arrays emitPartials(const Sweep &sweep) {
    const Walk &rows = schedule.rows, &columns = schedule.columns;
    Arrays partials;
    emit(rows.tiles() * schedule.parts(), [&](Context &context) {
      FormulaEmitter &index = context.index;
      const Formula &task = context.task;
      const Folds folds(context, sweep.folds);
      const Values identity = folds.identity(rows.lanes, /*isWide=*/true);
      partials = allocate(identity, schedule.parts() * positionsOf(rows));
      const Formula part = named(index, task / rows.tiles(), schedule.parts());
      const Formula base = part * positionsOf(rows), first = part * schedule.tilesPerPart;
      const Tile rowTile = rows.tile(index, named(index, task % rows.tiles(), rows.tiles()));
      if (!identity.empty())
        forEachRow(context, rows, rowTile, [&](Evaluator &, const Formula &position) {
          store(context, identity, partials, base + position);
        });

      const Formula steps = Formula::min(schedule.tilesPerPart, columns.tiles() - first);
      index.loop(steps, {}, [&](const Formula &step, ValueRange) {
        const Tile tile = columns.tile(index, named(index, first + step, columns.tiles()));
        forEachRow(context, rows, rowTile, [&](Evaluator &row, const Formula &position) {
          loadResults(context, row, position);
          if (rows.lanes > 1 || rows.tileLength != 1 || !folds.valuesToRevisit().empty())
            row.lookahead =
                lookahead(FusionOp::kColumn, columns.tileLength * columns.digits.front().weight);
          const Values block = folds.widen(Sweeper(context, row).overTile(sweep, tile));
          store(context, folds.merge(block, load(context, identity, partials, base + position)),
                partials, base + position);
        });
        return Values();
      });
    });
    return partials;
  }

  /// Merges the parts, always in the same order.
  void emitMerge(const Sweep &sweep, const Arrays &partials, bool runsRowSinks) {
    constexpr int64_t kRowsPerTask = 256;
    Walk rows = schedule.rows;
    rows.tileLength = kRowsPerTask;
    const Values stored = resultsToStore(sweep);
    const Arrays merged = allocate(stored, positionsOf(rows));
    emit(rows.tiles(), [&](Context &context) {
      const Folds folds(context, sweep.folds);
      const Values identity = folds.identity(rows.lanes, /*isWide=*/true);
      forEachRow(
          context, rows, rows.tile(context.index, context.task),
          [&](Evaluator &row, const Formula &position) {
            const Values values = folds.finish(context.index.loop(
                schedule.parts(), identity, [&](const Formula &part, ValueRange soFar) {
                  return folds.merge(
                      load(context, identity, partials, part * positionsOf(rows) + position),
                      soFar);
                }));
            loadResults(context, row, position);
            row.define(sweep.results(), values);
            row.compute(stored);
            store(context,
                  llvm::map_to_vector(stored, [&](Value x) -> Value { return row.valueOf(x); }),
                  merged, position);
            if (runsRowSinks)
              row.run(schedule.rowSinks);
          });
    });
    results.append(stored);
    resultArrays.append(merged);
  }

  const SmallVector<Sinks> sinkGroups = groupSinks(schedule, analysis);
  Values results; ///< Of the split sweeps so far.
  Arrays resultArrays;
};

} // namespace
} // namespace cpu

namespace {

struct EmitCpuKernels : impl::EmitCpuKernelsBase<EmitCpuKernels> {

  void runOnOperation() override {
    ModuleOp module = getOperation();
    Sizes sizes(module);
    const cpu::Isa isa(module);
    int kernels = 0;
    for (FusionOp fusion : llvm::to_vector(module.getOps<FusionOp>())) {
      if (failed(checkEmittable(fusion)))
        return signalPassFailure();
      if (!fusion.getOps<expr::DotOp>().empty()) {
        fusion.emitError("has an expr.dot, which only the tensor cores take");
        return signalPassFailure();
      }
      cpu::FusionEmitter(fusion, sizes, isa, kernels).run();
    }
  }
};

} // namespace
} // namespace solder
