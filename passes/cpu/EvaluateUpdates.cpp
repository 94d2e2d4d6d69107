// How the evaluator scatters.

#include "passes/cpu/Evaluator.h"
#include "passes/emit/Tuples.h"
#include "passes/host/HostCode.h"

#include <mlir/IR/TypeUtilities.h>

using namespace mlir;

namespace solder::cpu {
namespace {

constexpr int kLanesTogether = 8;

void updateAt(const Memory &memory, expr::UpdateOp update, Value value, const Span &span,
              const Mask &mask) {
  Emitter &b = memory.b;
  if (update.getCombine() != expr::Combine::set)
    value = updated(update.getCombine(), {b, memory.load(span, mask)}, {b, value});
  memory.store(value, span, mask);
}

} // namespace

void Evaluator::emitUpdate(expr::UpdateOp update) {
  Emitter &b = context->b;
  const Formula place = Formula::variable(expr::FusionOp::kFirstPosition, update.getExtent());
  const Formula address =
      localize(update.isBinned() ? place : update.getAddress(), update.getPosition());
  const Scalar position(b, known.lookup(update.getPosition()));
  Value inRange = position.like(0) <= position;
  const bool isShared = lanesOf(position) == 1;
  // Lanes along the rows never meet.
  const bool mayCollide =
      expr::needsOwnRows(update.getCollisions()) && context->schedule.rows.lanes == 1;
  context->index.when(isShared ? inRange : Value(), [&] {
    if (!update.isBinned() && (lanes.count == 1 || (isShared && !mayCollide && varies(address))))
      return updateAt(context->memory, update, valueOf(update.getValue()),
                      spanOf(update.getBuffer(), address, lanes.count), lanes.mask);
    Value pointer = update.isBinned()
                        ? bins.at(update)
                        : host::pointerTo(b, context->kernel.buffer(update.getBuffer()));
    updateInTurn(update, pointer, valueOf(address, b.getI64Type()),
                 both(b, lanes.mask.bits, isShared ? Value() : inRange));
  });
}

void Evaluator::updateInTurn(expr::UpdateOp update, Value pointer, const Scalar &offsets,
                             Value inRange) {
  Emitter &b = context->b;
  const Type element = expr::storedIn(update.getBuffer());
  const bool isSorted =
      update.getCombine() == expr::Combine::set && !context->analysis.arrangements.empty();
  // A scatter instruction writes its lanes in order.
  if (update.getCombine() == expr::Combine::set && !isSorted && context->memory.isa.hasAvx512 &&
      expr::bytesOf(element) >= 4)
    return context->memory.store(
        valueOf(update.getValue()),
        {pointer, element, lanes.count, 0, spread(b, offsets, lanes.count)}, {inRange});
  // Keys with equal digits stay neighbours. Counts of one bin would wait for each other, and
  // integers may be added up first.
  const bool isCount = update.isBinned() && element.isInteger();
  if (!(isSorted || isCount) || lanesOf(offsets) == 1)
    return updateEachLane(update, pointer, offsets, inRange);
  const Scalar first = offsets.with(sliceOf(b, offsets, 0, 1));
  Scalar expected = spread(b, first, lanes.count);
  expected = isSorted ? expected + laneNumbers(b, first.type(), lanes.count) : expected;
  const Scalar isBroken(b, anyLane(b, ~Scalar(b, both(b, inRange, offsets == expected))));
  context->index.when(isBroken, [&] { updateEachLane(update, pointer, offsets, inRange); });
  context->index.when(~isBroken, [&] {
    const Value value = valueOf(update.getValue()), all = isSorted ? value : sumOfLanes(b, value);
    updateAt(context->memory, update, all,
             {host::advance(b, pointer, element, first), element, lanesOf(all)}, {});
  });
}

void Evaluator::updateEachLane(expr::UpdateOp update, Value pointer, const Scalar &offsets,
                               Value inRange) {
  Emitter &b = context->b;
  const Type element = expr::storedIn(update.getBuffer());
  const auto spill = [&](const Scalar &vector) {
    const Type element = getElementTypeOrSelf(vector.type());
    Value slot = host::stackSlot(b, element, lanes.count);
    context->memory.store(vector, {slot, element, lanes.count});
    return [this, slot, element](const Formula &lane) {
      return Scalar(context->b, context->memory.load(context->spanAt(slot, element, lane, 1)));
    };
  };
  // No offset is this far from a tensor.
  const auto skipped = [&](Type type) { return Scalar::integer(b, type, INT64_MIN); };
  const auto offsetAt =
      spill(inRange ? select({b, inRange}, offsets, skipped(offsets.type())) : offsets);
  const auto valueAt = spill(valueOf(update.getValue()));
  const auto updateLane = [&](const Formula &lane, bool maySkip) {
    const Scalar offset = offsetAt(lane);
    context->index.when(maySkip ? offset != skipped(offset.type()) : Value(), [&] {
      Value target = host::advance(b, pointer, element, offset);
      // Each digit's keys fill their lines one after another.
      if (!context->analysis.arrangements.empty())
        context->memory.prefetch(
            host::advance(b, target, b.getI8Type(), context->index.emit(kCacheLineBytes)), 1);
      updateAt(context->memory, update, valueAt(lane), {target, element}, {});
    });
    return Values();
  };
  const Scalar skipsAny =
      inRange ? Scalar(b, anyLane(b, ~Scalar(b, inRange))) : Scalar::integer(b, b.getI1Type(), 0);
  context->index.when(skipsAny, [&] {
    context->index.loop(lanes.count, {}, [&](const Formula &lane, ValueRange) {
      return updateLane(lane, /*maySkip=*/true);
    });
  });
  // A loop keeps the lanes in memory, from where they come faster than out of a vector.
  const int together = std::min(lanes.count, kLanesTogether);
  context->index.when(~skipsAny, [&] {
    context->index.loop(lanes.count / together, {}, [&](const Formula &trip, ValueRange) {
      for (int lane = 0; lane < together; ++lane)
        updateLane(trip * together + lane, /*maySkip=*/false);
      return Values();
    });
  });
}

} // namespace solder::cpu
