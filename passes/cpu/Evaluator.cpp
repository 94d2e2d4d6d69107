#include "passes/cpu/Evaluator.h"

#include "passes/analysis/Combiner.h"
#include "passes/host/HostCode.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

using namespace mlir;
using solder::expr::FusionOp;

namespace solder::cpu {

Context::Context(KernelBuilder &kernel, const FusionAnalysis &analysis, const Schedule &schedule,
                 const Isa &isa, std::function<Type()> laneIndexType)
    : kernel(kernel), b(kernel.b), index(kernel.index), analysis(analysis), schedule(schedule),
      memory{b, isa}, inputs{b, isa, !writesInPlace(analysis)},
      laneIndexType(std::move(laneIndexType)) {}

Value Context::scratch(Type element, int64_t count) {
  const OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(&kernel.function.front());
  Value buffer = kernel::AllocOp::create(
      b, b.getType<kernel::BufferType>(element, kernel::Space::shared),
      expr::FormulaAttr::get(b.getContext(), count), b.getI64IntegerAttr(scratchBytes));
  scratchBytes += int64_t(llvm::alignTo(count * expr::bytesOf(element), kCacheLineBytes));
  return host::pointerTo(b, buffer);
}

Span Context::spanAt(Value pointer, Type element, const Formula &first, int lanes) const {
  return {host::advance(b, pointer, element, index.emit(first)), element, lanes};
}

void Evaluator::compute(ValueRange roots, bool columnsToo) {
  DenseSet<Value> needed(roots.begin(), roots.end());
  SmallVector<Operation *> missing;
  for (Operation &op : llvm::reverse(*FusionOp(context->analysis.fusion).getBody())) {
    if (op.getNumResults() == 0 || isa<expr::FoldOp, expr::PrefixOp, expr::ArrangeOp>(op))
      continue;
    Value value = op.getResult(0);
    if (!needed.contains(value) || known.contains(value))
      continue;
    missing.push_back(&op);
    if (!stored.contains(value))
      needed.insert(op.operand_begin(), op.operand_end());
  }
  for (Operation *op : llvm::reverse(missing)) {
    if ((columnsToo || !context->analysis.of(op).column) && !known.contains(op->getResult(0))) {
      context->b.setLoc(op->getLoc());
      Value value = emit(op);
      known[op->getResult(0)] = value;
    }
  }
}

void Evaluator::computeUniformCalls() {
  DenseSet<Value> differing;
  Values calls;
  for (Operation &op : *FusionOp(context->analysis.fusion).getBody()) {
    if (isa<expr::FoldOp>(op) || context->analysis.of(&op).column ||
        llvm::any_of(op.getOperands(), [&](Value x) { return differing.contains(x); }) ||
        llvm::any_of(formulasOf(&op), [&](const Formula &x) {
          return x.variables() >> FusionOp::kFirstPosition != 0 || varies(localize(x, {}));
        }))
      differing.insert_range(op.getResults());
    else if (op.getNumResults() == 1 && !host::libraryFunctionFor(&op).empty())
      calls.push_back(op.getResult(0));
  }
  compute(calls);
}

void Evaluator::run(ArrayRef<Operation *> sinks) {
  Emitter &b = context->b;
  Values inputs;
  for (Operation *sink : sinks)
    inputs.append(inputsOf(sink));
  compute(inputs);
  DenseSet<Operation *> written;
  for (Operation *sink : sinks) {
    if (auto write = dyn_cast<expr::WriteOp>(sink)) {
      if (!written.contains(write) && !writeWithItsTurns(write, sinks, written))
        emitWrite(write);
      continue;
    }
    if (auto update = dyn_cast<expr::UpdateOp>(sink)) {
      emitUpdate(update);
      continue;
    }
    if (auto sum = dyn_cast<expr::AccumulateOp>(sink)) {
      const Span span = spanOf(sum);
      Value soFar = context->memory.load(span, lanes.mask), next = valueOf(sum.getValue());
      context->memory.store(Combiner::of(sum.getKind()).merge(b, soFar, next)[0], span, lanes.mask);
      continue;
    }
    emitReport(cast<expr::ReportOp>(sink));
  }
}

void Evaluator::emitReport(expr::ReportOp report) {
  Emitter &b = context->b;
  const Value faults = both(b, valueOf(report.getFault()), lanes.mask.bits);
  context->index.when(anyLane(b, faults), [&] {
    const auto atFault = [&](Value x) { return x ? firstLane(b, faults, known.lookup(x)) : x; };
    const Value halves[] = {faultHead({b, atFault(report.getBound())}, atFault(report.getSite())),
                            atFault(report.getIndex())};
    const Value record = vector::FromElementsOp::create(b, typeOf(b.getI64Type(), 2), halves);
    context->memory.store(record,
                          {host::pointerTo(b, context->kernel.errorFlag()), b.getI64Type(), 2});
  });
}

void Evaluator::clear(expr::AccumulateOp sum) {
  const Span span = spanOf(sum);
  Value nothing = Combiner::of(sum.getKind()).identity(context->b, span.element, {})[0];
  context->memory.store(nothing, span, lanes.mask);
}

/// Each task is a walker.
Span Evaluator::spanOf(expr::AccumulateOp sum) {
  return spanOf(sum.getBuffer(), expr::substitute(sum.getAddress(), {context->task, column}),
                lanes.count);
}

std::optional<Formula> Evaluator::placesToAlignment(ArrayRef<Operation *> sinks, int count) {
  const Access *largest = nullptr;
  for (const Access &access : context->analysis.accesses)
    if (access.isHeavy && llvm::is_contained(sinks, access.op) &&
        (!largest || access.traffic > largest->traffic))
      largest = &access;
  if (!largest || !context->schedule.mayStream())
    return std::nullopt;
  const Span span = spanOf(largest->op->getOperand(1), localize(largest->address, {}), 1);
  return context->index.bind(
      context->memory.elementsToAlignment({span.pointer, span.element, count}), count);
}

Value Evaluator::emit(Operation *op) {
  Emitter &b = context->b;
  if (const auto found = stored.find(op->getResult(0)); found != stored.end())
    return context->memory.load(found->second(), lanes.mask);
  if (auto read = dyn_cast<expr::ReadOp>(op))
    return emitRead(read);
  if (auto scalar = dyn_cast<expr::ScalarOp>(op))
    return context->kernel.scalar(scalar);
  auto eval = dyn_cast<expr::EvalOp>(op);
  if (!eval)
    return emitArithmetic(op);

  const Formula formula = localize(eval.getFormula(), eval.getPositions());
  if (eval.getType().isInteger(1)) {
    Value condition = holds(formula);
    return condition ? condition : Scalar::integer(b, b.getI1Type(), 1);
  }
  if (!varies(formula))
    return context->index.emit(formula);
  return valueOf(formula, context->laneIndexType()).to(b.getI64Type());
}

Value Evaluator::emitArithmetic(Operation *op) {
  const bool isVector =
      llvm::any_of(op->getOperands(), [&](Value x) { return lanesOf(known.lookup(x)) > 1; });
  const Values operands = llvm::map_to_vector(
      op->getOperands(), [&](Value x) { return isVector ? Value(valueOf(x)) : known.lookup(x); });
  Operation *copy = context->b.insert(op->cloneWithoutRegions());
  copy->setOperands(operands);
  if (isVector)
    copy->getResult(0).setType(typeOf(op->getResult(0).getType(), lanes.count));
  return copy->getResult(0);
}

Formula Evaluator::localize(const Formula &formula, ValueRange positions) {
  SmallVector<std::optional<Formula>> bound(positions.size());
  return formula.substitute([&](const Atom &atom) -> std::optional<Formula> {
    if (atom.kind != Atom::Kind::variable)
      return std::nullopt;
    if (atom.id < FusionOp::kFirstPosition)
      return atom.id == FusionOp::kRow ? row : column;
    std::optional<Formula> &variable = bound[atom.id - FusionOp::kFirstPosition];
    if (!variable) {
      Value value = known.lookup(positions[atom.id - FusionOp::kFirstPosition]);
      const bool isVector = lanesOf(value) > 1;
      variable = isVector ? laneVariable(context->kernel, 0, atom.lhs)
                          : context->index.bind(value, atom.lhs);
      if (isVector && variable->asAtom())
        positionVectors[variable->asAtom()->id] = value;
    }
    return variable;
  });
}

bool Evaluator::isGathered(const Formula &formula) const {
  return llvm::any_of(positionVectors, [&](auto entry) { return formula.uses(entry.first); });
}

bool Evaluator::varies(const Formula &formula) const {
  return lanes.count > 1 && (formula.uses(lanes.variable()) || isGathered(formula));
}

std::optional<Formula> Evaluator::laneStep(const Formula &formula) const {
  return isGathered(formula) ? std::nullopt : slopeOf(formula, lanes.variable());
}

/// As at the joint of a concatenation whose parts are whole vectors.
bool Evaluator::changesBetweenVectors(const Formula &condition) const {
  const std::optional<Formula> step = laneStep(condition);
  if (!lanes.isAligned || (step != 1 && step != -1))
    return false;
  const Formula joint = step == 1 ? condition - lanes.place : condition + lanes.place + 1;
  return joint.knownDivisor() % lanes.count == 0;
}

Value Evaluator::holds(const Formula &formula) {
  if (!varies(formula) || formula.isNonNegative() || changesBetweenVectors(formula))
    return context->index.holds(formula);
  const Scalar value = valueOf(formula, context->laneIndexType());
  return value.like(0) <= value;
}

Scalar Evaluator::valueOf(const Formula &formula, Type type) {
  if (!varies(formula))
    return spread(context->b, context->index.emit(formula).to(type), lanes.count);
  // What is linear in the lane is the first lane's value plus a constant vector.
  if (const std::optional<Formula> step = laneStep(formula))
    return spread(context->b, context->index.emit(formula).to(type), lanes.count) +
           laneNumbers(context->b, type, lanes.count) * valueOf(*step, type);

  Formula uniform = formula;
  Scalar sum;
  for (const Formula::Term &term : formula.terms()) {
    const Formula whole = Formula::fromTerms({term}, 0);
    if (!varies(whole))
      continue;
    uniform = uniform - whole;
    Scalar product = valueOf(Formula(term.coefficient), type);
    for (const AtomRef &factor : term.factors)
      product = product * factorOf(factor, type);
    sum = sum ? sum + product : product;
  }
  return sum + valueOf(uniform, type);
}

Scalar Evaluator::factorOf(const AtomRef &factor, Type type) {
  const Atom &atom = *factor;
  if (atom.kind == Atom::Kind::variable && positionVectors.contains(atom.id))
    return Scalar(context->b, positionVectors[atom.id]).to(type);
  const Formula whole(factor);
  if (atom.kind == Atom::Kind::variable || !varies(whole))
    return valueOf(whole, type);
  const Scalar x = valueOf(atom.lhs, type);
  if (atom.kind == Atom::Kind::min)
    return minimum(x, valueOf(atom.rhs, type));
  if (atom.kind == Atom::Kind::max)
    return maximum(x, valueOf(atom.rhs, type));
  const Scalar divisor = valueOf(Formula::max(atom.rhs, 1), type);
  if (atom.lhs.isNonNegative())
    return x.with(x.asUnsigned() / divisor);
  const Scalar sign = apply<arith::ShRSIOp>(x, x.like(x.width() - 1));
  return sign ^ ((x ^ sign).asUnsigned() / divisor);
}

} // namespace solder::cpu
