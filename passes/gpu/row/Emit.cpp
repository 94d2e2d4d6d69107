// A fusion with folds. Each thread takes some rows, and chunks of their columns, and goes over
// those once for each pass. Threads and blocks take chunks in turn, so together they stream.

#include "passes/gpu/row/ColumnTotals.h"
#include "passes/gpu/row/FoldEmitter.h"
#include "passes/gpu/row/ReadBack.h"
#include "passes/gpu/row/RowTile.h"
#include "passes/gpu/row/SharedMemory.h"

using namespace mlir;
using namespace solder::expr;

namespace solder::gpu {
namespace {

using Keep = RowSchedule::Keep;
using State = FoldEmitter::State;

class RowEmitter {
public:
  RowEmitter(KernelBuilder &kernel, const Traits &traits, const RowSchedule &schedule, Sizes &sizes)
      : kernel(kernel), b(kernel.b), index(kernel.index), traits(traits), schedule(schedule),
        memory(traits, schedule, sizes),
        body(kernel, traits,
             traits.walkers != 0 || (schedule.join == RowSchedule::Join::grid &&
                                     (traits.phases == 1 || schedule.keep != Keep::none))) {}

  void emit() {
    Formula blocks = locateThread();
    if (traits.walkers != 0) {
      walkRows();
    } else {
      // Threads past the last row repeat it, so that only their writes need a mask.
      Formula own = place.tile * schedule.groups + place.group, count = traits.rows / schedule.rows;
      isRealRow = count.exactDiv(schedule.groups) ? Value() : index.less(own, count);
      emitRows(rowsOf(index.name(isRealRow ? Formula::min(own, count - 1) : own, count)));
    }
    kernel.function->setAttr(kernel::kSharedBudgetAttr, b.getI64IntegerAttr(memory.totalBytes()));
    kernel.finish(blocks, schedule.blockThreads(),
                  schedule.join == RowSchedule::Join::cluster ? schedule.parts : 1,
                  schedule.resident);
  }

private:
  /// Gives the number of blocks.
  Formula locateThread() {
    bool alongRow = schedule.lanes == RowSchedule::Lanes::columns;
    place.partition = partitionOf(b, alongRow, schedule.threads, schedule.groups);
    place.tiles = traits.walkers != 0
                      ? traits.walkers
                      : Formula::ceilDiv(traits.rows / schedule.rows, schedule.groups);
    place.parts = schedule.parts;
    if (schedule.parts == 0) {
      int room = targetOf(kernel.function->getParentOfType<ModuleOp>()).multiprocessors *
                 schedule.resident;
      Formula useful = traits.columns / (schedule.columns * schedule.threads * schedule.unroll);
      place.parts = Formula::max(Formula::min(room / Formula::max(place.tiles, 1), useful), 1);
    }
    Formula blocks = place.tiles * place.parts;
    thread = index.bind(kernel::ThreadIdOp::create(b), schedule.blockThreads());
    Formula block = index.bind(kernel::BlockIdOp::create(b), blocks);
    place.rank = index.name(place.partition.rankOf(thread), schedule.threads);
    place.group = index.name(place.partition.groupOf(thread), schedule.groups);
    // A cluster's blocks are neighbours. Otherwise neighbours should read neighbouring memory.
    bool partsFirst = schedule.join == RowSchedule::Join::cluster || alongRow;
    place.part = index.name(partsFirst ? block % place.parts : block / place.tiles, place.parts);
    place.tile = index.name(partsFirst ? block / place.parts : block % place.tiles, place.tiles);
    return blocks;
  }

