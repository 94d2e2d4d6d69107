// Each lane loads its share of both factors straight into the registers that a tensor core takes.
// No shared memory is needed, since a sum may have its terms in any order, and a tile its rows: a
// lane takes neighbouring rows and columns, whichever places the instruction thinks they have.

#include "passes/gpu/product/Halves.h"
#include "passes/gpu/product/Schedule.h"
#include "passes/gpu/row/FoldEmitter.h"
#include "passes/gpu/row/SharedMemory.h"

using namespace mlir;
using namespace solder::expr;

namespace solder::gpu {
namespace {

using State = FoldEmitter::State;

/// Neighbouring places along an axis, which all exist or don't. Those that don't repeat the last.
struct Run {
  /// What each adds to the fusion's row or column.
  Formulas offsets;
  Value exists;
};

class ProductEmitter {
public:
  ProductEmitter(KernelBuilder &kernel, const Traits &traits, const ProductSchedule &schedule)
      : kernel(kernel), b(kernel.b), index(kernel.index), traits(traits), schedule(schedule),
        meeting(schedule.meeting()), products(HalfProducts::find(traits).value_or(HalfProducts())),
        halves(products.format), body(kernel, traits),
        folds(kernel, body, meeting, traits.rootsOf(0)) {}

  void emit(Sizes &sizes) {
    const Formula blocks = locateThread();
    tall = operandOf(products.tall, tallTile, schedule.rows);
    flat = operandOf(products.flat, flatTile, schedule.layers);
    Frame totals;
    folds.reduce(sumColumns(), place, /*everywhere=*/false, totals);
    index.when(both(b, index.less(place.rank + place.part, 1), isRealTile),
               [&] { finish(totals); });

    noteMechanism(kernel.function, "tensor cores");
    kernel.function->setAttr(
        kernel::kSharedBudgetAttr,
        b.getI64IntegerAttr(SharedMemory(traits, meeting, sizes).totalBytes()));
    kernel.finish(blocks, meeting.blockThreads(), schedule.parts);
  }

private:
  /// One side, as a lane sees it.
  struct Operand {
    SmallVector<Value> factors;
    SmallVector<Operation *> cone;
    /// Its rows, with what is the same for all columns.
    Frame frame;
  };

  /// Gives the number of blocks.
  Formula locateThread() {
    const Formulas counts = {
        products.batch.extent(),
        Formula::ceilDiv(products.tall.axis.extent(), int64_t(kQuads) * schedule.rows),
        Formula::ceilDiv(products.flat.axis.extent(), int64_t(kQuads) * schedule.layers)};
    const Formula tiles = Formula::product(counts);
    const Formula blocks = Formula::ceilDiv(tiles, schedule.groups) * schedule.parts;
    const Formula thread = index.bind(kernel::ThreadIdOp::create(b), meeting.blockThreads());
    const Formula block = index.bind(kernel::BlockIdOp::create(b), blocks);
    place.partition = partitionOf(b, /*alongRow=*/false, meeting.threads, meeting.groups);
    place.rank = index.name(place.partition.rankOf(thread), schedule.warps());
    place.part = index.name(block % schedule.parts, schedule.parts);
    quad = index.name(thread / kQuadLanes % kQuads, kQuads);
    laneInQuad = index.name(thread % kQuadLanes, kQuadLanes);

    // Warps past the last tile repeat it, since they must come to the barriers.
    const Formula own =
        block / schedule.parts * schedule.groups + thread / kWarpSize % schedule.groups;
    isRealTile = tiles.exactDiv(schedule.groups) ? Value() : index.less(own, tiles);
    const Formulas at =
        delinearize(index.name(isRealTile ? Formula::min(own, tiles - 1) : own, tiles), counts);
    origin = offsetOf(products.batch.digits, index.name(at[0], counts[0]));
    tallTile = index.name(at[1], counts[1]);
    flatTile = index.name(at[2], counts[2]);
    return blocks;
  }

  /// Named with their ranges, the coordinates let the addresses' quotients cancel.
  Formula offsetOf(ArrayRef<Digit> digits, Formula position) {
    Formula offset;
    for (const Digit &digit : digits) {
      const Formula coordinate = &digit == &digits.back() ? position : position % digit.extent;
      offset = offset + index.name(coordinate, digit.extent) * digit.weight;
      position = position / digit.extent;
    }
    return offset;
  }

