// A product, a score, its softmax and a second product, in one pass over the columns.
//
// A warp takes 32 columns at a time. The first product has the flat side's rows as its tall side,
// and those columns as its flat one. That leaves each lane with the very 8 scores of each row that
// it must hand to the second product, so they never leave its registers. The sums are kept relative
// to the largest score so far, and are rescaled when that grows.

#include "passes/analysis/Combiner.h"
#include "passes/gpu/Lanes.h"
#include "passes/gpu/product/WarpTile.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/IR/Matchers.h>

using namespace mlir;
using namespace solder::expr;

namespace solder::gpu {
namespace {

/// Of a chunk's columns, a lane has so many scores, and loads so many keys.
constexpr size_t kScores = 8, kKeys = 4;
/// The neighbouring steps that a lane takes from a query or a key.
constexpr int kSteps = 8;

Scalar fastExp(const Scalar &x) { return approximateIf(true, apply<math::ExpOp>(x)); }

class ChainEmitter : WarpTile {
public:
  ChainEmitter(KernelBuilder &kernel, const Traits &traits, const ProductSchedule &schedule)
      : WarpTile(kernel, traits, schedule), scores(products.scores.value_or(Products::Scores())),
        score(products.flat.factors.front()), value(products.tall.factors.front()),
        layers(schedule.layers), zero(Scalar::real(b, b.getF32Type(), 0)) {}

  void emit() {
    valueRows = rowsOf(products.tall, products.tall.coneIn(traits));
    scoreRows = rowsOf(products.flat, products.flat.coneIn(traits));
    loadQueries();
    Running start{State(layers, zero.like(-kInfinity)), State(layers, zero),
                  State(schedule.sums(), zero)};
    const State last = forEachBatch(
        start.flatten(), [&](const Formula &chunk, int, bool isInside, const State &before) {
          return visitChunk(chunk, isInside, before);
        });
    addUpWarps(Running::of(last, layers));
  }

private:
  /// For each row that the lane loads, the largest score so far and the lane's share of the
  /// exponentials' total. Then its weighted sums.
  struct Running {
    State tops, totals, sums;

    State flatten() const {
      return llvm::to_vector_of<Value>(llvm::concat<const Value>(tops, totals, sums));
    }
    static Running of(ArrayRef<Value> all, size_t layers) {
      return {State(all.take_front(layers)), State(all.slice(layers, layers)),
              State(all.drop_front(2 * layers))};
    }
  };

  /// The ops of `x`, or with `isInner` false only those that lie outside the dot product.
  SmallVector<Operation *> opsOf(Value x, bool isInner) const {
    auto ops = Products::Side{.factors = {x}}.coneIn(traits);
    DenseSet<Operation *> inner = {scores.step};
    llvm::erase_if(ops, [&](Operation *op) {
      if (op != scores.dot && llvm::any_of(op->getOperands(), [&](Value operand) {
            return inner.contains(operand.getDefiningOp());
          }))
        inner.insert(op);
      return op == scores.dot || op == scores.step || (!isInner && inner.contains(op));
    });
    return ops;
  }

  /// A frame whose columns are each of `columns` at each of these steps.
  Frame stepFrame(Frame &parent, const Formulas &columns, const Share &share) {
    Frame frame{.rows = parent.rows, .columns = {}, .parent = &parent};
    for (const Formula &column : columns) {
      frame.columns.insert(frame.columns.end(), kSteps, column);
      llvm::append_range(frame.steps, share.offsets());
    }
    for (const Formula &step : frame.steps)
      frame.values[scores.step->getResult(0).getAsOpaquePointer()].push_back(
          index.emit(step).to(b.getI64Type()));
    return frame;
  }

  Places stepsOf(size_t word) { return placesOf(word, {scores.query, scores.key}); }

  /// The queries' words stay in registers: for each stretch of steps and each instruction, two for
  /// each row.
  void loadQueries() {
    const auto depth = int64_t(cast<StepOp>(scores.step).getExtent());
    for (int64_t first = 0; first < depth; first += int64_t(kQuadLanes) * kSteps) {
      const Share &share =
          steps.emplace_back(shareOf(index, {{{1, depth}}}, laneInQuad + first / kSteps, kSteps));
      Frame frame = stepFrame(scoreRows, {0}, share);
      body.evaluate(opsOf(scores.query, /*isInner=*/true), frame);
      for (size_t word = 0; word < kSteps / 2; word += 2) {
        State &words = queries.emplace_back();
        for (size_t row = 0; row < layers; ++row)
          for (const size_t number : {word, word + 1})
            words.push_back(wordOf(scores.query, frame, row, share, stepsOf(number)));
        words.resize(llvm::alignTo(words.size(), 4), Scalar::integer(b, b.getI32Type(), 0));
      }
    }
    keyRow = Frame{.rows = {origin}};
    body.evaluate(llvm::filter_to_vector(opsOf(scores.key, /*isInner=*/true),
                                         [&](Operation *op) { return !traits.of(op).column; }),
                  keyRow);
  }

