#include "passes/analysis/Combiner.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>

using namespace mlir;
using solder::expr::Reduction;

namespace solder {
namespace {

using Scalars = ArrayRef<Scalar>;

SmallVector<Scalar> scalarsOf(Emitter &b, ValueRange values) {
  return llvm::map_to_vector(values, [&](Value value) { return Scalar(b, value); });
}

/// The state is one value, and merging is an operator.
class Plain : public Combiner {
public:
  virtual Scalar neutral(Emitter &b, Type type) const = 0;
  virtual Scalar combine(const Scalar &x, const Scalar &y) const = 0;

  /// Pairwise, which is both more accurate and more parallel than a chain.
  virtual Scalar combineAll(Scalars values) const {
    if (values.size() == 1)
      return values.front();
    Scalar first = combineAll(values.take_front(values.size() / 2));
    return combine(first, combineAll(values.drop_front(values.size() / 2)));
  }

  /// Combines what `ofChunk` gives for each chunk that counts.
  Scalar fold(Emitter &b, Chunks chunks, function_ref<Scalar(Scalars)> ofChunk) const {
    SmallVector<Scalar> parts;
    for (const Chunk &chunk : chunks) {
      Scalar part = ofChunk(scalarsOf(b, chunk.values));
      parts.push_back(chunk.mask ? select({b, chunk.mask}, part, neutral(b, part.type())) : part);
    }
    return combineAll(parts);
  }

  /// Combines what `term` gives for each element that counts.
  Scalar foldTerms(Emitter &b, Chunks chunks, function_ref<Scalar(const Scalar &)> term) const {
    return fold(b, chunks, [&](Scalars xs) { return combineAll(llvm::map_to_vector(xs, term)); });
  }

  SmallVector<Type> stateTypes(Type value, Type) const override { return {value}; }
  bool hasNeutralElement() const override { return true; }
  State identity(Emitter &b, Type value, Type) const override { return {neutral(b, value)}; }
  State merge(Emitter &b, ValueRange x, ValueRange y) const override {
    return {combine({b, x[0]}, {b, y[0]})};
  }
  State summarize(Emitter &b, Chunks chunks) const override {
    return {fold(b, chunks, [&](Scalars xs) { return combineAll(xs); })};
  }
  State take(ValueRange state, const Element &next) const override {
    return {combine(next.value, next.value.with(state[0]))};
  }

protected:
  static Scalar number(Emitter &b, Type type, int value) {
    return isa<FloatType>(getElementTypeOrSelf(type)) ? Scalar::real(b, type, value)
                                                      : Scalar::integer(b, type, value);
  }
};

class Sum final : public Plain {
public:
  Scalar neutral(Emitter &b, Type type) const override { return number(b, type, 0); }
  Scalar combine(const Scalar &x, const Scalar &y) const override { return x + y; }
  bool accumulates(size_t) const override { return true; }
  bool onlyAdds() const override { return true; }

  Scalar combineAll(Scalars values) const override {
    if (values.size() > 1 && contractibleProduct(values.back()))
      return addTerm(combineAll(values.drop_back()), values.back());
    return Plain::combineAll(values);
  }

  State summarize(Emitter &b, Chunks chunks) const override {
    if (!areFewAndNarrow(b, chunks))
      return Plain::summarize(b, chunks);
    Scalar sum = foldTerms(b, chunks, [&](const Scalar &x) { return x.to(b.getI32Type()); });
    return {sum.to(b.getI64Type())};
  }

  State take(ValueRange state, const Element &next) const override {
    return {addTerm(next.value.with(state[0]), next.value)};
  }

private:
  static Scalar addTerm(const Scalar &total, const Scalar &term) {
    Operation *product = contractibleProduct(term);
    return product ? quickMultiplyAdd(term.with(product->getOperand(0)),
                                      term.with(product->getOperand(1)), total)
                   : term + total;
  }

