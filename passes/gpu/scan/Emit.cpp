// A fusion whose columns have an order. Each pass goes over a row tile by tile, and computes its
// scans anew, unless the row is one tile and so stays in registers.

#include "passes/gpu/scan/LookBack.h"
#include "passes/gpu/select/Sorts.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

using namespace mlir;
using namespace solder::expr;

namespace solder::gpu {
namespace {

using Frames = std::vector<Frame>;

class ScanEmitter {
public:
  ScanEmitter(KernelBuilder &kernel, const Traits &traits, const ScanSchedule &schedule,
              Sizes &sizes)
      : kernel(kernel), b(kernel.b), index(kernel.index), traits(traits), schedule(schedule),
        sizes(sizes), body(kernel, traits), foldSchedule{.rows = schedule.rows} {}

  void emit() {
    locateThread();
    // Threads past the last row repeat it, so that only their writes need a mask.
    const Formula own = place.tile * schedule.groups + place.group,
                  count = traits.rows / schedule.rows;
    isRealRow = count.exactDiv(schedule.groups) ? Value() : index.less(own, count);
    row.rows = consecutive(index.name(isRealRow ? Formula::min(own, count - 1) : own, count) *
                               schedule.rows,
                           schedule.rows);
    if (isOneTile())
      held = framesOf(place.part);

    clearBins();
    for (int phase = 0; phase < traits.phases; ++phase)
      emitPhase(phase);
    storeBins();
    auto sinks =
        llvm::filter_to_vector(traits.sinks, [&](Operation *op) { return !traits.of(op).column; });
    if (!sinks.empty())
      index.when(both(b, index.less(place.rank + place.part, 1), isRealRow), [&] {
        Frame last{.rows = row.rows, .parent = &row};
        body.evaluate(traits.coneOf(sinks), last);
        body.sink(sinks, last, {});
      });
    kernel.function->setAttr(kernel::kSharedBudgetAttr,
                             b.getI64IntegerAttr(sharedBytesOf(traits, schedule, sizes)));
    kernel.finish(place.tiles * place.parts, schedule.blockThreads(), std::max(schedule.parts, 1),
                  schedule.resident);
  }

private:
  /// Whether the block has only one tile to go over.
  bool isOneTile() const { return lookBack || schedule.keep == ScanSchedule::Keep::registers; }
  Formula tiles() const { return Formula::ceilDiv(traits.columns, schedule.tileColumns()); }

  void locateThread() {
    const bool alongRow = schedule.lanes == ScanSchedule::Lanes::columns;
    place.partition = partitionOf(b, alongRow, schedule.threads, schedule.groups);
    place.tiles = Formula::ceilDiv(traits.rows / schedule.rows, schedule.groups);
    place.parts = schedule.parts == 0 ? tiles() : schedule.parts;
    const Formula thread = index.bind(kernel::ThreadIdOp::create(b), schedule.blockThreads());
    place.rank = index.name(place.partition.rankOf(thread), schedule.threads);
    place.group = index.name(place.partition.groupOf(thread), schedule.groups);
    const Formula block =
        schedule.parts == 0
            ? lookBack.emplace(kernel, traits, schedule, sizes, thread, place.tiles, place.parts)
                  .ticket
            : index.bind(kernel::BlockIdOp::create(b), place.tiles * place.parts);
    // A cluster's blocks are neighbours. Otherwise neighbours should read neighbouring memory.
    const bool partsFirst = alongRow || schedule.parts > 1;
    place.part = index.name(partsFirst ? block % place.parts : block / place.tiles, place.parts);
    place.tile = index.name(partsFirst ? block / place.parts : block % place.tiles, place.tiles);
  }

  Frames framesOf(const Formula &tile) {
    const int lanes = schedule.interleavedLanes(), stretch = lanes * schedule.unroll;
    const Formula inTile = index.name(place.rank / lanes * stretch + place.rank % lanes,
                                      (schedule.threads / lanes - 1) * stretch + lanes);
    Frames frames;
    for (int k = 0; k < schedule.unroll; ++k) {
      const Formula chunk = tile * (schedule.threads * schedule.unroll) + inTile + k * lanes;
      frames.push_back({.rows = row.rows,
                        .columns = consecutive(chunk * schedule.columns, schedule.columns),
                        .mask = index.less(chunk, traits.columns / schedule.columns),
                        .parent = &row});
    }
    return frames;
  }

