#include "passes/Passes.h"
#include "passes/cpu/Loops.h"
#include "passes/host/HostCode.h"
#include "passes/host/Passes.h"

using namespace mlir;
using solder::expr::FusionOp;

namespace solder {

#define GEN_PASS_DEF_EMITCPUKERNELS
#include "passes/host/Passes.h.inc"

namespace cpu {
namespace {

/// Data that is smaller than this is likely in the cache, and prefetching it is only a cost.
constexpr int64_t kPrefetchedBytes = 1 << 20;
/// How far ahead a stream is prefetched. The hardware stops at the end of each page.
constexpr int64_t kPlacesAhead = 1024, kLinesAhead = 2;

Demands demandsOn(FusionOp fusion) {
  auto words = fusion->getAttrOfType<StringAttr>(kScheduleAttr);
  return {.forced = words ? words.strref() : ""};
}

Values resultsOf(const Sweep &sweep) {
  Values results;
  for (expr::FoldOp fold : sweep.folds)
    llvm::append_range(results, fold.getResults());
  return results;
}

void define(Evaluator &row, ValueRange names, ValueRange values) {
  for (auto [name, value] : llvm::zip_equal(names, values))
    row.known[name] = value;
}

/// Replaces one fusion with kernels.
class FusionEmitter {
public:
  FusionEmitter(FusionOp fusion, Sizes &sizes, const Isa &isa, int &kernels)
      : fusion(fusion), sizes(sizes), isa(isa), kernels(kernels), analysis(fusion, sizes),
        schedule(chooseSchedule(analysis, sizes, isa, demandsOn(fusion))) {}

  void run() {

    noteMechanisms();
    if (schedule.isStaged)
      emitStages();
    else
      emitWholeRows();
    fusion.erase();
  }

private:
  using Body = function_ref<void(Context &)>;
  /// Temporaries that hold one value for each slot, or for each slot of each part.
  using Arrays = SmallVector<expr::BufferOp>;

  void noteMechanisms() {
    if (schedule.isStaged)
      noteMechanism(fusion, "columns split among tasks");
    if (!schedule.transposed.empty())
      noteMechanism(fusion, "tiled transpose");
    if (llvm::any_of(schedule.sweeps, [](const Sweep &sweep) { return !sweep.kept.empty(); }))
      noteMechanism(fusion, "row kept in cache");
  }

  void emitKernel(const Formula &tasks, Body body) {
    OpBuilder builder(fusion);
    KernelBuilder kernel(builder.cloneWithoutRegions(fusion), "kernel" + std::to_string(kernels++),
                         builder.getI64Type());
    Context context(kernel, analysis, schedule, isa, [&] {
      return laneIndexType ? laneIndexType : laneIndexType = indexTypeFor(fusion, sizes);
    });
    context.task =
        kernel.index.bind(kernel::BlockIdOp::create(kernel.b, builder.getI32Type()), tasks);
    body(context);
    if (context.hasStreamed)
      context.memory.finishStreams();
    kernel.function->setAttr(kernel::kSharedBytesAttr,
                             builder.getI64IntegerAttr(context.scratchBytes));
    kernel.finish(tasks, /*threads=*/1);
  }

  std::optional<Evaluator::Lookahead> lookahead(int variable, const Formula &distance) const {
    const auto isLarge = [](const Access &access) { return access.traffic >= kPrefetchedBytes; };
    if (llvm::none_of(analysis.accesses, isLarge))
      return std::nullopt;
    return Evaluator::Lookahead{variable, distance};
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
      define(row, resultsOf(sweep), Folds(context, sweep.folds).finish(sweeper.overRow(sweep)));
    }
    if (schedule.sweeps.empty())
      row.lookahead =
          lookahead(FusionOp::kRow, rows.staysInPlane ? kLinesAhead * rows.digits[1].weight
                                                      : kPlacesAhead * rows.digits.front().weight);
    row.run(schedule.rowSinks);
  }

  void emitWholeRows() {
    const Walk &rows = schedule.rows;
    emitKernel(schedule.slots.value_or(rows.tiles()), [&](Context &context) {
      clearSums(context);
      context.index.when(context.index.less(context.task, rows.tiles()), [&] {
        forEachRow(context, rows, rows.tile(context.index, context.task),
                   [&](Evaluator &row, const Formula &) { sweepRow(context, row); });
      });
    });
  }

  Arrays allocate(ValueRange examples, const Formula &count) {
    return llvm::map_to_vector(examples, [&](Value example) {
      Type element = getElementTypeOrSelf(example);
      return createTemporary(
          fusion->getParentOfType<ModuleOp>(),
          element.isInteger(1) ? IntegerType::get(fusion.getContext(), 8) : element, count);
    });
  }

