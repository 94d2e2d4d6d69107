#include "passes/emit/KernelBuilder.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/SCF/IR/SCF.h>

using namespace mlir;

namespace solder {

Formula FormulaEmitter::bind(Value value, const Formula &extent) {
  size_t id = llvm::find(variables, value) - variables.begin();
  if (id == variables.size())
    variables.push_back(value);
  return Formula::variable(int(id), extent);
}

Value FormulaEmitter::remember(std::unordered_map<Formula, Value> Scope::*table, const Formula &key,
                               function_ref<Value()> compute) {
  for (Scope &scope : scopes)
    if (auto found = (scope.*table).find(key); found != (scope.*table).end())
      return found->second;
  Value value = compute();
  (scopes.back().*table)[key] = value;
  return value;
}

Scalar FormulaEmitter::emit(const Formula &formula) {
  return {b, remember(&Scope::values, formula, [&]() -> Value {
            if (formula.isConstant())
              return Scalar::integer(b, indexType, formula.constantTerm());
            if (formula.variables() == 0)
              return Scalar(b, sizeOf(formula)).to(indexType);
            if (formula.constantTerm() != 0)
              return emit(formula - formula.constantTerm()) + emit(formula.constantTerm());
            if (formula.terms().size() == 1)
              return emitTerm(formula.terms().front());
            // The newest variable is added last, so that the rest can leave its loop.
            const Formula::Term &newest =
                *std::ranges::max_element(formula.terms(), {}, [](const Formula::Term &term) {
                  return Formula::fromTerms({term}, 0).variables();
                });
            Formula last = Formula::fromTerms({newest}, 0);
            Scalar rest = emit(formula - last);
            return rest + emit(last);
          })};
}

Scalar FormulaEmitter::emitTerm(const Formula::Term &term) {
  const AtomRef &first = term.factors.front();
  Formula rest =
      Formula::fromTerms({{term.coefficient, {term.factors.begin() + 1, term.factors.end()}}}, 0);
  if (rest == 1)
    return emitAtom(*first);
  Scalar value = emit(Formula(first));
  return value * emit(rest);
}

Scalar FormulaEmitter::emitAtom(const Atom &atom) {
  if (atom.kind == Atom::Kind::variable)
    return Scalar(b, variables[atom.id]).to(indexType);
  Scalar x = emit(atom.lhs);
  if (atom.kind != Atom::Kind::quotient)
    return atom.kind == Atom::Kind::min ? minimum(x, emit(atom.rhs)) : maximum(x, emit(atom.rhs));
  if (atom.rhs.isConstant() && llvm::isPowerOf2_64(atom.rhs.constantTerm()))
    return apply<arith::ShRSIOp>(x, x.like(llvm::Log2_64(atom.rhs.constantTerm())));
  if (atom.lhs.isNonNegative())
    return divide(x, atom.rhs);
  // Below zero, x / d is ~(~x / d).
  Scalar sign = apply<arith::ShRSIOp>(x, x.like(x.width() - 1));
  return divide(x ^ sign, atom.rhs) ^ sign;
}

Scalar FormulaEmitter::divide(const Scalar &numerator, const Formula &divisor) {
  Formula positive = Formula::max(divisor, 1);
  if (divisor.isConstant() || numerator.width() == 64)
    return numerator.with(numerator.asUnsigned() / emit(positive));
  // With both below 2^31, n / d is n * ceil(2^62 / d) >> 62. The host works out the multiplier.
  Scalar magic(b, sizeOf(Formula((int64_t(1) << 62) - 1) / positive + 1), true);
  Scalar n = numerator.asUnsigned().to(b.getI64Type(), true);
  auto shifted = [](const Scalar &x, int bits) { return apply<arith::ShRUIOp>(x, x.like(bits)); };
  Scalar low = shifted(n * (magic & magic.like(0xffffffff)), 32);
  return shifted(n * shifted(magic, 32) + low, 30).to(indexType);
}

Value FormulaEmitter::holds(const Formula &formula) {
  if (formula.isNonNegative())
    return {};
  // Dividing by the common factor gives neighbouring lanes the same condition.
  int64_t common = (formula - formula.constantTerm()).knownDivisor();
  Formula reduced = common > 1 ? formula / common : formula;
  return remember(&Scope::conditions, reduced, [&]() -> Value {
    if ((reduced * -1 - 1).isNonNegative())
      return Scalar::integer(b, b.getI1Type(), 0);
    Formula varying = reduced - reduced.constantTerm();
    if (varying.terms().front().coefficient < 0)
      return emit(varying * -1) <= emit(reduced.constantTerm());
    return emit(-reduced.constantTerm()) <= emit(varying);
  });
}

void FormulaEmitter::nested(function_ref<void()> body) {
  OpBuilder::InsertionGuard guard(b);
  scopes.emplace_back();
  body();
  scopes.pop_back();
}

void FormulaEmitter::when(Value condition, function_ref<void()> body) {
  if (!condition)
    return body();
  auto branch = scf::IfOp::create(b, condition, /*withElseRegion=*/false);
  nested([&] {
    b.setInsertionPoint(branch.thenYield());
    body();
  });
}

SmallVector<Value> FormulaEmitter::loop(const Formula &trips, ValueRange initial, LoopBody body) {
  if (trips == 0)
    return initial;
  if (trips == 1)
    return body(0, initial);
  Value start = emit(0), stop = emit(trips), step = emit(1);
  auto loop = scf::ForOp::create(b, start, stop, step, initial,
                                 [](OpBuilder &, Location, Value, ValueRange) {});
  nested([&] {
    b.setInsertionPointToStart(loop.getBody());
    Formula trip = bind(loop.getInductionVar(), trips.upperBound());
    scf::YieldOp::create(b, body(trip, loop.getRegionIterArgs()));
  });
  return loop.getResults();
}

} // namespace solder