  /// Whether they are 64-bit integers that were widened from at most 16 bits, and fit 32 together.
  static bool areFewAndNarrow(Emitter &b, Chunks chunks) {
    constexpr size_t kMostTerms = 1 << 14;
    auto isNarrow = [&](Value x) {
      Operation *widening = x.getDefiningOp();
      return x.getType().isInteger(64) &&
             isa_and_nonnull<arith::ExtSIOp, arith::ExtUIOp>(widening) &&
             Scalar(b, widening->getOperand(0)).width() <= 16;
    };
    size_t terms = 0;
    for (const Chunk &chunk : chunks) {
      terms += chunk.values.size();
      if (!llvm::all_of(chunk.values, isNarrow))
        return false;
    }
    return terms >= 2 && terms <= kMostTerms;
  }
};

class Product final : public Plain {
public:
  Scalar neutral(Emitter &b, Type type) const override { return number(b, type, 1); }
  Scalar combine(const Scalar &x, const Scalar &y) const override { return x * y; }
};

/// Integers compare as signed, and NaN wins.
class Extremum final : public Plain {
public:
  explicit Extremum(bool isMax) : isMax(isMax) {}

  Scalar neutral(Emitter &b, Type type) const override {
    Type element = getElementTypeOrSelf(type);
    if (isa<FloatType>(element))
      return Scalar::real(b, type, isMax ? -kInfinity : kInfinity);
    unsigned bits = element.getIntOrFloatBitWidth();
    return Scalar::integer(b, type, isMax ? llvm::minIntN(bits) : llvm::maxIntN(bits));
  }
  Scalar combine(const Scalar &x, const Scalar &y) const override {
    return isMax ? maximum(x, y) : minimum(x, y);
  }

  /// Whether `x` is strictly better than `y`. NaN is best.
  Scalar beats(const Scalar &x, const Scalar &y) const {
    Scalar better = ~(isMax ? x <= y : y <= x);
    return x.isFloat() ? better & (y == y) : better; // NOLINT(misc-redundant-expression)
  }

private:
  bool isMax;
};

/// The state is (extremum, its position), and the result is the lowest such position.
class Locator final : public Combiner {
public:
  explicit Locator(bool isMax) : extremum(isMax) {}

  bool needsPositions() const override { return true; }
  bool hasNeutralElement() const override { return true; }
  SmallVector<Type> stateTypes(Type value, Type position) const override {
    return {value, position};
  }
  SmallVector<Type> resultTypes(Type value) const override {
    return {IntegerType::get(value.getContext(), 64)};
  }

  /// If nothing beats it, every element equals it, and position 0 is right.
  State identity(Emitter &b, Type value, Type position) const override {
    return {extremum.neutral(b, value), Scalar::integer(b, position, 0)};
  }

  State merge(Emitter &b, ValueRange xs, ValueRange ys) const override {
    SmallVector<Scalar> x = scalarsOf(b, xs), y = scalarsOf(b, ys);
    Scalar xWins = extremum.beats(x[0], y[0]), yWins = extremum.beats(y[0], x[0]);
    return choose(xWins | (~yWins & (x[1] < y[1])), xs, ys);
  }

  State finish(Emitter &b, ValueRange state) const override {
    return {Scalar(b, state[1], true).to(b.getI64Type())};
  }

  State summarize(Emitter &b, Chunks chunks) const override {
    State best = identity(b, chunks[0].values[0].getType(), chunks[0].positions[0].getType());
    for (const Chunk &chunk : chunks) {
      for (auto [value, position] : llvm::zip_equal(chunk.values, chunk.positions)) {
        Value wins = both(b, chunk.mask, extremum.beats({b, value}, {b, best[0]}));
        best = choose({b, wins}, {value, position}, best);
      }
    }
    return best;
  }

  /// Positions rise, so a tie keeps the old one, and so does any value after a NaN.
  State take(ValueRange state, const Element &next) const override {
    const Scalar &x = next.value;
    return choose(extremum.beats(x, x.with(state[0])), {x, next.position}, state);
  }

private:
  static State choose(const Scalar &takesX, ValueRange x, ValueRange y) {
    Emitter &b = takesX.builder();
    return {select(takesX, {b, x[0]}, {b, y[0]}), select(takesX, {b, x[1]}, {b, y[1]})};
  }