  /// All the frames' loads are issued before any is used, and then those of their gathers.
  void evaluate(ArrayRef<Operation *> ops, Frames &frames) {
    for (bool gathers : {false, true})
      for (Frame &frame : frames)
        body.preload(ops, frame, [&](const Access &access) {
          return gathers || cast<ReadOp>(access.op).getPositions().empty();
        });
    for (Frame &frame : frames)
      body.evaluate(ops, frame);
  }

  /// `carry` is what precedes the tile, and then what precedes the next.
  void scan(PrefixOp prefix, Frames &frames, const Formula &trip, Partial &carry) {
    SmallVector<Tuple> columns;
    for (const Frame &frame : frames) {
      for (int column = 0; column < schedule.columns; ++column) {
        Tuple &tuple = columns.emplace_back();
        for (int i = 0; i < schedule.rows; ++i)
          for (Value member : prefix.getValues())
            tuple.push_back(body.valueAt(member, frame, i, column));
      }
    }
    TileScan tile(kernel, schedule, place, prefix.getNumResults(), [&](ValueRange x, ValueRange y) {
      return combineTuples(b, *prefix.getBody(), x, y);
    });
    tile.scan(columns, trip, [&](const Tuple &total) {
      if (lookBack)
        return lookBack->before(tile, place, total);
      return schedule.parts > 1 ? tile.acrossCluster(total)
                                : std::exchange(carry, {tile.join(carry, total)});
    });
    for (auto [k, frame] : llvm::enumerate(frames))
      for (OpResult result : prefix.getResults())
        for (int i = 0; i < schedule.rows; ++i)
          for (const Tuple &tuple : ArrayRef(columns).slice(k * schedule.columns, schedule.columns))
            frame.values[result.getAsOpaquePointer()].push_back(
                tuple[i * prefix.getNumResults() + result.getResultNumber()]);
  }

  void sort(ArrangeOp op) {
    SmallVector<Tuple> items;
    Formulas columns;
    for (const Frame &frame : held) {
      llvm::append_range(columns, frame.columns);
      for (size_t column = 0; column < frame.columns.size(); ++column) {
        Tuple own, last;
        for (Value member : op.getValues()) {
          own.push_back(body.valueAt(member, frame, 0, column));
          last.push_back(Scalar::integer(b, member.getType(), -1));
        }
        items.push_back(chooseTuple(b, frame.mask, own, last));
      }
    }
    if (std::optional<ArrayRef<int>> digit = op.getDigit())
      sortByDigit(kernel, schedule, place, columns, *digit, items);
    else
      sortByNetwork(kernel, schedule, place, op, columns, items);
    for (auto [point, item] : llvm::enumerate(items))
      for (auto [result, member] : llvm::zip_equal(op.getResults(), item))
        held[point / schedule.columns].values[result.getAsOpaquePointer()].push_back(member);
  }

  void emitPhase(int phase) {
    const SmallVector<Operation *> roots = traits.rootsOf(phase), ops = traits.coneOf(roots);
    body.evaluate(llvm::filter_to_vector(ops, [&](Operation *op) { return !traits.of(op).column; }),
                  row);
    FoldEmitter folds(kernel, body, foldSchedule, roots);
    SmallVector<PrefixOp> prefixes;
    for (Operation *op : ops)
      if (auto prefix = dyn_cast<PrefixOp>(op))
        prefixes.push_back(prefix);
    SmallVector<Partial> carries(prefixes.size());

    auto process = [&](Frames &frames, const Formula &trip) {
      ArrayRef<Operation *> rest = ops;
      for (auto [prefix, carry] : llvm::zip(prefixes, carries)) {
        const ArrayRef<Operation *> before = rest.take_until(llvm::IsaPred<PrefixOp>);
        rest = rest.drop_front(before.size() + 1);
        evaluate(before, frames);
        if (!frames.front().values.contains(prefix.getResult(0).getAsOpaquePointer()))
          scan(prefix, frames, trip, carry);
      }
      evaluate(rest, frames);
      for (Frame &frame : frames)
        body.sink(roots, frame, isRealRow);
      return folds.summarize(llvm::to_vector(llvm::make_pointer_range(frames)));
    };
    const Tuple state = isOneTile() ? process(held, 0) : walk(folds, prefixes, carries, process);
    if (!folds.empty())
      folds.reduce(state, place, /*everywhere=*/phase + 1 < traits.phases, row);
    for (Operation *root : roots)
      if (auto op = dyn_cast<ArrangeOp>(root))
        sort(op);
  }

