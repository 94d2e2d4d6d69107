#include "passes/cpu/SortedRow.h"

#include "passes/host/HostCode.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

using namespace mlir;

namespace solder::cpu {

SortedRow::SortedRow(Context &context, expr::ArrangeOp op)
    : op(op), context(context), b(context.b), capacity(context.schedule.sortedColumns),
      lanes(int(std::min<int64_t>(capacity, context.memory.isa.registerBytes() /
                                                expr::bytesOf(op.getOperand(0).getType())))),
      input(allocate(op.getOperandTypes(), capacity)),
      ranks(op.getDigit() ? allocate(b.getI32Type(), capacity) : Arrays()) {
  // What the row leaves empty stays at the end.
  const Formula filled = expr::FusionOp(context.analysis.fusion).getColumns() / lanes;
  repeat(capacity / lanes - filled, [&](const Scalar &vector) {
    auto highest = llvm::map_to_vector(op.getOperandTypes(), [&](Type member) -> Value {
      return Scalar::integer(b, typeOf(member, lanes), -1);
    });
    store(input, highest, (vector + context.index.emit(filled)) * vector.like(lanes));
  });
}

SortedRow::Arrays SortedRow::allocate(TypeRange members, int64_t count) const {
  return llvm::map_to_vector(members, [&](Type x) { return Span{context.scratch(x, count), x}; });
}

Tuple SortedRow::load(const Arrays &arrays, Value first, int count, const Mask &mask) const {
  return llvm::map_to_vector(arrays, [&](const Span &array) {
    return context.memory.load(
        {host::advance(b, array.pointer, array.element, first), array.element, count}, mask);
  });
}

void SortedRow::store(const Arrays &arrays, ValueRange tuple, Value first, const Mask &mask) const {
  for (auto [array, member] : llvm::zip_equal(arrays, tuple))
    context.memory.store(
        member,
        {host::advance(b, array.pointer, array.element, first), array.element, lanesOf(member)},
        mask);
}

void SortedRow::repeat(const Formula &trips, function_ref<void(const Scalar &)> body) const {
  context.index.loop(trips, {}, [&](const Formula &trip, ValueRange) {
    body(context.index.emit(trip));
    return Values();
  });
}

void SortedRow::put(const Evaluator &point) {
  auto tuple =
      llvm::map_to_vector(op.getOperands(), [&](Value x) -> Value { return point.valueOf(x); });
  store(input, tuple, context.index.emit(point.column), point.lanes.mask);
}

void SortedRow::get(Evaluator &point) const {
  Arrays results = input;
  results.append(ranks);
  point.define(op->getResults(), load(results, context.index.emit(point.column), point.lanes.count,
                                      point.lanes.mask));
}

void SortedRow::sort() {
  if (std::optional<ArrayRef<int>> digit = op.getDigit())
    rankByDigit(*digit);
  else
    sortByNetwork();
}

Tuple SortedRow::withinVector(const Tuple &items, int mask) const {
  const Tuple others = llvm::map_to_vector(items, [&](Value x) {
    return shuffle(b, x, x, lanes, [&](int lane) { return lane ^ mask; });
  });
  const Scalar numbers = laneNumbers(b, b.getI32Type(), lanes);
  const Scalar topBit = numbers & numbers.like(llvm::bit_floor(unsigned(mask)));
  const Scalar isUpper = topBit != numbers.like(0);
  return chooseTuple(b, precedes(b, others, items) ^ isUpper, others, items);
}

Tuple SortedRow::mergeWithinVector(Tuple items, int distance) const {
  for (; distance > 0; distance /= 2)
    items = withinVector(items, distance);
  return items;
}

void SortedRow::acrossVectors(const Scalar &half, bool isMirror) const {
  const auto turned = [&](const Tuple &items) {
    return llvm::map_to_vector(items, [&](Value x) {
      return isMirror ? shuffle(b, x, x, lanes, [&](int lane) { return lanes - 1 - lane; }) : x;
    });
  };
  repeat(capacity / lanes / 2, [&](const Scalar &pair) {
    // The pair's number, with a 0 put in at the bit `half`.
    const Scalar low = pair + (pair & negate(half));
    const Scalar high = low ^ (isMirror ? half + half - half.like(1) : half);
    const Scalar width = low.like(lanes), lowStart = low * width, highStart = high * width;
    const Tuple lower = load(input, lowStart, lanes), upper = turned(load(input, highStart, lanes));
    Value swaps = precedes(b, upper, lower);
    store(input, chooseTuple(b, swaps, upper, lower), lowStart);
    store(input, turned(chooseTuple(b, swaps, lower, upper)), highStart);
  });
}

/// A bitonic network. Two sorted runs merge by comparing each item with its mirror image in the
/// other run, and then with items ever nearer to it.
void SortedRow::sortByNetwork() {
  const auto forEachVector = [&](function_ref<Tuple(Tuple)> change) {
    repeat(capacity / lanes, [&](const Scalar &vector) {
      const Scalar first = vector * vector.like(lanes);
      store(input, change(load(input, first, lanes)), first);
    });
  };
  forEachVector([&](Tuple items) {
    for (int run = 2; run <= lanes; run *= 2)
      items = mergeWithinVector(withinVector(items, run - 1), run / 4);
    return items;
  });
  FormulaEmitter &index = context.index;
  index.loop(llvm::Log2_64(capacity / lanes), {}, [&](const Formula &level, ValueRange) {
    const Scalar one = index.emit(1), half = apply<arith::ShLIOp>(one, index.emit(level));
    acrossVectors(half, /*isMirror=*/true);
    repeat(level, [&](const Scalar &step) {
      acrossVectors(apply<arith::ShRUIOp>(half, step + one), /*isMirror=*/false);
    });
    forEachVector([&](Tuple items) { return mergeWithinVector(std::move(items), lanes / 2); });
    return Values();
  });
}

/// The caches gather what is written to a few hundred places, so the items needn't move here first.
void SortedRow::rankByDigit(ArrayRef<int> digit) {
  FormulaEmitter &index = context.index;
  const Scalar first = spread(b, load(input, index.emit(0), 1)[0], lanes);
  const Values differences = index.loop(
      capacity / lanes, Value(first.like(0)), [&](const Formula &vector, ValueRange soFar) {
        const Scalar keys(b, load(input, index.emit(vector * lanes), lanes)[0]);
        return Values{(keys ^ first) | keys.with(soFar[0])};
      });
  const Scalar inDigit = digitOf({b, differences[0]}, digit);
  const Scalar differs(b, anyLane(b, inDigit != inDigit.like(0)));
  index.when(differs, [&] { rankByCounting(digit); });
  // The upper digits of small numbers are all the same, and each count would wait for the last.
  index.when(~differs, [&] {
    repeat(capacity / lanes, [&](const Scalar &vector) {
      const Scalar start = vector * vector.like(lanes);
      const Scalar own = spread(b, start.to(b.getI32Type()), lanes);
      store(ranks, Value(own + laneNumbers(b, b.getI32Type(), lanes)), start);
    });
  });
}

void SortedRow::rankByCounting(ArrayRef<int> digit) {
  const int bins = 1 << digit[1];
  const Arrays counts = allocate(b.getI32Type(), bins);
  const Scalar zero = Scalar::integer(b, b.getI32Type(), 0);
  repeat(bins, [&](const Scalar &bin) { store(counts, Value(zero), bin); });
  repeat(capacity / lanes, [&](const Scalar &vector) {
    for (int lane = 0; lane < lanes; ++lane) {
      const Scalar column = vector * vector.like(lanes) + vector.like(lane);
      const Scalar bin = digitOf({b, load(input, column, 1)[0]}, digit);
      const Scalar before(b, load(counts, bin, 1)[0]);
      store(counts, Value(before + before.like(1)), bin);
      store(ranks, Value(before), column);
    }
  });
}

} // namespace solder::cpu