  Extremum extremum;
};

/// The state and the results are (max, sum of exp(x - max)).
class ExpSum : public Combiner {
public:
  SmallVector<Type> stateTypes(Type value, Type) const override { return {value, value}; }
  SmallVector<Type> resultTypes(Type value) const override { return {value, value}; }
  bool accumulates(size_t member) const override { return member == 1; }
  bool hasNeutralElement() const override { return true; }
  State identity(Emitter &b, Type value, Type) const override {
    return {max.neutral(b, value), sum.neutral(b, value)};
  }

  /// Any further members are sums that the exponentials weigh.
  State merge(Emitter &b, ValueRange xs, ValueRange ys) const override {
    SmallVector<Scalar> x = scalarsOf(b, xs), y = scalarsOf(b, ys);
    Scalar top = maximum(x[0], y[0]), shift = shiftFor(top);
    auto rescaled = [&](Scalars state) {
      const Scalar factor = fastExp(state[0] - shift).to(getElementTypeOrSelf(state[1].type()));
      return llvm::map_to_vector(state.drop_front(), [&](const Scalar &x) { return x * factor; });
    };
    const SmallVector<Scalar> first = rescaled(x), second = rescaled(y);
    State merged = {top};
    for (auto [one, other] : llvm::zip(first, second))
      merged.push_back(one + other);
    return merged;
  }

  /// The two-pass form computes exp(-inf - -inf) in a row that is all -inf.
  State finish(Emitter &b, ValueRange state) const override {
    Scalar top(b, state[0]), total(b, state[1]);
    return {top, select(top == top.like(-kInfinity), total.like(std::nan("")), total)};
  }

  State summarize(Emitter &b, Chunks chunks) const override {
    Scalar top(b, max.summarize(b, chunks).front()), shift = shiftFor(top);
    return {top, sum.foldTerms(b, chunks, [&](const Scalar &x) { return fastExp(x - shift); })};
  }

  State take(ValueRange state, const Element &next) const override {
    return {maximum(next.value, next.value.with(state[0])), state[1]};
  }
  bool revisits() const override { return true; }
  Value centre(Emitter &b, ValueRange state) const override { return shiftFor({b, state[0]}); }
  State revisit(ValueRange state, const Element &next, const Scalar &shift) const override {
    return {state[0], apply<math::ExpOp>(next.value - shift) + shift.with(state[1])};
  }

protected:
  /// What to subtract before `exp`. While all is -inf the sum stays 0 rather than turning NaN.
  static Scalar shiftFor(const Scalar &top) {
    return select(top == top.like(-kInfinity), top.like(0), top);
  }
  static Scalar fastExp(const Scalar &x) { return approximateIf(true, apply<math::ExpOp>(x)); }

  Extremum max{/*isMax=*/true};
  Sum sum;
};

/// With e = exp(x - max) and weights w, the results are those of `ExpSum`, a centre c, and the sum
/// of e * (w - c). Any finite centre will do. Here it is the largest weight, or else 0.
///
/// The state has the largest weight in the centre's place. Its last sum is scaled down, since masks
/// of -3e38 would overflow it in a part of the row that turns out not to count.
class ExpDot final : public ExpSum {
public:
  bool needsWeights() const override { return true; }
  bool hasNeutralElement() const override { return false; }
  SmallVector<Type> stateTypes(Type value, Type) const override { return resultTypes(value); }
  SmallVector<Type> resultTypes(Type value) const override {
    return SmallVector<Type>(kMembers, value);
  }
  bool accumulates(size_t member) const override { return member == kSum || member == kDot; }
  State identity(Emitter &b, Type value, Type) const override {
    State state = ExpSum::identity(b, value, {});
    return {state[0], state[1], state[0], state[1]};
  }