  Span spanIn(Context &context, expr::BufferOp array, const Formula &slot) const {
    return context.spanAt(host::pointerTo(context.b, context.kernel.buffer(array)),
                          array.getType().getElementType(), slot, schedule.rows.lanes);
  }

  void store(Context &context, ValueRange values, const Arrays &arrays, const Formula &slot) const {
    for (auto [value, array] : llvm::zip_equal(values, arrays)) {
      const Span span = spanIn(context, array, slot);
      context.memory.store(Scalar(context.b, value).to(span.element), span);
    }
  }

  /// The values have the element types of `examples`.
  Values load(Context &context, ValueRange examples, const Arrays &arrays,
              const Formula &slot) const {
    Values values;
    for (auto [example, array] : llvm::zip_equal(examples, arrays))
      values.push_back(Scalar(context.b, context.memory.load(spanIn(context, array, slot)))
                           .to(getElementTypeOrSelf(example)));
    return values;
  }

  void loadResults(Context &context, Evaluator &row, const Formula &slot) const {
    define(row, results, load(context, results, resultArrays, slot));
  }

  /// A sweep's results, and what later sweeps derive from them once for a row, such as a variance's
  /// root. Otherwise they would derive it again for each tile.
  Values resultsToStore(const Sweep &sweep) const {
    Values values = resultsOf(sweep);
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

  void emitStages() {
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
    emitKernel(rows.tiles() * schedule.parts(), [&](Context &context) {
      FormulaEmitter &index = context.index;
      const Formula &task = context.task;
      const Folds folds(context, sweep.folds);
      const Values identity = folds.identity(rows.lanes, /*isWide=*/true);
      partials = allocate(identity, schedule.parts() * slotsOf(rows));
      const Formula part = named(index, task / rows.tiles(), schedule.parts());
      const Formula base = part * slotsOf(rows), first = part * schedule.tilesPerPart;
      const Tile rowTile = rows.tile(index, named(index, task % rows.tiles(), rows.tiles()));
      if (!identity.empty())
        forEachRow(context, rows, rowTile, [&](Evaluator &, const Formula &slot) {
          store(context, identity, partials, base + slot);
        });

      const Formula steps = Formula::min(schedule.tilesPerPart, columns.tiles() - first);
      index.loop(steps, {}, [&](const Formula &step, ValueRange) {
        const Tile tile = columns.tile(index, named(index, first + step, columns.tiles()));
        forEachRow(context, rows, rowTile, [&](Evaluator &row, const Formula &slot) {
          loadResults(context, row, slot);
          if (rows.lanes > 1 || rows.tileLength != 1 || !folds.valuesToRevisit().empty())
            row.lookahead =
                lookahead(FusionOp::kColumn, columns.tileLength * columns.digits.front().weight);
          const Values block = folds.widen(Sweeper(context, row).overTile(sweep, tile));
          store(context, folds.merge(block, load(context, identity, partials, base + slot)),
                partials, base + slot);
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
    const Arrays merged = allocate(stored, slotsOf(rows));
    emitKernel(rows.tiles(), [&](Context &context) {
      const Folds folds(context, sweep.folds);
      const Values identity = folds.identity(rows.lanes, /*isWide=*/true);
      forEachRow(
          context, rows, rows.tile(context.index, context.task),
          [&](Evaluator &row, const Formula &slot) {
            const Values values = folds.finish(context.index.loop(
                schedule.parts(), identity, [&](const Formula &part, ValueRange soFar) {
                  return folds.merge(load(context, identity, partials, part * slotsOf(rows) + slot),
                                     soFar);
                }));
            loadResults(context, row, slot);
            define(row, resultsOf(sweep), values);
            row.compute(stored);
            store(context,
                  llvm::map_to_vector(stored, [&](Value x) -> Value { return row.valueOf(x); }),
                  merged, slot);
            if (runsRowSinks)
              row.run(schedule.rowSinks);
          });
    });
    results.append(stored);
    resultArrays.append(merged);
  }

  FusionOp fusion;
  Sizes &sizes;
  const Isa &isa;
  int &kernels; ///< How many the module has so far.
  const FusionAnalysis analysis;
  const Schedule schedule;
  Type laneIndexType;
  Values results; ///< Of the staged sweeps so far.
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
      cpu::FusionEmitter(fusion, sizes, isa, kernels).run();
    }
  }
};

} // namespace
} // namespace solder
