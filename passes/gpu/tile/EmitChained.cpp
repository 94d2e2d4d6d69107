// A product, a score, its softmax if it has one, and a second product.
//
// A block keeps a tile of queries, and goes through the keys and values that the mask may show. The
// first product leaves the scores just where the second takes its left factor from, so they stay in
// registers. While a group computes one tile's weights, the tensor cores apply the previous one's.

#include "passes/analysis/Combiner.h"
#include "passes/emit/Tuples.h"
#include "passes/gpu/Lanes.h"
#include "passes/gpu/tile/Epilogue.h"
#include "passes/gpu/tile/Scores.h"

#include <mlir/Dialect/Math/IR/Math.h>

#include <numbers>

using namespace mlir;
using namespace solder::expr;

namespace solder::gpu {
namespace {

using Ring = TileLayout::Ring;

Scalar exp2(const Scalar &x) {
  return x.with(kernel::ApproxOp::create(x.builder(), kernel::Function::exp2, x));
}

/// Whether the first tile of keys, which has no earlier weights to apply, gets code of its own. For
/// a score with long functions that would nearly double the time to assemble the kernel, and a
/// needless product hides behind them. Wide heads take as long, and their tiles have few keys.
bool peelsFirstTile(const TileBlock &block, const Masked &masked) {
  constexpr int kLongFunctions = 12, kWideHead = 192;
  int instructions = 0;
  for (Operation *op : opsAfterProducts(masked.core))
    if (block.traits.of(op).column && isa<math::MathDialect>(op->getDialect()))
      instructions += instructionsOf(*op);
  return (instructions < kLongFunctions && block.layout.width < kWideHead) ||
         block.columnTiles() == 1 || block.schedule.feed == TileSchedule::Feed::lanes;
}

class ChainedEmitter {
public:
  explicit ChainedEmitter(TileBlock &block)
      : block(block), b(block.b), index(block.index), schedule(block.schedule),
        product(block.product),
        masked(product.hasSoftmax ? Masked::ofScore(product.weight) : Masked{product.weight}),
        tiles(product.outer.extent() * block.rowTiles()), items(tiles * schedule.parts),
        inRun(!masked.conditions.empty() && (items - 2 * block.mostBlocks).isNonNegative() ? 2 : 1),
        peeled(peelsFirstTile(block, masked) ? 1 : 0), zero(Scalar::real(b, b.getF32Type(), 0)) {}

  void emit() {
    noteMechanism(block.kernel.function, product.hasSoftmax
                                             ? "one pass for two products and a softmax"
                                             : "one pass for two products");
    block.run(
        Formula::ceilDiv(items, inRun),
        [&] { forEachItem(std::bind_front(&ChainedEmitter::produce, this)); },
        [&] { forEachItem(std::bind_front(&ChainedEmitter::consume, this)); });
  }

private:
  struct Item {
    TileBlock::Place place;
    /// Its tiles of keys: the first, and how many more.
    Formula first, more;
    /// The counts of the queries' ring, and of the other two, before it.
    Scalar queries, keys;
    Formula tile, part;
    /// False if the other parts have all the keys. Its one tile then doesn't count.
    Value counts;
  };
  /// What a lane has of its two rows.
  struct Running {
    /// The largest score so far, and the lane's share of the exponentials' total.
    Values tops, totals;
    /// The left factor that is yet to be applied, and the sums so far.
    Values words, sums;

    Values flatten() const {
      return llvm::to_vector_of<Value>(llvm::concat<const Value>(tops, totals, words, sums));
    }
    void assign(ValueRange all) {
      for (auto [own, value] : llvm::zip_equal(llvm::concat<Value>(tops, totals, words, sums), all))
        own = value;
    }
  };

  /// Under a mask the late rows mostly have the most work. So tiles are taken from both ends in
  /// turn, the last first, and a block takes a run of two such, which evens out their work.
  void forEachItem(function_ref<void(const Item &)> visit) {
    const Formula runs = Formula::ceilDiv(items, inRun), turns = block.turnsAt(runs);
    const Formula past = Formula::max(block.itemAt(turns - 1) * inRun + inRun - items, 0);
    const Formula rowTiles = block.rowTiles();
    const Formula count = inRun == 1 ? turns : turns * inRun - past;
    index.loop(count, Value(block.word(0)), [&](const Formula &turn, ValueRange keys) {
      const Formula whole = index.name(block.itemAt(turn / inRun) * inRun + turn % inRun, items);
      const Formula number = index.name(whole % tiles, tiles);
      const Formula order = index.name(number % rowTiles, rowTiles);
      const Formula fromEnd = rowTiles - 1 - order / 2;
      const Formula tile = fromEnd + order % 2 * (order / 2 - fromEnd);
      Item item{block.placeOf(number / rowTiles, tile),
                0,
                block.columnTiles() - 1,
                block.word(turn),
                {b, keys[0]},
                number,
                index.name(whole / tiles, schedule.parts),
                {}};
      skipHiddenTiles(item);
      takePart(item);
      visit(item);
      return Values{item.keys + block.word(item.more + 1)};
    });
  }

