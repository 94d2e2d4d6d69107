// Reductions along the rows of a product that is never stored. A block goes along its rows tile by
// tile, and each lane folds the points that the tensor cores leave it.

#include "passes/analysis/Combiner.h"
#include "passes/gpu/Lanes.h"
#include "passes/gpu/tile/Epilogue.h"
#include "passes/gpu/tile/Scores.h"

using namespace mlir;
using namespace solder::expr;

namespace solder::gpu {
namespace {

class FoldedEmitter {
public:
  explicit FoldedEmitter(TileBlock &block)
      : block(block), b(block.b), index(block.index), schedule(block.schedule),
        traits(block.traits), tiles(block.product.outer.extent() * block.rowTiles()),
        items(tiles * schedule.parts), rows(2 * size_t(block.layers)) {
    for (FoldOp op : traits.folds) {
      const Combiner &combiner = Combiner::of(op.getKind());
      const size_t members = combiner.stateTypes(op.getValue().getType(), index.indexType).size();
      // A mask often leaves nothing of a whole tile.
      const bool skips =
          op.getKind() == Reduction::max || op.getKind() == Reduction::max_and_exp_sum;
      folds.push_back({op, &combiner,
                       skips ? Masked::of(op.getValue(), -kInfinity) : Masked{op.getValue()},
                       stateSize, members});
      stateSize += rows * members;
    }
  }

  void emit() {
    block.run(items, [&] { block.asLoader([&] { produce(); }); }, [&] { consume(); });
  }

private:
  struct Fold {
    FoldOp op;
    const Combiner *combiner;
    Masked masked;
    /// Where its tuples start in the state, one for each row.
    size_t first, members;

    ValueRange tupleOf(ValueRange state, size_t row) const {
      return state.slice(first + row * members, members);
    }
  };
  struct Item {
    TileBlock::Place place;
    Formula tile, part;
    /// Its tiles along the columns.
    Formula first, count;
  };

  /// Calls `visit` with each item, and with the ring's count before it.
  void forEachItem(function_ref<void(const Item &, const Scalar &)> visit) {
    index.loop(
        block.turnsAt(items), Value(block.word(0)), [&](const Formula &turn, ValueRange count) {
          const Formula number = index.name(block.itemAt(turn), items), all = block.columnTiles();
          const Formula tile = index.name(number % tiles, tiles);
          const Formula part = index.name(number / tiles, schedule.parts);
          const Formula first = all * part / schedule.parts,
                        end = all * (part + 1) / schedule.parts;
          const Item item{block.placeOf(tile / block.rowTiles(), tile % block.rowTiles()), tile,
                          part, first,
                          schedule.parts == 1 ? all : index.name(end - first, all + 1)};
          const Scalar before(b, count[0]);
          visit(item, before);
          return Values{before + block.word(item.count * block.depthSteps())};
        });
  }

  Formula columnOf(const Item &item, const Formula &trip) {
    return index.name(item.first + trip, block.columnTiles()) * schedule.columns;
  }

  void produce() {
    const Formula steps = block.depthSteps();
    forEachItem([&](const Item &item, const Scalar &count) {
      index.loop(item.count, {}, [&](const Formula &trip, ValueRange) {
        block.fillSteps(count + block.word(trip * steps), item.place, columnOf(item, trip), 0,
                        steps);
        return Values();
      });
    });
  }

  void consume() {
    const Formula steps = block.depthSteps();
    const auto inputs = llvm::map_to_vector(folds, [](Fold x) -> Value { return x.op.getValue(); });
    forEachItem([&](const Item &item, const Scalar &count) {
      const Share share = block.rowsOfSums(item.place);
      Frame frame = Scores::rowsOf(block, share, opsAfterProducts(inputs));
      Values state;
      for (const Fold &fold : folds)
        for (size_t row = 0; row < rows; ++row)
          state.append(identityOf(fold));
      state = index.loop(item.count, state, [&](const Formula &trip, ValueRange before) {
        const Values sums = block.multiplySteps(count + block.word(trip * steps), steps, [] {})[0];
        return foldTile(before, frame, columnOf(item, trip), sums);
      });
      for (int lanes = 1; lanes < kQuadLanes; lanes *= 2)
        state = merge(state, llvm::map_to_vector(
                                 state, [&](Value x) -> Value { return shuffle({b, x}, lanes); }));
      joinParts(block, item.tile, tiles, item.part, state,
                std::bind_front(&FoldedEmitter::merge, this),
                [&](const Values &merged) { finish(share, merged); });
    });
    noteMechanism(block.kernel.function, "a product reduced in registers");
  }