  State merge(Emitter &b, ValueRange xs, ValueRange ys) const override {
    SmallVector<Scalar> x = scalarsOf(b, xs), y = scalarsOf(b, ys);
    Scalar top = maximum(x[kTop], y[kTop]), heaviest = maximum(x[kHeaviest], y[kHeaviest]);
    Type wide = getElementTypeOrSelf(x[kSum].type());
    auto rescaled = [&](Scalars state) {
      Scalar scale = fastExp(state[kTop] - shiftFor(top)).to(wide);
      Scalar total = state[kSum] * scale, dot = state[kDot] * scale;
      dot = quickMultiplyAdd(total, offsetOf(centreFor(state[kHeaviest]), heaviest).to(wide), dot);
      return std::pair(total, dot);
    };
    auto first = rescaled(x), second = rescaled(y);
    return {top, first.first + second.first, heaviest, first.second + second.second};
  }

  State finish(Emitter &b, ValueRange state) const override {
    State results = ExpSum::finish(b, state);
    Scalar dot(b, state[kDot]);
    results.append({centreFor({b, state[kHeaviest]}), dot * dot.like(1 / kUnit)});
    return results;
  }

  State summarize(Emitter &b, Chunks chunks) const override {
    SmallVector<Chunk> exponentials(chunks), products;
    for (const Chunk &chunk : chunks)
      products.push_back({chunk.mask, chunk.weights});
    Scalar top(b, max.summarize(b, chunks).front()), shift = shiftFor(top);
    Scalar heaviest(b, max.summarize(b, products).front());
    for (auto [es, ws] : llvm::zip(exponentials, products)) {
      for (auto [e, w] : llvm::zip(es.values, ws.values)) {
        e = fastExp(Scalar(b, e) - shift);
        w = contractible(offsetOf({b, w}, heaviest) * Scalar(b, e));
      }
    }
    Value total = sum.summarize(b, exponentials).front();
    return {top, total, heaviest, sum.summarize(b, products).front()};
  }

  State take(ValueRange state, const Element &next) const override {
    State taken = ExpSum::take(state, next);
    taken.append({maximum(next.weight, next.weight.with(state[kHeaviest])), state[kDot]});
    return taken;
  }
  State revisit(ValueRange values, const Element &next, const Scalar &shift) const override {
    SmallVector<Scalar> state = scalarsOf(shift.builder(), values);
    Scalar e = apply<math::ExpOp>(next.value - shift);
    return {state[kTop], e + state[kSum], state[kHeaviest],
            quickMultiplyAdd(offsetOf(next.weight, state[kHeaviest]), e, state[kDot])};
  }

private:
  enum Member : uint8_t { kTop, kSum, kHeaviest, kDot, kMembers };

  static constexpr double kUnit = 0x1p-40;

  static Scalar centreFor(const Scalar &heaviest) {
    Scalar zero = heaviest.like(0);
    return select(absolute(heaviest) < zero.like(kInfinity), heaviest, zero);
  }
  /// From the centre to `w`, scaled down.
  static Scalar offsetOf(const Scalar &w, const Scalar &heaviest) {
    return quickMultiplyAdd(w, w.like(kUnit), centreFor(heaviest) * w.like(-kUnit));
  }
};

/// The state is (count, pivot, offset, sum of squared deviations). The results are the mean, which
/// is pivot + offset, and that sum.
///
/// A block's pivot is its first element. Differences from it are exact for numbers that lie close
/// together, so a large mean costs no accuracy, and equal numbers have exactly their own mean and
/// no deviation. The pivot is finite, so that infinities add up in the offset as in a plain sum.
class Moments final : public Combiner {
public:
  SmallVector<Type> stateTypes(Type value, Type) const override {
    return SmallVector<Type>(kMembers, value);
  }
  SmallVector<Type> resultTypes(Type value) const override { return {value, value}; }
  bool accumulates(size_t) const override { return true; }
  bool onlyAdds() const override { return true; }
  State identity(Emitter &b, Type value, Type) const override {
    return State(kMembers, sum.neutral(b, value));
  }

