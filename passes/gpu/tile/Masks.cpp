// A mask is judged for a whole patch by computing with intervals. For `j <= i` on rows 128 to 255
// and columns 0 to 127, j lies in [0, 127] and i in [128, 255], so it holds everywhere.

#include "passes/gpu/tile/Masks.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/IR/Matchers.h>

using namespace mlir;
using namespace solder::expr;

namespace solder::gpu {
namespace {

/// Takes one select off `masked.core`, if it is one that hides with `hidden`.
bool takeSelect(Masked &masked, double hidden) {
  auto choice = masked.core.getDefiningOp<arith::SelectOp>();
  if (!choice)
    return false;
  const bool shows = constantOf(choice.getFalseValue()) == hidden;
  if (!shows && constantOf(choice.getTrueValue()) != hidden)
    return false;
  masked.conditions.push_back({choice.getCondition(), shows});
  masked.core = shows ? choice.getTrueValue() : choice.getFalseValue();
  return true;
}

Value withoutRounding(Value x) {
  auto widening = x.getDefiningOp<arith::ExtFOp>();
  auto rounding = widening ? widening.getIn().getDefiningOp<arith::TruncFOp>() : nullptr;
  return rounding && rounding.getIn().getType() == x.getType() ? withoutRounding(rounding.getIn())
                                                               : x;
}

/// Takes off a positive constant factor or divisor, or a term that is either 0 or -inf.
bool takeArithmetic(Masked &masked) {
  constexpr double kLargestScale = 0x1p20;
  Operation *op = masked.core.getDefiningOp();
  if (!isa<arith::MulFOp, arith::DivFOp, arith::AddFOp>(op))
    return false;
  for (int side = isa<arith::DivFOp>(op) ? 1 : 0; side < 2; ++side) {
    if (isa<arith::AddFOp>(op)) {
      const Masked term = Masked::of(withoutRounding(op->getOperand(side)), -kInfinity);
      if (constantOf(term.core) != 0)
        continue;
      masked.conditions.append(term.conditions);
    } else {
      const double number = constantOf(op->getOperand(side)).value_or(0);
      const double scale = isa<arith::DivFOp>(op) ? masked.scale / number : masked.scale * number;
      if (!(scale > 1 / kLargestScale && scale < kLargestScale))
        continue;
      masked.scale = scale;
    }
    masked.core = op->getOperand(1 - side);
    return true;
  }
  return false;
}

/// A large penalty absorbs a score when their sum is rounded, which gives even weights to a row
/// that it hides wholly. So that rounding stays, unless the penalty is -inf.
Value withoutHarmlessRounding(Value x) {
  const Value wide = withoutRounding(x);
  Masked sum{wide};
  return isa<arith::AddFOp, arith::SubFOp>(wide.getDefiningOp()) && !takeArithmetic(sum) ? x : wide;
}

class Judge {
public:
  /// The bounds of an integer, as i64, or of a bool.
  struct Span {
    Scalar low, high;
    /// At least the size of both, which shows that nothing has wrapped around.
    double reach = 1;
  };

  Judge(TileBlock &block, const Patch &patch)
      : block(block), b(block.b), patch(patch), no(Scalar::integer(b, b.getI1Type(), 0)) {}

  /// Nothing if all that is known is its type.
  std::optional<Span> spanOf(Value x) {
    if (auto known = spans.find(x); known != spans.end())
      return known->second;
    std::optional<Span> span;
    if (isa<IntegerType>(x.getType()))
      span = isUniform(x) ? spanOfUniform(x) : spanOf(x.getDefiningOp());
    if (span && !x.getType().isInteger(1) &&
        span->reach >= std::ldexp(1, int(x.getType().getIntOrFloatBitWidth()) - 1))
      span.reset();
    return spans[x] = span;
  }

  /// False if some number that is known only now is too large to trust the spans.
  Value isSound;

private:
  static constexpr int kPlace = 1 << 20, kColumn = kPlace + 1;
  static constexpr double kLargestIndex = 0x1p40;

  bool isUniform(Value x) const {
    return !block.traits.of(x).column &&
           !(patch.rows && variesAlong(x, block.product.rows(), block.traits));
  }