  Combiner::State identityOf(const Fold &fold) {
    return fold.combiner->identity(b, FoldOp(fold.op).getValue().getType(), index.indexType);
  }

  Values merge(ValueRange x, ValueRange y) {
    Values merged;
    for (const Fold &fold : folds)
      for (size_t row = 0; row < rows; ++row)
        merged.append(fold.combiner->merge(b, fold.tupleOf(x, row), fold.tupleOf(y, row)));
    return merged;
  }

  /// Takes a part of the columns at a time, so that what is read for them fits the registers.
  Values foldTile(Values state, Frame &frame, const Formula &first, ArrayRef<Value> sums) {
    constexpr int kMostColumns = 128;
    const int count = schedule.columns / divideCeilSigned(schedule.columns, kMostColumns);
    for (int offset = 0; offset < schedule.columns; offset += count) {
      Scores scores(block, frame, first + offset, count);
      scores.setSums(sums, offset, /*staysWide=*/false);
      Values next;
      for (const Fold &fold : folds) {
        const Verdict verdict = judgeRows(fold.masked, frame, first + offset, scores.last);
        // What the branch computes is of no use outside it.
        Scores within = scores;
        next.append(branch(
            index, b, verdict.showsAny,
            [&] { return take(fold, state, verdict.showsAny ? within : scores, verdict.showsAll); },
            [&] { return Values(ValueRange(state).slice(fold.first, rows * fold.members)); }));
      }
      state = next;
    }
    return state;
  }

  Verdict judgeRows(const Masked &masked, Frame &frame, const Formula &first, const Formula &last) {
    Verdict all = judge(block, masked, {first, last, frame, 0});
    for (size_t row = 1; row < rows; ++row) {
      const Verdict own = judge(block, masked, {first, last, frame, row});
      all.showsAll = both(b, all.showsAll, own.showsAll);
      if (own.showsAny)
        all.showsAny = Scalar(b, all.showsAny) | Scalar(b, own.showsAny);
    }
    return all;
  }

  Values take(const Fold &fold, ValueRange state, Scores &scores, Value showsAll) {
    const Values values = scores.valuesOf(fold.masked, showsAll, identityOf(fold).front());
    Combiner::Chunk chunk;
    if (fold.combiner->needsPositions())
      for (const Formula &column : scores.columns)
        chunk.positions.push_back(index.emit(column));
    Values tuples;
    for (size_t row = 0; row < rows; ++row) {
      chunk.values.assign(
          ArrayRef(values).slice(row * scores.columns.size(), scores.columns.size()));
      tuples.append(
          fold.combiner->merge(b, fold.tupleOf(state, row), fold.combiner->summarize(b, chunk)));
    }
    return tuples;
  }

  void finish(const Share &share, ValueRange state) {
    const SmallVector<Operation *> cone = traits.coneOf(traits.sinks);
    for (auto [row, run] : llvm::enumerate(share.runs)) {
      index.when(both(b, run.exists, index.less(block.laneInQuad, 1)), [&] {
        Frame frame{.rows = run.offsets};
        for (const Fold &fold : folds)
          for (auto [result, value] : llvm::zip_equal(
                   fold.op->getResults(), fold.combiner->finish(b, fold.tupleOf(state, row))))
            frame.values[result.getAsOpaquePointer()] = {value};
        block.body.evaluate(cone, frame);
        block.body.sink(traits.sinks, frame, {});
      });
    }
  }

  TileBlock &block;
  Emitter &b;
  FormulaEmitter &index;
  const TileSchedule &schedule;
  const Traits &traits;
  /// The tiles along the rows and the outer digits.
  const Formula tiles, items;
  /// Of each lane.
  const size_t rows;
  std::vector<Fold> folds;
  size_t stateSize = 0;
};

} // namespace

void emitFolded(TileBlock &block) { FoldedEmitter(block).emit(); }

} // namespace solder::gpu