  State merge(Emitter &b, ValueRange xs, ValueRange ys) const override {
    SmallVector<Scalar> x = scalarsOf(b, xs), y = scalarsOf(b, ys);
    Scalar count = x[kCount] + y[kCount], inverse = inverseOf(count);
    // Both means are measured from the larger side's pivot, which an outlier has moved less.
    Scalar base = select(y[kCount] < x[kCount], x[kPivot],
                         select(x[kCount] < y[kCount], y[kPivot], maximum(x[kPivot], y[kPivot])));
    Scalar xMean = x[kPivot] - base + x[kOffset], yMean = y[kPivot] - base + y[kOffset];
    Scalar xShare = x[kCount] * inverse * xMean, mean = xShare + y[kCount] * inverse * yMean;
    Scalar pivot = clampToFinite(base + mean), gap = xMean - yMean;
    // Weighted first, so that an empty side adds 0 even if the gap's square would overflow.
    Scalar weighted = gap * (x[kCount] * y[kCount] * inverse);
    return {count, pivot, mean - (pivot - base),
            quickMultiplyAdd(weighted, gap, x[kSquares] + y[kSquares])};
  }

  State finish(Emitter &b, ValueRange values) const override {
    SmallVector<Scalar> state = scalarsOf(b, values);
    Scalar mean = state[kPivot] + state[kOffset];
    return {select(state[kCount] == mean.like(0), mean.like(std::nan("")), mean), state[kSquares]};
  }

  State summarize(Emitter &b, Chunks chunks) const override {
    Scalar pivot = clampToFinite({b, chunks[0].values[0]});
    if (chunks[0].mask)
      pivot = select({b, chunks[0].mask}, pivot, pivot.like(0));
    Scalar count = sum.fold(b, chunks, [&](Scalars xs) { return pivot.like(double(xs.size())); });
    Scalar total = sum.foldTerms(b, chunks, [&](const Scalar &x) { return x - pivot; });
    Scalar offset = total * inverseOf(count);
    Scalar squares = sum.foldTerms(b, chunks, [&](const Scalar &x) {
      Scalar deviation = x - pivot - offset;
      return contractible(deviation * deviation);
    });
    return {count, pivot, offset, squares};
  }

  /// Until the revisit, the offset holds a sum.
  State take(ValueRange values, const Element &next) const override {
    const Scalar &x = next.value;
    SmallVector<Scalar> state = scalarsOf(x.builder(), values);
    Scalar isPivot = (state[kCount] == x.like(0)) & (absolute(x) < x.like(kInfinity));
    Scalar pivot = select(isPivot, x, state[kPivot]);
    return {state[kCount] + x.like(1), pivot, x - pivot + state[kOffset], state[kSquares]};
  }
  bool revisits() const override { return true; }
  Value centre(Emitter &b, ValueRange state) const override {
    return Scalar(b, state[kOffset]) * inverseOf({b, state[kCount]});
  }
  State revisit(ValueRange state, const Element &next, const Scalar &offset) const override {
    const Scalar &x = next.value;
    Scalar deviation = x - x.with(state[kPivot]) - offset;
    return {state[kCount], state[kPivot], offset,
            quickMultiplyAdd(deviation, deviation, x.with(state[kSquares]))};
  }

private:
  enum Member : uint8_t { kCount, kPivot, kOffset, kSquares, kMembers };

  static Scalar inverseOf(const Scalar &count) {
    return approximateIf(true, count.like(1) / maximum(count, count.like(1)));
  }

  Sum sum;
};

/// Never destroyed, since a thread may still be compiling while the process exits.
template <typename Kind, auto... Arguments> const Combiner &instance() {
  static const Kind *combiner = new Kind(Arguments...);
  return *combiner;
}

} // namespace

const Combiner &Combiner::of(Reduction kind) {
  switch (kind) {
  case Reduction::sum:
    return instance<Sum>();
  case Reduction::prod:
    return instance<Product>();
  case Reduction::max:
    return instance<Extremum, true>();
  case Reduction::min:
    return instance<Extremum, false>();
  case Reduction::argmax:
    return instance<Locator, true>();
  case Reduction::argmin:
    return instance<Locator, false>();
  case Reduction::max_and_exp_sum:
    return instance<ExpSum>();
  case Reduction::moments:
    return instance<Moments>();
  case Reduction::exp_dot:
    return instance<ExpDot>();
  }
  llvm_unreachable("every kind has a case");
}

} // namespace solder
