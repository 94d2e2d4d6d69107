// A fusion with folds. Each thread takes some rows, and chunks of their columns, and goes over
// those once for each pass. Threads and blocks take chunks in turn, so together they stream.

#include "passes/schedule/FoldEmitter.h"
#include "passes/schedule/RowStage.h"

using namespace mlir;
using namespace solder::expr;

namespace solder::schedule {
namespace {

using Keep = Schedule::Keep;
using State = FoldEmitter::State;

class ReductionEmitter {
public:
  ReductionEmitter(KernelBuilder &kernel, const Traits &traits, const Schedule &schedule,
                   Sizes &sizes)
      : kernel(kernel), b(kernel.b), index(kernel.index), traits(traits), schedule(schedule),
        sizes(sizes),
        body(kernel, traits,
             traits.slots != 0 || (schedule.join == Schedule::Join::grid &&
                                   (traits.phases == 1 || schedule.keep != Keep::none))) {}

  void emit() {
    Formula blocks = locateThread();
    if (traits.slots != 0) {
      walkRows();
    } else {
      // Threads past the last row repeat it, so that only their writes need a mask.
      Formula own = place.tile * schedule.groups + place.group, count = traits.rows / schedule.rows;
      isRealRow = count.exactDiv(schedule.groups) ? Value() : index.less(own, count);
      own = index.name(isRealRow ? Formula::min(own, count - 1) : own, count);
      emitRows(consecutive(own * schedule.rows, schedule.rows));
    }
    kernel.finish(blocks, schedule.blockThreads(),
                  schedule.join == Schedule::Join::cluster ? schedule.parts : 1, schedule.resident);
  }

private:
  /// Gives the number of blocks.
  Formula locateThread() {
    bool alongRow = schedule.lanes == Schedule::Lanes::columns;
    place.partition = kernel::PartitionAttr::get(b.getContext(),
                                                 {alongRow ? schedule.threads : schedule.groups,
                                                  alongRow ? schedule.groups : schedule.threads},
                                                 b.getDenseBoolArrayAttr({alongRow, !alongRow}));
    place.tiles = traits.slots != 0
                      ? traits.slots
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
    bool partsFirst = schedule.join == Schedule::Join::cluster || alongRow;
    place.part = index.name(partsFirst ? block % place.parts : block / place.tiles, place.parts);
    place.tile = index.name(partsFirst ? block / place.parts : block % place.tiles, place.tiles);
    return blocks;
  }

  /// One block to a slot, which takes every `slots`-th row and sums down the columns as it goes.
  void walkRows() {
    auto sums = llvm::to_vector(FusionOp(traits.fusion).getOps<AccumulateOp>());
    auto forEachSum = [&](auto visit) {
      for (AccumulateOp sum : sums)
        for (Frame *frame : held())
          for (size_t column = 0; column < frame->columns.size(); ++column)
            visit(sum, *frame, column);
    };
    State totals;
    divideRow({0});
    forEachSum([&](AccumulateOp sum, Frame &, size_t) {
      totals.push_back(Combiner(Reduction::sum, sum.getValue().getType(), {}).identity(b).front());
    });
    Formula trips = Formula::ceilDiv(traits.rows - place.tile, traits.slots);
    totals = index.loop(trips, totals, [&](const Formula &trip, ValueRange before) {
      Formula current = index.name(trip * traits.slots + place.tile, traits.rows);
      emitRows({current});
      State after;
      forEachSum([&](AccumulateOp sum, Frame &frame, size_t column) {
        Combiner::Chunk terms{
            {}, {before[after.size()], body.valueAt(sum.getValue(), frame, 0, column)}};
        after.push_back(
            Combiner(Reduction::sum, sum.getValue().getType(), {}).summarize(b, terms).front());
      });
      return after;
    });
    divideRow({0});
    Accesses stores(b, index);
    ArrayRef<Value> rest = totals;
    forEachSum([&](AccumulateOp sum, Frame &frame, size_t column) {
      stores.store(body.memoryOf(sum.getBuffer()),
                   substitute(sum.getAddress(), {place.tile, frame.columns[column]}), frame.mask,
                   rest.consume_front());
    });
    stores.emitStores();
  }

  /// Starts the slot's next row on its way, since the registers have no room for it.
  void prefetchNextRow() {
    Formula next = row.rows.front() + traits.slots;
    for (Access access : traits.accesses) {
      if (access.isWrite || !access.isHeavy || !traits.isDense(access))
        continue;
      for (Frame &frame : resident) {
        Value mask = both(b, frame.mask, index.less(next, traits.rows));
        kernel::PrefetchOp::create(b, kernel.buffer(access.buffer),
                                   index.emit(next * traits.columns + frame.columns.front()), 0,
                                   mask);
      }
    }
  }