  Formulas rowsOf(const Formula &group) {
    std::optional<Digit> axis = schedule.layers > 1 ? traits.pairedAxis() : std::nullopt;
    if (!axis)
      return consecutive(group * schedule.rows, schedule.rows);
    // Named with their ranges, the coordinates show which rows read the same.
    int width = schedule.rows / schedule.layers;
    Formula inner = traits.digitsOf(FusionOp::kRow).front().extent;
    Formulas extents = {traits.rows / (axis->weight * axis->extent), axis->extent / schedule.layers,
                        axis->weight / inner, inner / width};
    Formulas at = delinearize(group, extents), rows;
    for (auto [coordinate, extent] : llvm::zip(at, extents))
      coordinate = index.name(coordinate, extent);
    Formula first = (at[0] * axis->extent + at[1] * schedule.layers) * axis->weight +
                    at[2] * inner + at[3] * width;
    for (int layer = 0; layer < schedule.layers; ++layer)
      llvm::append_range(rows, consecutive(first + axis->weight * layer, width));
    noteMechanism(kernel.function, "both operands reused in registers");
    return rows;
  }

  /// The block is a walker, which takes every `walkers`-th row and sums down the columns as it
  /// goes.
  void walkRows() {
    divideRow({0});
    ColumnTotals &running =
        totals.emplace(kernel, body, traits.fusion, memory.columnTotalElements(), held());
    Formula trips = Formula::ceilDiv(traits.rows - place.tile, traits.walkers);
    running.carried =
        index.loop(trips, running.carried, [&](const Formula &trip, ValueRange before) {
          running.carried = before;
          emitRows({index.name(trip * traits.walkers + place.tile, traits.rows)});
          return running.carried;
        });
    divideRow({0});
    running.write(place.tile, held());
  }

  void emitRows(const Formulas &rows) {
    if (schedule.isTiled) {
      rowTile.emplace(kernel, body, traits, schedule.groups * schedule.rows, memory.tileElements(),
                      place.tile, thread, schedule.blockThreads());
      rowTile->copyIn();
    }
    divideRow(rows);
    startLoads();
    for (int phase = 0; phase < traits.phases; ++phase)
      emitPhase(phase);

    auto sinks =
        llvm::filter_to_vector(traits.sinks, [&](Operation *op) { return !traits.of(op).column; });
    if (!sinks.empty()) {
      // After a grid reduction that ends the kernel, only the last block is still running.
      bool isLastBlock = schedule.join == RowSchedule::Join::grid &&
                         llvm::any_of(traits.rootsOf(traits.phases - 1), llvm::IsaPred<FoldOp>);
      Value isLeader = index.less(place.rank + (isLastBlock ? 0 : place.part), 1);
      index.when(both(b, isLeader, isRealRow), [&] {
        Frame last{.rows = rows, .parent = &row};
        body.evaluate(traits.coneOf(sinks), last);
        body.sink(sinks, last, {});
      });
    }
    if (rowTile)
      rowTile->copyOut();
  }

  /// Divides the row into an aligned body of whole chunks, and the odd columns at its two ends.
  void divideRow(const Formulas &rows) {
    int width = schedule.columns;
    row = Frame{.rows = rows};
    head = 0;
    if (schedule.peel) {
      Formula start = substitute(traits.anchor->address, {rows.front(), 0});
      head = Formula::ceilDiv(start, width) * width - start;
    }
    chunks = (traits.columns - head) / width;
    int64_t odd =
        head != 0 ? 2 * (width - 1) : (traits.columns % width).asConstant().value_or(width - 1);
    ends.clear();
    for (int first = 0; first < odd; first += schedule.threads) {
      Scalar number = index.emit(place.rank + first);
      Scalar column = select(number < index.emit(head), number,
                             number + index.emit(Formula::max(chunks, 0) * width));
      Value exists = both(b, column < index.emit(traits.columns), index.less(place.part, 1));
      ends.push_back(frameOf({index.bind(column, traits.columns)}, exists));
    }
    resident.clear();
    for (int i = 0; schedule.keep == Keep::registers && i < schedule.chunks; ++i)
      resident.push_back(chunkAt(i));
  }

