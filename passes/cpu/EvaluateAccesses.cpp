// How the evaluator reads and writes: it finds the cheapest way that the lanes' addresses allow.

#include "passes/cpu/Evaluator.h"
#include "passes/host/HostCode.h"

using namespace mlir;

namespace solder::cpu {

Value Evaluator::emitRead(expr::ReadOp read) {
  Emitter &b = context->b;
  const Formula address = localize(read.getAddress(), read.getPositions());
  if (Value value = readWithItsTurns(read, address))
    return value;
  Value ofAllLanes, ofEachLane;
  for (const Formula &guard : read.getGuards()) {
    Value condition = holds(localize(guard, read.getPositions()));
    Value &conditions = condition && lanesOf(condition) > 1 ? ofEachLane : ofAllLanes;
    conditions = both(b, conditions, condition);
  }
  const bool isVector = varies(address) || ofEachLane;
  Mask mask = isVector ? lanes.mask : Mask{};
  if (ofEachLane)
    mask = {both(b, mask.bits, ofEachLane)};

  Span span = spanOf(read.getBuffer(), address, isVector ? lanes.count : 1);
  prefetch(read, span);
  // Lanes that a guard always leaves out don't count against the pattern.
  for (const Formula &guard : span.pattern.empty() ? expr::Formulas() : read.getGuards())
    if (const auto values = laneValues(localize(guard, read.getPositions()));
        values && values->first.isConstant())
      for (auto [offset, value] : llvm::zip(span.pattern, values->offsets))
        offset = values->first.constantTerm() + *value < 0 ? std::nullopt : offset;
  return context->inputs.loadIf(ofAllLanes, span, mask);
}

SmallVector<const Access *> Evaluator::turnsAt(Operation *access, const Formula &address) const {
  const std::optional<Formula> step = varies(address) ? laneStep(address) : std::nullopt;
  if (lanes.mask.bits || !step || !step->isConstant())
    return {};
  return turnsOf(context->analysis, access, step->constantTerm());
}

Value Evaluator::readWithItsTurns(expr::ReadOp read, const Formula &address) {
  const SmallVector<const Access *> turns = turnsAt(read, address);
  if (turns.empty())
    return {};
  Emitter &b = context->b;
  Value pointer = host::pointerTo(b, context->kernel.buffer(read.getBuffer()));
  const Formula first = localize(turns.front()->address, {});
  // The last stride may end before its last places.
  const auto lastTurn =
      llvm::find_if(llvm::reverse(turns), [](const Access *turn) { return turn != nullptr; });
  int64_t elements = std::ssize(turns) * lanes.count - (lastTurn - turns.rbegin());
  Values vectors;
  for (int64_t at = 0; vectors.size() < turns.size(); at += lanes.count) {
    const Span span = context->spanAt(pointer, read.getType(), first + at, lanes.count);
    const int64_t left = elements - at;
    if (left <= 0)
      vectors.push_back(vectors.back());
    else
      vectors.push_back(context->inputs.load(
          span, left < lanes.count ? firstLanes(context->kernel, left, lanes.count) : Mask()));
  }
  for (auto [turn, value] : llvm::zip(turns, deinterleave(b, vectors)))
    if (turn)
      known.try_emplace(turn->op->getResult(0), value);
  return known.lookup(read);
}

bool Evaluator::writeWithItsTurns(expr::WriteOp write, ArrayRef<Operation *> sinks,
                                  DenseSet<Operation *> &written) {
  const SmallVector<const Access *> turns = turnsAt(write, localize(write.getAddress(), {}));
  if (turns.empty() || llvm::any_of(turns, [&](const Access *turn) {
        return written.contains(turn->op) || !llvm::is_contained(sinks, turn->op);
      }))
    return false;
  Values values;
  for (const Access *turn : turns) {
    values.push_back(valueOf(turn->op->getOperand(0)));
    written.insert(turn->op);
  }
  Value pointer = host::pointerTo(context->b, context->kernel.buffer(write.getBuffer()));
  Formula address = localize(turns.front()->address, {});
  for (Value vector : interleave(context->b, values)) {
    context->memory.store(
        vector, context->spanAt(pointer, write.getValue().getType(), address, lanes.count));
    address = address + lanes.count;
  }
  return true;
}

void Evaluator::emitWrite(expr::WriteOp write) {
  const Formula address = localize(write.getAddress(), {});
  Value value = known.lookup(write.getValue());
  const bool isVector = varies(address) || lanesOf(value) > 1;
  const Span span = spanOf(write.getBuffer(), address, isVector ? lanes.count : 1);
  const bool isWhole = isVector && !lanes.mask.bits && !span.offsets && span.stride == 1;
  // Parts of a cache line that reach memory apart are far slower than an ordinary store. Two halves
  // will do if one follows the other at once.
  const bool hopsBetweenColumns =
      context->schedule.rows.lanes > 1 && context->analysis.of(write).column;
  const bool fillsLines =
      (hopsBetweenColumns ? 1 : 2) * span.lanes * expr::bytesOf(span.element) >= kCacheLineBytes;
  if (context->schedule.mayStream() && isWhole && fillsLines && isHeavy(context->analysis, write)) {
    context->memory.stream(value, span, context->index.holds(context->schedule.streamingMargin));
    context->hasStreamed = true;
  } else {
    context->memory.store(value, span, isVector ? lanes.mask : Mask{});
  }
}

void Evaluator::prefetch(expr::ReadOp read, const Span &span) {
  const int points = span.lanes > 1 ? span.lanes : prefetchedPoints;
  if (!lookahead || points == 0 || span.offsets || span.stride < 1 ||
      span.stride > kMaxShuffledStride || !read.getPositions().empty() ||
      !isHeavy(context->analysis, read))
    return;
  expr::Formulas ahead = {0, 0};
  ahead[lookahead->variable] = lookahead->distance;
  const Formula distance =
      expr::substitute(read.getAddress(), ahead) - expr::substitute(read.getAddress(), {0, 0});
  if (distance != 0)
    context->memory.prefetch(context->spanAt(span.pointer, span.element, distance, 1).pointer,
                             points * span.stride * expr::bytesOf(span.element));
}

Span Evaluator::spanOf(Value buffer, const Formula &address, int count) {
  Emitter &b = context->b;
  Value pointer = host::pointerTo(b, context->kernel.buffer(buffer));
  Type element = expr::storedIn(buffer);
  if (count == 1)
    return context->spanAt(pointer, element, address, 1);

  const std::optional<Formula> stride = laneStep(address);
  if (stride && stride->isConstant()) {
    Span span = context->spanAt(pointer, element, address, count);
    span.stride = stride->constantTerm();
    return span;
  }
  Span span{pointer, element, count, 0, valueOf(address, context->laneIndexType())};
  if (isGathered(address))
    return span;
  span.start = context->spanAt(pointer, element, address, 1).pointer;
  if (std::optional<LaneValues> values = laneValues(address)) {
    if (llvm::equal(values->offsets, llvm::seq<int64_t>(count)))
      return {span.start, element, count};
    span.pattern = values->offsets;
  } else if (const std::optional<Run> run = runOf(address, lanes.variable());
             run && run->isWorthATest(count)) {
    span.stride = run->step;
    for (const Formula &seam : run->seams)
      span.isStraight = both(b, span.isStraight,
                             context->index.emit(seam) == context->index.emit(inLastLane(seam)));
    if (run->breaksOnce(count))
      span.last = context->spanAt(pointer, element, inLastLane(address), 1).pointer;
  }
  return span;
}

std::optional<LaneValues> Evaluator::laneValues(const Formula &formula) const {
  if (!lanes.isAligned || !varies(formula) || isGathered(formula))
    return std::nullopt;
  return laneValuesOf(formula, lanes.variable(), lanes.count);
}

Formula Evaluator::inLastLane(const Formula &formula) const {
  return formula.substitute([&](const Atom &atom) {
    const bool isLane = atom.kind == Atom::Kind::variable && atom.id == lanes.variable();
    return isLane ? std::optional(lanes.place + (lanes.count - 1)) : std::nullopt;
  });
}

} // namespace solder::cpu