  Patch patchOf(Frame &origin, const Formula &row, int rows, const Formula &tile) const {
    const Formula end = Formula::min((tile + 1) * schedule.columns, block.traits.columns);
    const Formula last = product.rows().extent() - 1;
    return {tile * schedule.columns, end - 1, origin, 0,
            std::pair(Formula::min(row, last), Formula::min(row + rows - 1, last))};
  }

  /// Narrows the item to the tiles from the first to the last that may show anything, but keeps at
  /// least one. Each lane judges every 32nd.
  void skipHiddenTiles(Item &item) {
    const Formula count = block.columnTiles();
    if (masked.conditions.empty() || count == 1)
      return;
    const Values none = {block.word(count - 1), block.word(0)};
    auto widen = [&](const Formula &trip, ValueRange range) {
      const Formula tile =
          index.name(Formula::min(trip * kWarpSize + block.lane, count - 1), count);
      Frame origin{.rows = {item.place.origin}};
      const Value showsAny =
          judge(block, masked, patchOf(origin, item.place.row, schedule.rows, tile)).showsAny;
      if (showsAny)
        noteMechanism(block.kernel.function, "masked tiles skipped");
      const Scalar own = block.word(tile);
      return Values(chooseTuple(b, showsAny,
                                {minimum(own, {b, range[0]}), maximum(own, {b, range[1]})}, range));
    };
    const Values range = index.loop(Formula::ceilDiv(count, kWarpSize), none, widen);
    Scalar first(b, range[0]), last(b, range[1]);
    for (int lanes = 1; lanes < kWarpSize; lanes *= 2) {
      first = minimum(first, shuffle(first, lanes));
      last = maximum(last, shuffle(last, lanes));
    }
    // From these shuffles the assembler knows that the loop is the same in all lanes.
    item.first = index.bind(shuffleFrom(first, first.like(0)), count);
    item.more = index.bind(shuffleFrom(maximum(last - first, last.like(0)), last.like(0)), count);
  }

  void takePart(Item &item) {
    if (schedule.parts == 1)
      return;
    const Formula all = item.more + 1, first = all * item.part / schedule.parts;
    const Formula count = all * (item.part + 1) / schedule.parts - first;
    item.counts = index.holds(count - 1);
    item.first = index.name(item.first + first, block.columnTiles());
    item.more = index.name(Formula::max(count - 1, 0), block.columnTiles());
  }

  Formula tileOf(const Item &item, const Formula &number) {
    return index.name(item.first + number, block.columnTiles());
  }

  /// In the order in which they are needed: a tile's values come after the next one's keys, unless
  /// the first trip needs them.
  void produce(const Item &item) {
    auto fill = [&](Ring ring, const Formula &number) {
      const Formula column = tileOf(item, number) * schedule.columns;
      using Corner = std::pair<Formula, Formula>;
      block.fill(ring, item.keys + block.word(number), item.place,
                 ring == Ring::kKeys ? Corner(column, 0) : Corner(0, column));
    };
    block.asLoader([&] {
      block.fill(Ring::kQueries, item.queries, item.place, {{item.place.row, 0}});
      if (peeled != 0)
        fill(Ring::kKeys, 0);
      index.loop(item.more + 1 - peeled, {}, [&](const Formula &number, ValueRange) {
        fill(Ring::kKeys, number + peeled);
        fill(Ring::kValues, number);
        return Values();
      });
      if (peeled != 0)
        fill(Ring::kValues, item.more);
    });
  }