  void emitRows(const Formulas &rows) {
    if (schedule.stage) {
      stage.emplace(kernel, body, traits, schedule.groups * schedule.rows,
                    sizes.bucket(traits.columns, 32, 1 << 20), place.tile, thread,
                    schedule.blockThreads());
      stage->copyIn();
    }
    divideRow(rows);
    startLoads();
    for (int phase = 0; phase < traits.phases; ++phase)
      emitPhase(phase);

    auto sinks =
        llvm::filter_to_vector(traits.sinks, [&](Operation *op) { return !traits.of(op).column; });
    if (!sinks.empty()) {
      // After a grid reduction that ends the kernel, only the last block is still running.
      bool isLastBlock = schedule.join == Schedule::Join::grid &&
                         llvm::any_of(traits.rootsOf(traits.phases - 1), llvm::IsaPred<FoldOp>);
      Value isLeader = index.less(place.rank + (isLastBlock ? 0 : place.part), 1);
      index.when(both(b, isLeader, isRealRow), [&] {
        Frame last{.rows = rows, .parent = &row};
        body.evaluate(traits.coneOf(sinks), last);
        body.sink(sinks, last, {});
      });
    }
    if (stage)
      stage->copyOut();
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
    if (stage)
      frame.redirect = [this, columns](Operation *op, size_t i, size_t j) {
        return stage->locate(op, row.rows[i], columns[j]);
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
    if (traits.slots != 0)
      prefetchNextRow();
  }

  /// Each thread has slots of its own for its chunks, so no barrier is needed.
  Formula slotOf(const Access &access, const Formula &k, size_t i, size_t j) const {
    int points = schedule.rows * schedule.columns;
    auto point = int(schedule.lanes == Schedule::Lanes::rows ? j * schedule.rows + i
                                                             : i * schedule.columns + j);
    int piece = std::gcd(points, kernel::kMaxAccessBytes / access.bytes);
    return ((k * (points / piece) + point / piece) * schedule.blockThreads() + thread) * piece +
           point % piece;
  }

  void keepInShared() {
    auto reads = llvm::map_to_vector(traits.kept, [](const Access *access) { return access->op; });
    for (Operation *read : reads)
      slots.push_back(
          allocate(b, read->getResult(0).getType(), kernel::Space::shared,
                   schedule.chunks * schedule.blockThreads() * schedule.rows * schedule.columns));
    auto copy = [&](const Formula &first, int count) {
      std::vector<Frame> frames;
      for (int k = 0; k < count; ++k)
        body.preload(reads, frames.emplace_back(chunkAt(first + k)),
                     [](const Access &) { return true; });
      Accesses stores(b, index);
      for (auto [k, frame] : llvm::enumerate(frames))
        for (auto [access, memory] : llvm::zip(traits.kept, slots))
          for (size_t i = 0; i < frame.rows.size(); ++i)
            for (size_t j = 0; j < frame.columns.size(); ++j)
              stores.store({memory}, slotOf(*access, first + int(k), i, j), frame.mask,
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
  }

  void emitPhase(int phase) {
    SmallVector<Operation *> roots = traits.rootsOf(phase), ops = traits.coneOf(roots);
    body.evaluate(llvm::filter_to_vector(ops, [&](Operation *op) { return !traits.of(op).column; }),
                  row);
    FoldEmitter folds(kernel, body, schedule, roots);
    auto process = [&](MutableArrayRef<Frame> frames) {
      for (Frame &frame : frames)
        body.preload(ops, frame, [](const Access &access) { return access.isHeavy; });
      for (Frame &frame : frames) {
        body.evaluate(ops, frame);
        body.sink(roots, frame, isRealRow);
      }
      return folds.summarize(llvm::to_vector(llvm::make_pointer_range(frames)));
    };

    State state =
        schedule.keep == Keep::registers ? process(resident) : stream(phase, folds, process);
    for (Frame &end : ends)
      state = folds.merge(state, process(end));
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
            (phase % 2 == 1 && slots.empty() ? trips - 1 - trip : trip) * schedule.unroll + i;
        frames.push_back(chunkAt(k));
        if (!slots.empty())
          frames.back().redirect = [this, k](Operation *op, size_t i,
                                             size_t j) -> std::optional<std::pair<Value, Formula>> {
            for (auto [access, memory] : llvm::zip(traits.kept, slots))
              if (access->op == op)
                return std::pair(memory, slotOf(*access, k, i, j));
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
  const Schedule &schedule;
  Sizes &sizes;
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
  SmallVector<Value> slots;
  std::optional<RowStage> stage;
};

} // namespace

void emitReduction(KernelBuilder &kernel, const Traits &traits, const Schedule &schedule,
                   Sizes &sizes) {
  ReductionEmitter(kernel, traits, schedule, sizes).emit();
}

} // namespace solder::schedule
