#include "passes/gpu/product/Halves.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>
#include <mlir/IR/Matchers.h>

using namespace mlir;

namespace solder::gpu {
namespace {

constexpr int kFieldBits = 16;
constexpr int64_t kFieldMask = 0xffff, kBothFields = 0x10001;

std::optional<int64_t> integerOf(Value x) {
  APInt number;
  return matchPattern(x, m_ConstantInt(&number)) ? number.tryZExtValue() : std::nullopt;
}

std::optional<APFloat> realOf(Value x) {
  APFloat number(0.0);
  return matchPattern(x, m_ConstantFloat(&number)) ? std::optional(number) : std::nullopt;
}

/// Nothing if that changes the number.
std::optional<APFloat> converted(APFloat number, Type format) {
  bool isInexact = false;
  number.convert(cast<FloatType>(format).getFloatSemantics(), APFloat::rmNearestTiesToEven,
                 &isInexact);
  return isInexact && !number.isNaN() ? std::nullopt : std::optional(number);
}

Scalar at(Value x, const Halves::Pair &pair, size_t column) {
  return {pair.kernel.b, pair.body.valueAt(x, pair.frame, pair.row, column)};
}

/// Converts `x` at each point, and joins the two.
Scalar joined(Value x, const Halves::Pair &pair, Type type) {
  const Scalar low = at(x, pair, pair.low).asUnsigned().to(type);
  const Scalar high = at(x, pair, pair.high).asUnsigned().to(type);
  return {pair.kernel.b, kernel::JoinPairOp::create(pair.kernel.b, low, high)};
}

/// What a select gives at both points, where their places decide it; else null.
Value chosenBy(arith::SelectOp select, const Halves::Pair &pair) {
  const std::optional<int64_t> low = integerOf(at(select.getCondition(), pair, pair.low));
  if (!low || low != integerOf(at(select.getCondition(), pair, pair.high)))
    return {};
  return *low != 0 ? select.getTrueValue() : select.getFalseValue();
}

} // namespace

Halves::Halves(Type format)
    : format(format), limit(int64_t(1) << (cast<FloatType>(format).getFPMantissaWidth() - 1)) {}

std::optional<Halves::Range> Halves::rangeOf(Value x) {
  if (auto known = ranges.find(x); known != ranges.end())
    return known->second;
  std::optional<Range> range = findRange(x.getDefiningOp());
  if (x.getType().isInteger()) {
    const unsigned width = x.getType().getIntOrFloatBitWidth();
    if (!range && width <= kFieldBits)
      range = Range{0, int64_t(llvm::maxUIntN(width))};
    if (range && range->high > kFieldMask)
      range.reset();
  } else if (range && std::max(-range->low, range->high) > 2 * limit) {
    range.reset(); // It might have been rounded.
  }
  return ranges[x] = range;
}

std::optional<Halves::Range> Halves::findRange(Operation *op) {
  using Result = std::optional<Range>;
  auto operand = [&](int number) { return rangeOf(op->getOperand(number)); };
  auto isNonNegative = [&](Result x) {
    return x && x->high <= llvm::maxIntN(op->getOperand(0).getType().getIntOrFloatBitWidth());
  };
  return llvm::TypeSwitch<Operation *, Result>(op)
      .Case([&](arith::ConstantOp constant) -> Result {
        if (std::optional<int64_t> number = integerOf(constant); number && *number >= 0)
          return Range{*number, *number};
        const std::optional<APFloat> real = realOf(constant);
        if (!real || !real->isInteger() || real->isNegZero() ||
            std::abs(real->convertToDouble()) > kFieldMask)
          return std::nullopt;
        return Range{int64_t(real->convertToDouble()), int64_t(real->convertToDouble())};
      })
      .Case([&](arith::AndIOp) -> Result {
        const Result a = operand(0), b = operand(1);
        return a && b   ? Range{0, std::min(a->high, b->high)}
               : a || b ? Result({0, (a ? a : b)->high})
                        : std::nullopt;
      })
      .Case([&](arith::ShRUIOp shift) -> Result {
        const Result x = operand(0);
        const std::optional<int64_t> bits = integerOf(shift.getRhs());
        return x && bits && *bits < kFieldBits ? Result({0, x->high >> *bits}) : std::nullopt;
      })
      .Case([&](arith::SelectOp) -> Result {
        const Result a = operand(1), b = operand(2);
        return a && b ? Result({std::min(a->low, b->low), std::max(a->high, b->high)})
                      : std::nullopt;
      })
      .Case<arith::AddFOp, arith::SubFOp>([&](auto) -> Result {
        const Result a = operand(0), b = operand(1);
        if (!a || !b)
          return std::nullopt;
        return isa<arith::AddFOp>(op) ? Range{a->low + b->low, a->high + b->high}
                                      : Range{a->low - b->high, a->high - b->low};
      })
      .Case<arith::ExtUIOp, arith::UIToFPOp, arith::ExtFOp>([&](auto) { return operand(0); })
      .Case<arith::ExtSIOp, arith::SIToFPOp>(
          [&](auto) { return isNonNegative(operand(0)) ? operand(0) : std::nullopt; })
      .Case([&](arith::TruncFOp rounding) {
        return rounding.getType() == format ? operand(0) : std::nullopt;
      })
      .Default(Result());
}

bool Halves::fits(Value x) {
  if (auto known = fitting.find(x); known != fitting.end())
    return known->second;
  auto decide = [&] {
    if (auto widening = x.getDefiningOp<arith::ExtFOp>())
      return widening.getIn().getType() == format || expr::bytesOf(widening.getIn().getType()) == 1;
    if (auto select = x.getDefiningOp<arith::SelectOp>())
      return fits(select.getTrueValue()) && fits(select.getFalseValue());
    if (isa<arith::SIToFPOp, arith::UIToFPOp>(x.getDefiningOp()) &&
        expr::bytesOf(x.getDefiningOp()->getOperand(0).getType()) == 1)
      return true;
    const std::optional<APFloat> number = realOf(x);
    return number ? converted(*number, format).has_value() : rangeOf(x).has_value();
  };
  const bool result = x.getType().isF32() && decide();
  return fitting[x] = result;
}

std::optional<Halves::Shifted> Halves::asShifted(Value x) {
  Operation *op = x.getDefiningOp();
  if (!rangeOf(x))
    return std::nullopt;
  if (isa<arith::UIToFPOp, arith::SIToFPOp>(op)) {
    const std::optional<Range> range = rangeOf(x);
    return range && range->high < limit ? std::optional(Shifted{op->getOperand(0), 0})
                                        : std::nullopt;
  }
  if (isa<arith::ExtFOp, arith::TruncFOp>(op))
    return asShifted(op->getOperand(0));
  if (!isa<arith::AddFOp, arith::SubFOp>(op))
    return std::nullopt;
  std::optional<Shifted> inner = asShifted(op->getOperand(0));
  const std::optional<Range> step = rangeOf(op->getOperand(1));
  if (!inner || !step || step->low != step->high)
    return std::nullopt;
  inner->less += isa<arith::SubFOp>(op) ? step->low : -step->low;
  return std::abs(inner->less) <= limit ? inner : std::nullopt;
}

/// An f32 has over twice the digits of either format, so rounding through it changes nothing.
bool Halves::isOnHalves(Operation *op) {
  return isa<arith::AddFOp, arith::SubFOp, arith::MulFOp>(op) && fits(op->getOperand(0)) &&
         fits(op->getOperand(1));
}

bool Halves::unpacks(Value x) {
  constexpr size_t kMostOps = 32;
  SmallVector<Value> found = {x};
  for (size_t i = 0; i < std::min(found.size(), kMostOps); ++i) {
    if (asShifted(found[i]))
      return true;
    if (!found[i].getDefiningOp<expr::ReadOp>())
      llvm::append_range(found, found[i].getDefiningOp()->getOperands());
  }
  return false;
}

Scalar Halves::twice(Emitter &b, double number) const {
  const APInt bits = cast<FloatAttr>(b.getFloatAttr(format, number)).getValue().bitcastToAPInt();
  return Scalar::integer(b, b.getI32Type(), int64_t(bits.getZExtValue()) * kBothFields);
}

Halves::Fields Halves::fieldsOf(Value x, const Pair &pair) {
  Emitter &b = pair.kernel.b;
  Operation *op = x.getDefiningOp();
  if (auto select = dyn_cast<arith::SelectOp>(op))
    if (Value chosen = chosenBy(select, pair))
      return fieldsOf(chosen, pair);
  if (isa<arith::ExtUIOp>(op))
    return fieldsOf(op->getOperand(0), pair);
  const std::optional<int64_t> constant =
      isa<arith::AndIOp, arith::ShRUIOp>(op) ? integerOf(op->getOperand(1)) : std::nullopt;
  if (constant && isa<arith::AndIOp>(op)) {
    Fields fields = fieldsOf(op->getOperand(0), pair);
    fields.mask &= *constant;
    return fields;
  }
  if (constant && uint64_t(*constant) < kFieldBits && rangeOf(op->getOperand(0))) {
    const Fields fields = fieldsOf(op->getOperand(0), pair);
    return {fields.word, fields.shift + int(*constant), fields.mask >> *constant};
  }

  // Bytes that were loaded two apart are in their fields already.
  auto low = Value(at(x, pair, pair.low)).getDefiningOp<vector::ExtractOp>();
  auto high = Value(at(x, pair, pair.high)).getDefiningOp<vector::ExtractOp>();
  const int64_t place = low ? low.getStaticPosition()[0] : 0;
  if (!x.getType().isInteger(8) || !low || !high || low.getSource() != high.getSource() ||
      place % 4 >= 2 || high.getStaticPosition()[0] != place + 2)
    return {joined(x, pair, b.getI16Type()), 0, kFieldMask};
  const auto words =
      VectorType::get(low.getSourceVectorType().getNumElements() / 4, b.getI32Type());
  const Value all = vector::BitCastOp::create(b, words, low.getSource());
  return {{b, vector::ExtractOp::create(b, all, place / 4)}, int(place % 4) * 8, UINT8_MAX};
}

Value Halves::roundedWordOf(Value x, const Pair &pair) {
  Emitter &b = pair.kernel.b;
  Operation *op = x.getDefiningOp();
  if (!isOnHalves(op))
    return joined(x, pair, format);
  const Value lhs = wordOf(op->getOperand(0), pair);
  Scalar rhs(b, wordOf(op->getOperand(1), pair));
  if (isa<arith::MulFOp>(op))
    return kernel::MultiplyPairOp::create(b, format, lhs, rhs);
  if (isa<arith::SubFOp>(op))
    rhs = rhs ^ twice(b, -0.0);
  return kernel::AddPairOp::create(b, format, lhs, rhs);
}

Value Halves::wordOf(Value x, const Pair &pair) {
  Emitter &b = pair.kernel.b;
  // An integer in the last places of `limit` is added to it, with no conversion.
  if (const std::optional<Shifted> shifted = asShifted(x)) {
    const auto [word, shift, mask] = fieldsOf(shifted->integer, pair);
    const Scalar integers = apply<arith::ShRUIOp>(word, word.like(mask == 0 ? 0 : shift)) &
                            Scalar::integer(b, word.type(), mask * kBothFields);
    const Scalar raised = integers | twice(b, double(limit));
    return kernel::AddPairOp::create(b, format, raised, twice(b, -double(limit + shifted->less)));
  }
  if (auto select = x.getDefiningOp<arith::SelectOp>())
    if (Value chosen = chosenBy(select, pair))
      return wordOf(chosen, pair);
  auto widening = x.getDefiningOp<arith::ExtFOp>();
  if (!widening || widening.getIn().getType() != format)
    return joined(x, pair, format);
  if (auto rounding = widening.getIn().getDefiningOp<arith::TruncFOp>())
    return roundedWordOf(rounding.getIn(), pair);
  return joined(widening.getIn(), pair, format);
}

} // namespace solder::gpu