  /// False at the points where a mask that doesn't depend on the dot product makes `x` -inf. Null
  /// if there is no such mask.
  Value isVisible(Value x, Frame &frame, size_t row, size_t column) {
    auto choice = x.getDefiningOp<arith::SelectOp>();
    if (!choice)
      return {};
    const bool keepsIfTrue = matchPattern(choice.getFalseValue(), m_NegInfFloat());
    if (!keepsIfTrue && !matchPattern(choice.getTrueValue(), m_NegInfFloat()))
      return {};
    const Value inner =
        isVisible(keepsIfTrue ? choice.getTrueValue() : choice.getFalseValue(), frame, row, column);
    const auto ops = Products::Side{.factors = {choice.getCondition()}}.coneIn(traits);
    if (llvm::is_contained(ops, scores.dot))
      return inner;
    body.evaluate(ops, frame);
    const Scalar holds(b, body.valueAt(choice.getCondition(), frame, row, column));
    return both(b, inner, keepsIfTrue ? holds : ~holds);
  }

  /// Reads nothing for a chunk that is masked for the whole warp.
  State visitChunk(const Formula &chunk, bool isInside, const State &before) {
    const Share own = columnsOf(chunk * kQuadLanes + laneInQuad, kScores, isInside);
    Frame frame{.rows = scoreRows.rows, .columns = own.offsets(), .parent = &scoreRows};
    Scalar any;
    for (size_t row = 0; row < layers; ++row)
      for (size_t column = 0; column < kScores; ++column)
        if (const Scalar visible(b, isVisible(score, frame, row, column)); visible)
          any = any ? any | visible : visible;
    Formula times = 1;
    if (any) {
      const Scalar alike(b, kernel::MatchOp::create(b, any.to(b.getI32Type()), 1));
      times = index.bind((any | (alike != alike.like(-1))).to(index.indexType), 2);
      noteMechanism(kernel.function, "masked columns skipped");
    }
    return index.loop(times, before, [&](const Formula &, ValueRange state) {
      Running running = Running::of(State(state), layers);
      addChunk(running, frame, own, columnsOf(chunk * kQuads + quad, kKeys, isInside));
      return running.flatten();
    });
  }

  void addChunk(Running &running, Frame &frame, const Share &own, const Share &keys) {
    const SmallVector<Operation *> keyOps = opsOf(scores.key, /*isInner=*/true);
    const SmallVector<Operation *> valueOps = products.tall.coneIn(traits);
    auto all = [](const Access &) { return true; };
    std::vector<Frame> keyFrames;
    for (const Share &share : steps)
      body.preload(keyOps, keyFrames.emplace_back(stepFrame(keyRow, keys.offsets(), share)), all);
    Frame values{.rows = valueRows.rows, .columns = frame.columns, .parent = &valueRows};
    body.preload(valueOps, values, all);

    State dots(llvm::alignTo(layers, 2) * kScores, zero);
    const State *query = queries.data();
    for (auto [share, keyFrame] : llvm::zip(steps, keyFrames)) {
      body.evaluate(keyOps, keyFrame);
      for (size_t word = 0; word < kSteps / 2; word += 2) {
        State words;
        for (size_t key = 0; key < kKeys; ++key)
          for (const size_t number : {word, word + 1})
            words.push_back(wordOf(scores.key, keyFrame, 0, share, stepsOf(number), key * kSteps));
        multiply(*query++, words, dots);
      }
    }
    frame.values[scores.dot->getResult(0).getAsOpaquePointer()].assign(
        dots.begin(), dots.begin() + ptrdiff_t(layers * kScores));
    body.evaluate(opsOf(score, /*isInner=*/false), frame);
    const State weights = weigh(running, frame, own);

    body.evaluate(valueOps, values);
    for (size_t word = 0; word < kScores / 2; word += 2) {
      const std::array places = {placesOf(word, value), placesOf(word + 1, value)};
      State tall, flat;
      for (size_t row = 0; row < values.rows.size(); ++row)
        for (const Places &pair : places)
          tall.push_back(wordOf(value, values, row, own, pair));
      for (size_t row = 0; row < layers; ++row)
        for (const auto [low, high] : places)
          flat.push_back(kernel::JoinPairOp::create(b, weights[row * kScores + low],
                                                    weights[row * kScores + high]));
      multiply(tall, flat, running.sums);
    }
  }