  void consume(const Item &item) {
    Multiplier &multiplier = *block.multiplier;
    Frame rows =
        Scores::rowsOf(block, block.rowsOfSums(item.place), opsAfterProducts(product.weight));
    const Multiplier::Left queries =
        block.rowsOf(block.awaitStage(Ring::kQueries, item.queries)[0]);
    auto countOf = [&](const Formula &number) { return item.keys + block.word(number); };
    // An item has a turn for each tile, and one more for the last tile's values.
    auto awaitTurn = [&](const Formula &number) {
      block.awaitTurn(countOf(number) + item.queries);
    };
    auto startScores = [&](const Formula &number) {
      const Tile keys = block.awaitStage(Ring::kKeys, countOf(number))[0];
      awaitTurn(number);
      return multiplier.multiply(queries, keys, schedule.columns, block.layout.depth, {}, Value());
    };
    auto startValues = [&](const Running &running, const Formula &number) {
      const Tile values = block.awaitStage(Ring::kValues, countOf(number))[0];
      return multiplier.multiply({{}, running.words}, values, block.layout.width, schedule.columns,
                                 running.sums, peeled != 0 ? Value() : index.holds(number - 1));
    };
    auto weighTile = [&](Running &running, const Formula &number, const Values &dots, int pending) {
      const Formula tile = tileOf(item, number);
      Scores scores(block, rows, tile * schedule.columns, schedule.columns);

      Frame origin{.rows = {item.place.origin}};
      const Formula firstRow = item.place.row + block.warpRow(0);
      const Verdict verdict = judge(block, masked, patchOf(origin, firstRow, kWarpRows, tile));
      // A mask that can't be judged is needed for every tile.
      scores.preload(opsAfterProducts(verdict.showsAny ? masked.core : product.weight));
      scores.setSums(multiplier.await(pending, dots), 0, product.hasSoftmax);
      block.release(Ring::kKeys, countOf(number));
      const Values values = scores.valuesOf(masked, verdict.showsAll,
                                            product.hasSoftmax ? zero.like(-kInfinity) : zero);
      return product.hasSoftmax ? weigh(running, values) : Weights{values};
    };

    Running running{Values(2, zero.like(-kInfinity)),
                    Values(2, zero),
                    {},
                    Values(block.layout.width / 2, zero)};
    if (peeled != 0) {
      const Values dots = startScores(0);
      block.passTurn();
      running.words = wordsOf(weighTile(running, 0, dots, 0).each);
    } else {
      running.words = wordsOf(Values(schedule.columns / 2, zero));
    }
    auto addTile = [&](const Formula &trip, ValueRange before) {
      const Formula number = trip + peeled, previous = Formula::max(number - 1, 0);
      Running now = running;
      now.assign(before);
      const Values dots = startScores(number), sums = startValues(now, previous);
      block.passTurn();
      const Weights weights = weighTile(now, number, dots, 1);
      // This wait is over at once. But it is a loop, which keeps the assembler from moving the next
      // wait above the exponentials.
      block.awaitStage(Ring::kValues, countOf(previous));
      const Value isLater = index.holds(number - 1);
      now.sums = multiplier.await(0, sums);
      index.when(isLater, [&] { block.release(Ring::kValues, countOf(previous)); });
      now.words = wordsOf(weights.each);
      for (size_t place = 0; product.hasSoftmax && place < now.sums.size(); ++place)
        now.sums[place] = Scalar(b, now.sums[place]) * weights.rescaling[place / 2 % 2];
      return now.flatten();
    };
    running.assign(index.loop(item.more + 1 - peeled, running.flatten(), addTile));
    block.release(Ring::kQueries, item.queries);
    awaitTurn(item.more + 1);
    running.sums = startValues(running, item.more);
    block.passTurn();
    running.sums = multiplier.await(0, running.sums);
    block.release(Ring::kValues, countOf(item.more));
    finish(item, running);
  }

  struct Weights {
    /// Row by row.
    Values each;
    /// What each row's earlier sums are to be multiplied by.
    SmallVector<Scalar, 2> rescaling;
  };

  /// Takes a tile's scores into the running maxima and totals, and gives their exponentials.
  Weights weigh(Running &running, Values scores) {
    const size_t count = scores.size() / 2;
    const Scalar rate = zero.like(masked.scale * std::numbers::log2e);
    auto fold = [&](Reduction kind, ArrayRef<Value> values, size_t row) {
      const Combiner::Chunk chunk{.values =
                                      SmallVector<Value, 8>(values.slice(row * count, count))};
      return Scalar(b, Combiner::of(kind).summarize(b, chunk).front());
    };
    Weights weights;
    Values bases;
    for (size_t row = 0; row < 2; ++row) {
      const Scalar before(b, running.tops[row]);
      Scalar top = maximum(before, fold(Reduction::max, scores, row));
      for (int lanes = 1; lanes < kQuadLanes; lanes *= 2)
        top = maximum(top, shuffle(top, lanes));
      running.tops[row] = top;
      // While all is -inf the sums stay 0 rather than turning NaN.
      const Scalar base = select(top == top.like(-kInfinity), zero, top);
      weights.rescaling.push_back(exp2((before - base) * rate));
      bases.push_back(base);
    }
    subtractLargeBases(scores, bases, rate);
    for (size_t row = 0; row < 2; ++row) {
      const Scalar shift = negate(Scalar(b, bases[row]) * rate);
      for (Value score : ArrayRef(scores).slice(row * count, count))
        weights.each.push_back(exp2(multiplyAdd({b, score}, rate, shift)));
      running.totals[row] = multiplyAdd({b, running.totals[row]}, weights.rescaling[row],
                                        fold(Reduction::sum, weights.each, row));
    }
    return weights;
  }

