// The states: sum, prod, max and min are one value; argmax and argmin are (value, position);
// max_and_exp_sum is (max, sum of exp(x - max)); sum_and_deviation is Welford's, held as
// (count, sum, squared deviation) so that infinities add up as in a plain sum.

#include "passes/support/Combiner.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>

using namespace mlir;
using solder::expr::Reduction;

namespace solder {
namespace {

using Chunk = Combiner::Chunk;

Scalar neutral(Emitter &b, Reduction kind, Type type) {
  bool isFloat = isa<FloatType>(getElementTypeOrSelf(type));
  if (kind == Reduction::sum || kind == Reduction::prod) {
    int value = kind == Reduction::prod;
    return isFloat ? Scalar::real(b, type, value) : Scalar::integer(b, type, value);
  }
  bool isMax = kind == Reduction::max || kind == Reduction::argmax;
  if (isFloat)
    return Scalar::real(b, type, isMax ? -kInfinity : kInfinity);
  unsigned bits = getElementTypeOrSelf(type).getIntOrFloatBitWidth();
  return Scalar::integer(b, type, isMax ? llvm::minIntN(bits) : llvm::maxIntN(bits));
}

Scalar combine(Reduction kind, const Scalar &x, const Scalar &y) {
  switch (kind) {
  case Reduction::sum:
    return x + y;
  case Reduction::prod:
    return x * y;
  case Reduction::max:
    return maximum(x, y);
  default:
    return minimum(x, y);
  }
}

/// Pairwise, which is both more accurate and more parallel than a chain.
Scalar combineAll(Reduction kind, ArrayRef<Scalar> values) {
  if (values.size() == 1)
    return values.front();
  if (Operation *product = kind == Reduction::sum ? contractibleProduct(values.back()) : nullptr) {
    Scalar rest = combineAll(kind, values.drop_back());
    return multiplyAdd(rest.with(product->getOperand(0)), rest.with(product->getOperand(1)), rest);
  }
  Scalar first = combineAll(kind, values.take_front(values.size() / 2));
  return combine(kind, first, combineAll(kind, values.drop_front(values.size() / 2)));
}

Scalar maskedOr(Emitter &b, const Chunk &chunk, const Scalar &value, Reduction kind) {
  return chunk.mask ? select({b, chunk.mask}, value, neutral(b, kind, value.type())) : value;
}

/// Combines what `ofChunk` gives for each chunk that counts.
Scalar foldChunks(Emitter &b, Reduction kind, ArrayRef<Chunk> chunks,
                  function_ref<Scalar(ArrayRef<Scalar>)> ofChunk) {
  SmallVector<Scalar> parts;
  for (const Chunk &chunk : chunks) {
    auto values = llvm::map_to_vector(chunk.values, [&](Value x) { return Scalar(b, x); });
    parts.push_back(maskedOr(b, chunk, ofChunk(values), kind));
  }
  return combineAll(kind, parts);
}

Scalar foldChunks(Emitter &b, Reduction kind, ArrayRef<Chunk> chunks) {
  return foldChunks(b, kind, chunks, [&](ArrayRef<Scalar> xs) { return combineAll(kind, xs); });
}

/// The sum of 64-bit integers that were widened from at most 16 bits, of which a few fit in 32.
std::optional<Scalar> sumOfNarrow(Emitter &b, ArrayRef<Chunk> chunks) {
  constexpr size_t kMostTerms = 1 << 14;
  size_t terms = 0;
  for (const Chunk &chunk : chunks) {
    terms += chunk.values.size();
    for (Value x : chunk.values) {
      Operation *widening = x.getDefiningOp();
      if (!x.getType().isInteger(64) ||
          !isa_and_nonnull<arith::ExtSIOp, arith::ExtUIOp>(widening) ||
          Scalar(b, widening->getOperand(0)).width() > 16)
        return std::nullopt;
    }
  }
  if (terms < 2 || terms > kMostTerms)
    return std::nullopt;
  Scalar sum = foldChunks(b, Reduction::sum, chunks, [&](ArrayRef<Scalar> xs) {
    return combineAll(Reduction::sum, llvm::map_to_vector(xs, [&](const Scalar &x) {
                        return x.to(b.getI32Type());
                      }));
  });
  return sum.to(b.getI64Type());
}

/// Whether `x` is a strictly better extremum than `y`. NaN is best.
Scalar beats(Reduction kind, const Scalar &x, const Scalar &y) {
  Scalar better = ~(kind == Reduction::argmax ? x <= y : y <= x);
  return x.isFloat() ? better & (y == y) : better; // NOLINT(misc-redundant-expression)
}

/// What to subtract before `exp`. While all is -inf the sum stays 0 rather than turning NaN.
Scalar shiftFor(const Scalar &top) { return select(top == top.like(-kInfinity), top.like(0), top); }

Scalar fastExp(const Scalar &x) { return approximate(apply<math::ExpOp>(x)); }
Scalar inverseCount(const Scalar &n) { return approximate(n.like(1) / maximum(n, n.like(1))); }

} // namespace

Combiner::State Combiner::identity(Emitter &b) const {
  // If nothing beats an extremum's identity, every element equals it, and position 0 is right.
  if (needsPositions())
    return {neutral(b, kind, valueType), Scalar::integer(b, positionType, 0)};
  if (kind == Reduction::max_and_exp_sum)
    return {neutral(b, Reduction::max, valueType), neutral(b, Reduction::sum, valueType)};
  if (kind == Reduction::sum_and_deviation)
    return State(3, neutral(b, Reduction::sum, valueType));
  return {neutral(b, kind, valueType)};
}

Combiner::State Combiner::summarize(Emitter &b, ArrayRef<Chunk> chunks) const {
  if (needsPositions()) {
    State best = identity(b);
    for (const Chunk &chunk : chunks) {
      for (auto [value, position] : llvm::zip_equal(chunk.values, chunk.positions)) {
        Scalar wins(b, both(b, chunk.mask, beats(kind, {b, value}, {b, best[0]})));
        best = {select(wins, {b, value}, {b, best[0]}), select(wins, {b, position}, {b, best[1]})};
      }
    }
    return best;
  }
  if (kind == Reduction::max_and_exp_sum) {
    Scalar top = foldChunks(b, Reduction::max, chunks), shift = shiftFor(top);
    return {top, foldChunks(b, Reduction::sum, chunks, [&](ArrayRef<Scalar> xs) {
              auto terms =
                  llvm::map_to_vector(xs, [&](const Scalar &x) { return fastExp(x - shift); });
              return combineAll(Reduction::sum, terms);
            })};
  }
  if (kind == Reduction::sum_and_deviation) {
    Scalar sum = foldChunks(b, Reduction::sum, chunks);
    Scalar count = foldChunks(b, Reduction::sum, chunks,
                              [&](ArrayRef<Scalar> xs) { return sum.like(double(xs.size())); });
    Scalar mean = sum * inverseCount(count);
    return {count, sum, foldChunks(b, Reduction::sum, chunks, [&](ArrayRef<Scalar> xs) {
              Scalar total;
              for (const Scalar &x : xs) {
                Scalar deviation = x - mean;
                total = total ? multiplyAdd(deviation, deviation, total) : deviation * deviation;
              }
              return total;
            })};
  }
  if (std::optional<Scalar> sum = kind == Reduction::sum ? sumOfNarrow(b, chunks) : std::nullopt)
    return {*sum};
  return {foldChunks(b, kind, chunks)};
}

Combiner::State Combiner::merge(Emitter &b, ValueRange xs, ValueRange ys) const {
  auto wrap = [&](Value value) { return Scalar(b, value); };
  auto x = llvm::map_to_vector(xs, wrap), y = llvm::map_to_vector(ys, wrap);
  if (needsPositions()) {
    Scalar xWins = beats(kind, x[0], y[0]), yWins = beats(kind, y[0], x[0]);
    Scalar takeX = xWins | (~yWins & (x[1] < y[1]));
    return {select(takeX, x[0], y[0]), select(takeX, x[1], y[1])};
  }
  if (kind == Reduction::max_and_exp_sum) {
    Scalar top = maximum(x[0], y[0]), shift = shiftFor(top);
    Scalar first = x[1] * fastExp(x[0] - shift);
    return {top, first + y[1] * fastExp(y[0] - shift)};
  }
  if (kind == Reduction::sum_and_deviation) {
    Scalar count = x[0] + y[0], xMean = x[1] * inverseCount(x[0]);
    Scalar gap = xMean - y[1] * inverseCount(y[0]), pairs = x[0] * y[0];
    // Weighted first, so that an empty side adds 0 even if the gap's square would overflow.
    Scalar weighted = gap * (pairs * inverseCount(count));
    return {count, x[1] + y[1], multiplyAdd(weighted, gap, x[2] + y[2])};
  }
  return {combine(kind, x[0], y[0])};
}

Combiner::State Combiner::finish(Emitter &b, ValueRange state) const {
  if (needsPositions())
    return {Scalar(b, state[1], true).to(b.getI64Type())};
  if (kind == Reduction::max_and_exp_sum) {
    // The two-pass form computes exp(-inf - -inf) in a row that is all -inf.
    Scalar top(b, state[0]);
    return {top, select(top == top.like(-kInfinity), top.like(std::nan("")), {b, state[1]})};
  }
  if (kind == Reduction::sum_and_deviation)
    return {state[1], state[2]};
  return {state[0]};
}

} // namespace solder