  Span spanOfUniform(Value x) {
    block.body.evaluate(opsAfterProducts(x), patch.frame);
    const Scalar value(b, block.body.valueAt(x, patch.frame, patch.row, 0));
    if (value.isBool())
      return {value, value};
    const Scalar wide = value.to(b.getI64Type());
    if (APInt number; matchPattern(x, m_ConstantInt(&number)))
      return {wide, wide, std::abs(double(number.getSExtValue()))};
    const double reach = std::min(kLargestIndex, std::ldexp(1, int(value.width()) - 2));
    isSound = both(b, isSound, (wide.like(-reach) <= wide) & (wide <= wide.like(reach)));
    return {wide, wide, reach};
  }

  std::optional<Span> spanOf(Operation *op) {
    if (auto eval = dyn_cast<EvalOp>(op))
      return spanOf(eval);
    if (!isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp, arith::AddIOp, arith::SubIOp,
             arith::MulIOp, arith::CmpIOp, arith::ExtSIOp, arith::TruncIOp, math::AbsIOp>(op))
      return std::nullopt;
    const std::optional<Span> x = spanOf(op->getOperands().front());
    const std::optional<Span> y = spanOf(op->getOperands().back());
    if (op->getOperand(0).getType().isInteger(1)) {
      const Span unknown = {no, ~no};
      return x || y ? ofBools(op, x.value_or(unknown), y.value_or(unknown)) : std::nullopt;
    }
    if (!x || !y)
      return std::nullopt;
    if (auto comparison = dyn_cast<arith::CmpIOp>(op))
      return compare(comparison.getPredicate(), *x, *y);
    return op->getResult(0).getType().isInteger(1) ? std::nullopt : ofIntegers(op, *x, *y);
  }

  static std::optional<Span> ofBools(Operation *op, const Span &x, const Span &y) {
    if (isa<arith::AndIOp>(op))
      return Span{x.low & y.low, x.high & y.high};
    if (isa<arith::OrIOp>(op))
      return Span{x.low | y.low, x.high | y.high};
    if (isa<arith::XOrIOp>(op))
      return Span{(x.low & ~y.high) | (y.low & ~x.high), (x.high & ~y.low) | (y.high & ~x.low)};
    return std::nullopt;
  }

  static std::optional<Span> ofIntegers(Operation *op, const Span &x, const Span &y) {
    if (isa<arith::AddIOp>(op))
      return Span{x.low + y.low, x.high + y.high, x.reach + y.reach};
    if (isa<arith::SubIOp>(op))
      return Span{x.low - y.high, x.high - y.low, x.reach + y.reach};
    if (isa<arith::MulIOp>(op)) {
      const std::array all = {x.low * y.low, x.low * y.high, x.high * y.low, x.high * y.high};
      return Span{minimum(minimum(all[0], all[1]), minimum(all[2], all[3])),
                  maximum(maximum(all[0], all[1]), maximum(all[2], all[3])), x.reach * y.reach};
    }
    if (isa<math::AbsIOp>(op))
      return Span{maximum(maximum(x.low, negate(x.high)), x.low.like(0)),
                  maximum(negate(x.low), x.high), x.reach};
    return isa<arith::ExtSIOp, arith::TruncIOp>(op) ? std::optional(x) : std::nullopt;
  }

  static std::optional<Span> compare(arith::CmpIPredicate how, const Span &x, const Span &y) {
    using enum arith::CmpIPredicate;
    if (how == sgt || how == sge)
      return compare(how == sgt ? slt : sle, y, x);
    if (how == slt)
      return Span{x.high < y.low, x.low < y.high};
    if (how == sle)
      return Span{x.high <= y.low, x.low <= y.high};
    if (how != eq && how != ne)
      return std::nullopt;
    const Scalar always = (x.high <= y.low) & (y.high <= x.low);
    const Scalar ever = (x.low <= y.high) & (y.low <= x.high);
    return how == eq ? Span{always, ever} : Span{~ever, ~always};
  }

  std::optional<Span> spanOf(EvalOp eval) {
    Formula row = patch.frame.rows[patch.row];
    Formula place = Formula::variable(kPlace, block.product.rows().extent());
    for (const Digit &digit : patch.rows ? block.product.rows().digits : SmallVector<Digit>()) {
      row = row + place % digit.extent * digit.weight;
      place = place / digit.extent;
    }
    const Formula formula =
        substitute(eval.getFormula(), {row, Formula::variable(kColumn, block.traits.columns)});
    const auto bounds = eval.getPositions().empty() ? boundsOf(formula) : std::nullopt;
    if (!bounds)
      return std::nullopt;
    const Scalar low = block.index.emit(bounds->first).to(b.getI64Type());
    const Scalar high = block.index.emit(bounds->second).to(b.getI64Type());
    if (eval.getType().isInteger(1))
      return Span{low.like(0) <= low, high.like(0) <= high};
    auto reachOf = [](const Formula &x) {
      return x.isConstant() ? std::abs(double(x.constantTerm())) : kLargestIndex;
    };
    return Span{low, high, std::max(reachOf(formula.lowerBound()), reachOf(formula.upperBound()))};
  }