  /// Share number `share` of an axis, when each has `count` places.
  std::vector<Run> runsOf(ProductAxis axis, const Formula &share, int count) {
    if (axis.digits.empty())
      axis.digits.push_back({0, 1});
    Digit &inner = axis.digits.front();
    const int length = int(std::gcd(inner.extent.knownDivisor(), count));
    const Formula step = inner.weight;
    inner = {step * length, inner.extent / length};
    const Formula total = axis.extent();
    std::vector<Run> runs(count / length);
    for (auto [number, run] : llvm::enumerate(runs)) {
      const Formula own = share * std::ssize(runs) + int64_t(number);
      run.exists = index.less(own, total);
      const Formula first =
          offsetOf(axis.digits, index.name(run.exists ? Formula::min(own, total - 1) : own, total));
      for (int i = 0; i < length; ++i)
        run.offsets.push_back(first + step * i);
    }
    return runs;
  }

  Operand operandOf(const Products::Side &side, const Formula &tile, int rows) {
    Operand operand{side.distinctFactors(), side.coneIn(traits), {.rows = {}}};
    for (const Run &run : runsOf(side.axis, tile * kQuads + quad, rows))
      for (const Formula &offset : run.offsets)
        operand.frame.rows.push_back(origin + offset);
    body.evaluate(
        llvm::filter_to_vector(operand.cone, [&](Operation *op) { return !traits.of(op).column; }),
        operand.frame);
    return operand;
  }

  /// Warps and blocks take `unroll` chunks at a time in turn, and then one of those that are left.
  State sumColumns() {
    const int chunkColumns = kQuadLanes * schedule.columns;
    const int workers = schedule.warps() * schedule.parts;
    const Formula worker = place.part * schedule.warps() + place.rank;
    auto takeTurns = [&](const Formula &count, ValueRange initial, auto step) {
      const Formula trips =
          count.exactDiv(workers).value_or(Formula::ceilDiv(count - worker, workers));
      return index.loop(trips, initial, [&](const Formula &trip, ValueRange sums) {
        return step(index.name(trip * workers + worker, count), State(sums));
      });
    };

    const Formula batches = traits.columns / (int64_t(chunkColumns) * schedule.unroll);
    const State most = takeTurns(batches, folds.identity(), [&](const Formula &batch, State sums) {
      std::vector<std::vector<Run>> chunks;
      for (int i = 0; i < schedule.unroll; ++i) {
        const Formula share = (batch * schedule.unroll + i) * kQuadLanes + laneInQuad;
        chunks.push_back({{consecutive(share * schedule.columns, schedule.columns)}});
      }
      return addChunks(chunks, std::move(sums));
    });
    const Formula done = batches * schedule.unroll;
    return takeTurns(Formula::ceilDiv(traits.columns, chunkColumns) - done, most,
                     [&](const Formula &chunk, State sums) {
                       const Formula share = (done + chunk) * kQuadLanes + laneInQuad;
                       return addChunks(runsOf({{{1, traits.columns}}}, share, schedule.columns),
                                        std::move(sums));
                     });
  }

  State addChunks(ArrayRef<std::vector<Run>> chunks, State sums) {
    std::vector<std::array<Frame, 2>> frames(chunks.size());
    const std::array<Operand *, 2> operands = {&tall, &flat};
    // All loads are issued before the first is waited for.
    for (int side : {0, 1}) {
      for (auto [runs, pair] : llvm::zip(chunks, frames)) {
        Frame &frame = pair[side];
        frame = {
            .rows = operands[side]->frame.rows, .columns = {}, .parent = &operands[side]->frame};
        for (const Run &run : runs)
          llvm::append_range(frame.columns, run.offsets);
        body.preload(operands[side]->cone, frame, [](const Access &) { return true; });
      }
    }
    for (auto [runs, pair] : llvm::zip(chunks, frames)) {
      for (int side : {0, 1})
        body.evaluate(operands[side]->cone, pair[side]);
      for (int word = 0; word < schedule.columns / 2; word += 2) {
        const SmallVector<Value> tallWords = wordsOf(tall, pair[0], runs, word);
        multiply(tallWords, wordsOf(flat, pair[1], runs, word), sums);
      }
    }
    return sums;
  }