  Frame frameOf(const Formulas &columns, Value mask) {
    Frame frame{.rows = row.rows, .columns = columns, .mask = mask, .parent = &row};
    if (rowTile)
      frame.redirect = [this, columns](Operation *op, size_t i, size_t j) {
        return rowTile->locate(op, row.rows[i], columns[j]);
      };
    return frame;
  }

  /// The thread's chunk number `k`.
  Frame chunkAt(const Formula &k) {
    Formula chunk = (k * place.parts + place.part) * schedule.threads + place.rank;
    return frameOf(consecutive(head + chunk * schedule.columns, schedule.columns),
                   index.less(chunk, chunks));
  }

  SmallVector<Frame *> held() {
    return llvm::to_vector(llvm::make_pointer_range(llvm::concat<Frame>(resident, ends)));
  }

  /// Issues, before anything waits, every load that needs no fold's result.
  void startLoads() {
    SmallVector<Operation *> roots;
    for (int phase = 0; phase < traits.phases; ++phase)
      roots.append(traits.rootsOf(phase));
    auto ops = llvm::filter_to_vector(traits.coneOf(roots),
                                      [&](Operation *op) { return traits.of(op).phase == 0; });
    body.evaluate(llvm::filter_to_vector(ops, [&](Operation *op) { return !traits.of(op).column; }),
                  row);
    // Weights would crowd the registers, unless there are few chunks.
    for (Frame *frame : held())
      body.preload(ops, *frame, [&](const Access &access) {
        return traits.of(access.op).column && (access.isHeavy || resident.size() == 1);
      });
    if (schedule.keep == Keep::shared)
      keepInShared();
    // A walker's registers have no room for its next row.
    if (traits.walkers != 0)
      for (const Frame &frame : resident)
        body.prefetch(frame, traits.walkers, 0);
  }

  /// Each thread has places of its own for its chunks, so no barrier is needed.
  Formula keptPlace(const Access &access, const Formula &k, size_t i, size_t j) const {
    int points = schedule.rows * schedule.columns;
    auto point = int(schedule.lanes == RowSchedule::Lanes::rows ? j * schedule.rows + i
                                                                : i * schedule.columns + j);
    int piece = std::gcd(points, kernel::kMaxAccessBytes / access.bytes);
    return ((k * (points / piece) + point / piece) * schedule.blockThreads() + thread) * piece +
           point % piece;
  }

  void keepInShared() {
    auto reads = llvm::map_to_vector(traits.kept, [](const Access *access) { return access->op; });
    for (Operation *read : reads)
      keptBuffers.push_back(
          allocate(b, read->getResult(0).getType(), kernel::Space::shared, memory.keptElements()));
    auto copy = [&](const Formula &first, int count) {
      std::vector<Frame> frames;
      for (int k = 0; k < count; ++k)
        body.preload(reads, frames.emplace_back(chunkAt(first + k)),
                     [](const Access &) { return true; });
      Accesses stores(b, index);
      for (auto [k, frame] : llvm::enumerate(frames))
        for (auto [access, buffer] : llvm::zip(traits.kept, keptBuffers))
          for (size_t i = 0; i < frame.rows.size(); ++i)
            for (size_t j = 0; j < frame.columns.size(); ++j)
              stores.store({buffer}, keptPlace(*access, first + int(k), i, j), frame.mask,
                           body.valueAt(access->op->getResult(0), frame, i, j));
      stores.emitStores();
      return State();
    };
    int batches = schedule.chunks / schedule.unroll;
    index.loop(batches, {}, [&](const Formula &trip, ValueRange) {
      return copy(trip * schedule.unroll, schedule.unroll);
    });
    copy(batches * schedule.unroll, schedule.chunks % schedule.unroll);
    noteMechanism(kernel.function, "rows kept in shared memory");
    if (schedule.ahead != 0)
      index.loop(schedule.chunks, {}, [&](const Formula &k, ValueRange) {
        body.prefetch(chunkAt(k), int64_t(schedule.ahead) * schedule.groups * schedule.rows, 0);
        return State();
      });
  }