  /// Loops over the row's tiles, and gives the folds' state.
  Tuple walk(FoldEmitter &folds, ArrayRef<PrefixOp> prefixes, MutableArrayRef<Partial> carries,
             function_ref<Tuple(Frames &, const Formula &)> process) {
    Tuple carried = folds.identity();
    const size_t states = carried.size();
    for (PrefixOp prefix : prefixes)
      for (int i = 0; i < schedule.rows; ++i)
        for (Type type : prefix.getResultTypes())
          carried.push_back(arith::ConstantOp::create(b, b.getZeroAttr(type)));
    carried = index.loop(tiles(), carried, [&](const Formula &trip, ValueRange before) {
      ValueRange rest = before.drop_front(states);
      for (auto [prefix, carry] : llvm::zip(prefixes, carries)) {
        carry = {rest.take_front(schedule.rows * prefix->getNumResults()), index.less(0, trip)};
        rest = rest.drop_front(carry.values.size());
      }
      Frames frames = framesOf(trip);
      if (schedule.ahead != 0)
        for (const Frame &frame : frames)
          body.prefetch(frame, 0, int64_t(schedule.ahead) * schedule.tileColumns());
      Tuple after = folds.merge(before.take_front(states), process(frames, trip));
      for (const Partial &carry : carries)
        after.append(carry.values);
      return after;
    });
    carried.truncate(states);
    return carried;
  }

  /// The block's threads take the bins in turn.
  void forEachBin(function_ref<void(UpdateOp, const Formula &bin)> visit) {
    for (UpdateOp update : traits.updates)
      index.loop(update.isBinned() ? Formula::ceilDiv(update.getExtent(), schedule.threads) : 0, {},
                 [&](const Formula &trip, ValueRange) {
                   const Formula bin = trip * schedule.threads + place.rank;
                   index.when(index.less(bin, update.getExtent()), [&] { visit(update, bin); });
                   return Tuple();
                 });
  }

  void clearBins() {
    forEachBin([&](UpdateOp update, const Formula &bin) {
      const Type type = update.getValue().getType();
      body.bins[update] = allocate(b, type, kernel::Space::shared, update.getExtent());
      kernel::StoreOp::create(b, arith::ConstantOp::create(b, b.getZeroAttr(type)),
                              body.bins[update], index.emit(bin), 0, nullptr);
    });
    if (!body.bins.empty())
      kernel::BarrierOp::create(b);
  }

  void storeBins() {
    if (!body.bins.empty())
      kernel::BarrierOp::create(b);
    forEachBin([&](UpdateOp update, const Formula &bin) {
      Value total = kernel::LoadOp::create(b, update.getValue().getType(), body.bins[update],
                                           index.emit(bin), 0, nullptr);
      kernel::StoreOp::create(b, total, kernel.buffer(update.getBuffer()),
                              index.emit(substitute(update.getAddress(), {row.rows[0], 0, bin})), 0,
                              nullptr);
    });
  }

  KernelBuilder &kernel;
  Emitter &b;
  FormulaEmitter &index;
  const Traits &traits;
  const ScanSchedule &schedule;
  Sizes &sizes;
  BodyEmitter body;
  /// All that folds need to know: a row has one block, or a cluster.
  const RowSchedule foldSchedule;
  Place place;
  std::optional<LookBack> lookBack;
  Value isRealRow;
  Frame row;
  Frames held;
};

} // namespace

void emit(KernelBuilder &kernel, const Traits &traits, const ScanSchedule &schedule, Sizes &sizes) {
  ScanEmitter(kernel, traits, schedule, sizes).emit();
}

} // namespace solder::gpu