  /// Words `first` and `first + 1` of each row of each factor.
  SmallVector<Value> wordsOf(const Operand &operand, const Frame &frame, ArrayRef<Run> runs,
                             int first) {
    // Small integers that lie 4 apart have the same place in their bytes.
    const size_t apart =
        llvm::any_of(tall.factors, [&](Value x) { return halves.unpacks(x); }) ? 4 : 1;
    // A factor need not be 0 past the last column, and the other one need not be finite there.
    auto bitsOf = [&](size_t column, int32_t bits) {
      const Scalar all = Scalar::integer(b, b.getI32Type(), bits);
      const Value exists = runs[column / runs.front().offsets.size()].exists;
      return exists ? select({b, exists}, all, all.like(0)) : all;
    };
    SmallVector<Value> words;
    for (Value factor : operand.factors) {
      for (size_t row = 0; row < frame.rows.size(); ++row) {
        for (const size_t number : {first, first + 1}) {
          const size_t low = number / apart * 2 * apart + number % apart, high = low + apart;
          Scalar word(b, halves.wordOf(factor, {kernel, body, frame, row, low, high}));
          if (runs.back().exists)
            word = word & (bitsOf(low, UINT16_MAX) | bitsOf(high, ~int32_t(UINT16_MAX)));
          words.push_back(word);
        }
      }
    }
    return words;
  }

  /// Where a fold's sum lies in the state. A lane has twice as many rows of the flat side in its
  /// sums as it loads.
  size_t placeOfSum(size_t tallRow, size_t flatRow) const {
    return tallRow * 2 * schedule.layers + flatRow;
  }

  void multiply(ArrayRef<Value> tallWords, ArrayRef<Value> flatWords, State &sums) {
    const size_t count = traits.folds.size(), rows = schedule.rows, layers = schedule.layers;
    for (size_t fold = 0; fold < count; ++fold) {
      for (size_t row = 0; row < rows; row += 2) {
        for (size_t layer = 0; layer < layers; ++layer) {
          const auto x = tallWords.drop_front((products.tall.placeOf(fold) * rows + row) * 2);
          const auto y = flatWords.drop_front((products.flat.placeOf(fold) * layers + layer) * 2);
          auto sum = [&](size_t number) -> Value & {
            return sums[placeOfSum(row + number / 2, number % 2 * layers + layer) * count + fold];
          };
          auto mma = kernel::MmaOp::create(b, products.format, x[0], x[2], x[1], x[3], y[0], y[1],
                                           sum(0), sum(1), sum(2), sum(3));
          for (OpResult result : mma->getResults())
            sum(result.getResultNumber()) = result;
        }
      }
    }
  }

  /// Runs what follows the folds.
  void finish(const Frame &totals) {
    const std::vector<Run> tallRuns =
        runsOf(products.tall.axis, tallTile * kQuads + quad, schedule.rows);
    const std::vector<Run> flatRuns =
        runsOf(products.flat.axis, flatTile * kQuadLanes + laneInQuad, 2 * schedule.layers);
    const SmallVector<Operation *> cone = traits.coneOf(traits.sinks);
    // No load moves above a store, so the stores come last.
    std::vector<Frame> frames;
    for (auto [i, tallRun] : llvm::enumerate(tallRuns)) {
      for (auto [j, flatRun] : llvm::enumerate(flatRuns)) {
        Frame &frame =
            frames.emplace_back(Frame{.rows = {}, .mask = both(b, tallRun.exists, flatRun.exists)});
        for (auto [down, tallOffset] : llvm::enumerate(tallRun.offsets)) {
          for (auto [across, flatOffset] : llvm::enumerate(flatRun.offsets)) {
            frame.rows.push_back(origin + tallOffset + flatOffset);
            for (const auto &[fold, values] : totals.values)
              frame.values[fold].push_back(values[placeOfSum(i * tallRun.offsets.size() + down,
                                                             j * flatRun.offsets.size() + across)]);
          }
        }
        body.evaluate(cone, frame);
      }
    }
    for (Frame &frame : frames)
      body.sink(traits.sinks, frame, {});
  }

  KernelBuilder &kernel;
  Emitter &b;
  FormulaEmitter &index;
  const Traits &traits;
  const ProductSchedule &schedule;
  const RowSchedule meeting;
  const HalfProducts products;
  Halves halves;
  BodyEmitter body;
  FoldEmitter folds;

  Place place;
  Formula quad, laneInQuad;
  /// The warp's tile along each side, and the fusion's row at which its batch starts.
  Formula tallTile, flatTile, origin;
  Value isRealTile;
  Operand tall, flat;
};

} // namespace

void emit(KernelBuilder &kernel, const Traits &traits, const ProductSchedule &schedule,
          Sizes &sizes) {
  ProductEmitter(kernel, traits, schedule).emit(sizes);
}

} // namespace solder::gpu