  /// One FMA scales a score and subtracts its base, but it rounds the scaled base first. That is
  /// too coarse for a large one, which is therefore subtracted beforehand.
  void subtractLargeBases(Values &scores, Values &bases, const Scalar &rate) {
    constexpr double kLargestShift = 1024;
    const Scalar largest = maximum(absolute({b, bases[0]}), absolute({b, bases[1]}));
    auto asTheyAre = llvm::to_vector_of<Value>(llvm::concat<Value>(scores, bases));
    auto subtract = [&] {
      Values all;
      for (auto [number, score] : llvm::enumerate(scores))
        all.push_back(Scalar(b, score) - Scalar(b, bases[2 * number / scores.size()]));
      all.append(2, zero);
      return all;
    };
    scores = branch(
        index, b, largest * rate < zero.like(kLargestShift), [&] { return asTheyAre; }, subtract);
    bases[1] = scores.pop_back_val();
    bases[0] = scores.pop_back_val();
  }

  Values wordsOf(ArrayRef<Value> weights) {
    const size_t count = weights.size() / 2;
    Values words;
    for (size_t column = 0; column < count; column += 2) {
      for (const size_t first : {column, count + column}) {
        const Scalar low = Scalar(b, weights[first]).to(product.format.element);
        const Scalar high = Scalar(b, weights[first + 1]).to(product.format.element);
        words.push_back(kernel::JoinPairOp::create(b, low, high));
      }
    }
    return words;
  }

  /// The state has a tuple for each row: with a softmax its largest score and its total, and then
  /// its sums.
  void finish(const Item &item, const Running &running) {
    Values state, empty;
    for (size_t row = 0; row < 2; ++row) {
      if (product.hasSoftmax) {
        Scalar total(b, running.totals[row]);
        for (int lanes = 1; lanes < kQuadLanes; lanes *= 2)
          total = total + shuffle(total, lanes);
        state.append({Scalar(b, running.tops[row]) * zero.like(masked.scale), total});
        empty.push_back(zero.like(-kInfinity));
      }
      for (size_t first = 2 * row; first < running.sums.size(); first += 4)
        llvm::append_range(state, ArrayRef(running.sums).slice(first, 2));
      empty.resize(state.size(), zero);
    }
    const size_t each = state.size() / 2;
    auto merge = [&](ValueRange x, ValueRange y) {
      if (!product.hasSoftmax)
        return addSums(b, x, y);
      Values merged(expSum.merge(b, x.take_front(each), y.take_front(each)));
      merged.append(expSum.merge(b, x.drop_front(each), y.drop_front(each)));
      return merged;
    };
    joinParts(block, item.tile, tiles, item.part, chooseTuple(b, item.counts, state, empty), merge,
              [&](const Values &merged) {
                emitResults(item,
                            {ArrayRef(merged).take_front(each), ArrayRef(merged).drop_front(each)});
              });
  }

  void emitResults(const Item &item, std::array<ArrayRef<Value>, 2> rows) {
    // A point has its sum, its row's largest score and that row's total. The centre is 0.
    auto resultOf = [&](OpResult result, ArrayRef<Value> point) {
      return product.hasSoftmax ? std::array<Value, 4>{point[1], point[2], zero,
                                                       point[0]}[result.getResultNumber()]
                                : point[0];
    };
    Epilogue epilogue{product.values.places, 0, {Values()}, {}, resultOf};
    if (product.hasSoftmax) {
      const Combiner::State upper = expSum.finish(b, rows[0]), lower = expSum.finish(b, rows[1]);
      epilogue.ofRows = {{upper[0], lower[0]}, {upper[1], lower[1]}};
    }
    for (size_t first = epilogue.ofRows.size(); first < rows[0].size(); first += 2)
      for (const ArrayRef<Value> row : rows)
        llvm::append_range(epilogue.sums[0], row.slice(first, 2));
    emitEpilogue(block, item.place, epilogue);
  }

  TileBlock &block;
  Emitter &b;
  FormulaEmitter &index;
  const TileSchedule &schedule;
  const TiledProduct &product;
  const Masked masked;
  /// The tiles of queries; their parts; and how many neighbouring ones of those a block takes.
  const Formula tiles, items;
  const int inRun;
  /// The tiles of keys before the loop. With none, its first trip applies weights of 0 to its own
  /// values. The next drops those sums, which are not 0 if a value is infinite.
  const int peeled;
  const Scalar zero;
  const Combiner &expSum = Combiner::of(Reduction::max_and_exp_sum);
};

} // namespace

void emitChained(TileBlock &block) { ChainedEmitter(block).emit(); }

} // namespace solder::gpu