  void emitPhase(int phase) {
    SmallVector<Operation *> roots = traits.rootsOf(phase), ops = traits.coneOf(roots);
    body.evaluate(llvm::filter_to_vector(ops, [&](Operation *op) { return !traits.of(op).column; }),
                  row);
    FoldEmitter folds(kernel, body, schedule, roots);
    std::optional<ReadBack> readBack;
    if (schedule.keep == Keep::none && !rowTile && !readBack.emplace(traits, phase).empty()) {
      ops.assign(readBack->ops().begin(), readBack->ops().end());
      noteMechanism(kernel.function, "a later pass reads back what an earlier one wrote");
    }
    auto process = [&](MutableArrayRef<Frame> frames) {
      for (Frame &frame : frames)
        body.preload(ops, frame, [](const Access &access) { return access.isHeavy; });
      for (Frame &frame : frames) {
        body.evaluate(ops, frame);
        body.sink(roots, frame, isRealRow);
      }
      return folds.summarize(llvm::to_vector(llvm::make_pointer_range(frames)));
    };

    auto processStreamed = [&](MutableArrayRef<Frame> frames) {
      for (Frame &frame : frames)
        if (readBack)
          readBack->load(kernel, body, frame, isRealRow);
      return process(frames);
    };

    State state = schedule.keep == Keep::registers ? process(resident)
                                                   : stream(phase, folds, processStreamed);
    for (Frame &end : ends)
      state = folds.merge(state, process(end));
    if (totals)
      totals->add(roots, held());
    if (!folds.empty())
      folds.reduce(state, place, /*everywhere=*/phase + 1 < traits.phases, row);
  }

  /// Loops over the chunks that aren't in registers, `unroll` at a time.
  State stream(int phase, FoldEmitter &folds, function_ref<State(MutableArrayRef<Frame>)> process) {
    Formula each = Formula::ceilDiv(
        Formula::ceilDiv(traits.columns / schedule.columns, schedule.threads), place.parts);
    Formula trips = Formula::ceilDiv(each, schedule.unroll);
    auto batch = [&](const Formula &trip) {
      std::vector<Frame> frames;
      for (int i = 0; i < schedule.unroll; ++i) {
        // What the last pass read last is the likeliest to be in the cache still.
        Formula k =
            (phase % 2 == 1 && keptBuffers.empty() ? trips - 1 - trip : trip) * schedule.unroll + i;
        frames.push_back(chunkAt(k));
        if (!keptBuffers.empty())
          frames.back().redirect = [this, k](Operation *op, size_t i,
                                             size_t j) -> std::optional<std::pair<Value, Formula>> {
            for (auto [access, buffer] : llvm::zip(traits.kept, keptBuffers))
              if (access->op == op)
                return std::pair(buffer, keptPlace(*access, k, i, j));
            return std::nullopt;
          };
      }
      return process(frames);
    };
    if (trips == 1)
      return batch(0);
    return index.loop(trips, folds.identity(), [&](const Formula &trip, ValueRange state) {
      return folds.merge(state, batch(trip));
    });
  }

  KernelBuilder &kernel;
  Emitter &b;
  FormulaEmitter &index;
  const Traits &traits;
  const RowSchedule &schedule;
  SharedMemory memory;
  BodyEmitter body;
  Place place;
  Formula thread;
  Value isRealRow;

  Frame row;
  /// The columns before the first chunk, and the number of chunks.
  Formula head, chunks;
  /// The chunks kept in registers, and the odd columns, which always are.
  std::vector<Frame> resident, ends;
  /// The shared memory of each kept read.
  SmallVector<Value> keptBuffers;
  std::optional<RowTile> rowTile;
  std::optional<ColumnTotals> totals;
};

} // namespace

void emit(KernelBuilder &kernel, const Traits &traits, const RowSchedule &schedule, Sizes &sizes) {
  RowEmitter(kernel, traits, schedule, sizes).emit();
}

} // namespace solder::gpu