  /// Takes the frame's scores into the state, and gives their exponentials as 16-bit floats.
  State weigh(Running &running, const Frame &frame, const Share &own) {
    State weights, factors;
    for (size_t row = 0; row < layers; ++row) {
      SmallVector<Scalar> each;
      Scalar top(b, running.tops[row]);
      for (size_t column = 0; column < kScores; ++column) {
        const Scalar x(b, body.valueAt(score, frame, row, column)), exists(b, own.exists(column));
        top = maximum(top, each.emplace_back(exists ? select(exists, x, x.like(-kInfinity)) : x));
      }
      for (int lanes = 1; lanes < kQuadLanes; lanes *= 2)
        top = maximum(top, shuffle(top, lanes));
      // While all is -inf the sums stay 0 rather than turning NaN.
      const Scalar shift = select(top == top.like(-kInfinity), zero, top);
      const Scalar factor = fastExp(top.with(std::exchange(running.tops[row], top)) - shift);
      Scalar total = factor * factor.with(running.totals[row]);
      for (const Scalar &x : each) {
        const Scalar weight = fastExp(x - shift);
        total = total + weight;
        weights.push_back(weight.to(products.format));
      }
      running.totals[row] = total;
      factors.push_back(factor);
    }
    for (auto [flatRow, factor] : llvm::enumerate(forSums(factors))) {
      for (int tallRow = 0; tallRow < schedule.rows; ++tallRow) {
        Value &sum = running.sums[placeOfSum(tallRow, flatRow)];
        sum = Scalar(b, sum) * Scalar(b, factor);
      }
    }
    return weights;
  }

  /// From a value for each row that a quad loads, one for each flat row of the lane's sums.
  State forSums(const State &ofRows) {
    State moved;
    for (int half = 0; half < 2; ++half) {
      const Value lane = index.emit((laneInQuad * 2 + half) * kQuadLanes).to(b.getI32Type());
      for (Value x : ofRows)
        moved.push_back(shuffleFrom({b, x}, lane));
    }
    return moved;
  }

  /// A tuple is one flat row's largest score, its total and its sums.
  void addUpWarps(Running running) {
    for (Value &total : running.totals)
      for (int lanes = 1; lanes < kQuadLanes; lanes *= 2)
        total = Scalar(b, total) + shuffle({b, total}, lanes);
    const State tops = forSums(running.tops), totals = forSums(running.totals);
    State tuples;
    for (size_t flatRow = 0; flatRow < tops.size(); ++flatRow) {
      tuples.append({tops[flatRow], totals[flatRow]});
      for (int tallRow = 0; tallRow < schedule.rows; ++tallRow)
        tuples.push_back(running.sums[placeOfSum(tallRow, flatRow)]);
    }
    const size_t width = schedule.rows + 2;
    const Combiner &expSum = Combiner::of(Reduction::max_and_exp_sum);
    auto identity = [&] {
      State tuple(expSum.identity(b, zero.type(), {}));
      tuple.resize(width, tuple.back());
      return tuple;
    };
    auto merge = [&](ValueRange x, ValueRange y) { return State(expSum.merge(b, x, y)); };
    tuples = Ladder{kernel, place, schedule.join, width, identity, merge}.climb(tuples, false);

    noteMechanism(kernel.function, "one pass for two products and a softmax");
    finish([&](OpResult result, size_t tallRow, size_t flatRow) {
      const ArrayRef<Value> tuple = ArrayRef(tuples).slice(flatRow * width, width);
      State results(expSum.finish(b, tuple.take_front(2)));
      // The centre is 0.
      results.append({zero, tuple[2 + tallRow]});
      return results[result.getResultNumber()];
    });
  }

  const Products::Scores scores;
  const Value score, value;
  const size_t layers;
  const Scalar zero;

  Frame valueRows, scoreRows, keyRow;
  /// The lane's share of each stretch of the dot product's steps.
  std::vector<Share> steps;
  std::vector<State> queries;
};

} // namespace

void emitChain(KernelBuilder &kernel, const Traits &traits, const ProductSchedule &schedule) {
  ChainEmitter(kernel, traits, schedule).emit();
}

} // namespace solder::gpu