  using Bounds = std::optional<std::pair<Formula, Formula>>;

  static bool varies(const Formula &x) { return x.uses(kPlace) || x.uses(kColumn); }

  Bounds boundsOf(const Formula &formula) const {
    if (!varies(formula))
      return {{formula, formula}};
    Formula low = formula.constantTerm(), high = low;
    for (const Formula::Term &term : formula.terms()) {
      Formula fixed = 1;
      Bounds moving;
      for (const AtomRef &atom : term.factors) {
        if (!varies(Formula(atom)))
          fixed = fixed * Formula(atom);
        else if (moving || !(moving = boundsOf(*atom)))
          return std::nullopt;
      }
      if (moving && !fixed.isNonNegative())
        return std::nullopt;
      const auto [least, most] = moving.value_or(std::pair<Formula, Formula>(1, 1));
      low = low + fixed * (term.coefficient > 0 ? least : most) * term.coefficient;
      high = high + fixed * (term.coefficient > 0 ? most : least) * term.coefficient;
    }
    return {{low, high}};
  }

  Bounds boundsOf(const Atom &atom) const {
    if (atom.kind == Atom::Kind::variable)
      return atom.id == kPlace ? patch.rows : std::pair(patch.firstColumn, patch.lastColumn);
    const Bounds x = boundsOf(atom.lhs), y = boundsOf(atom.rhs);
    if (!x || !y)
      return std::nullopt;
    if (atom.kind == Atom::Kind::quotient)
      return {{x->first / atom.rhs, x->second / atom.rhs}};
    const auto pick = atom.kind == Atom::Kind::min ? Formula::min : Formula::max;
    return {{pick(x->first, y->first), pick(x->second, y->second)}};
  }

  TileBlock &block;
  Emitter &b;
  const Patch &patch;
  const Scalar no;
  DenseMap<Value, std::optional<Span>> spans;
};

} // namespace

std::optional<double> constantOf(Value x) {
  if (APFloat number(0.0); matchPattern(x, m_ConstantFloat(&number)))
    return number.convertToDouble();
  if (!isa<arith::ExtFOp, arith::TruncFOp>(x.getDefiningOp()))
    return std::nullopt;
  const std::optional<double> source = constantOf(x.getDefiningOp()->getOperand(0));
  return source ? std::optional(FloatAttr::get(x.getType(), *source).getValueAsDouble()) : source;
}

Masked Masked::of(Value x, double hidden) {
  Masked masked{x};
  while (takeSelect(masked, hidden)) {
  }
  return masked;
}

Masked Masked::ofScore(Value score) {
  Masked masked{withoutHarmlessRounding(score)};
  while (takeSelect(masked, -kInfinity) || takeArithmetic(masked))
    masked.core = withoutHarmlessRounding(masked.core);
  return masked;
}

SmallVector<Operation *> Masked::conditionOps() const {
  return opsAfterProducts(llvm::map_to_vector(conditions, [](Condition x) { return x.value; }));
}

Value Masked::showsAt(TileBlock &block, const Frame &frame, size_t row, size_t column) const {
  Value all;
  for (const auto [value, shows] : conditions) {
    const Scalar holds(block.b, block.body.valueAt(value, frame, row, column));
    all = both(block.b, all, shows ? holds : ~holds);
  }
  return all;
}

Verdict judge(TileBlock &block, const Masked &masked, const Patch &patch) {
  Emitter &b = block.b;
  Judge judge(block, patch);
  Verdict verdict;
  for (const auto [value, shows] : masked.conditions) {
    const std::optional<Judge::Span> span = judge.spanOf(value);
    if (span)
      verdict.showsAny = both(b, verdict.showsAny, shows ? span->high : ~span->low);
    verdict.showsAll = both(b, verdict.showsAll,
                            !span   ? Scalar::integer(b, b.getI1Type(), 0)
                            : shows ? span->low
                                    : ~span->high);
  }
  if (judge.isSound && verdict.showsAny) {
    verdict.showsAny = Scalar(b, verdict.showsAny) | ~Scalar(b, judge.isSound);
    verdict.showsAll = both(b, verdict.showsAll, judge.isSound);
  }
  return verdict;
}

} // namespace solder::gpu
