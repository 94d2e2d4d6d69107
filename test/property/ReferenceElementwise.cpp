#include "test/property/Reference.h"

#include <algorithm>

namespace solder::reference {
namespace {

using Values = std::array<Number, 3>;
using Cells = std::array<Cell, 3>;
/// Gives nothing where the result is left open.
using Function = std::optional<Number> (*)(Number x, Number y, Number z, DType dtype);

enum Trait : unsigned {
  kReal = 1,         ///< Integers become f32.
  kPredicate = 2,    ///< Gives bool.
  kLogical = 4,      ///< Takes its operands as bool.
  kNoBool = 8,       ///< Refuses bool.
  kNoFloat = 16,     ///< Refuses floats.
  kRounds = 32,      ///< Is correctly rounded.
  kApproximate = 64, ///< Is within the documented tolerance.
  kPoles = 128,      ///< Has poles or jumps, near which the ends of an interval don't bound it.
  kPeriodic = 256,   ///< The same, for any wide interval.
  kEquality = 512,   ///< Changes at a single point.
  kSteps = 1024,     ///< Gives a number, but sees 16-bit operands rounded, as a predicate does.
};
constexpr unsigned kFunction = kReal | kApproximate;

struct Rule {
  size_t arity;
  unsigned traits;
  Function function;
};

Number extremum(Number x, Number y, bool takesX) {
  return std::isnan(x) || std::isnan(y) ? NAN : takesX ? x : y;
}
Number larger(Number x, Number y) { return extremum(x, y, x > y); }
Number smaller(Number x, Number y) { return extremum(x, y, x < y); }

std::optional<Number> unless(bool isOpen, Number value) {
  return isOpen ? std::nullopt : std::optional(value);
}

/// Python's remainder. `fmod` is exact, for 64-bit integers too.
std::optional<Number> modulo(Number x, Number y, DType dtype) {
  if (y == 0 || std::isinf(x) || std::isinf(y))
    return unless(isFloat(dtype), 0);
  const Number rest = std::fmod(x, y);
  return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

std::optional<Number> flooredQuotient(Number x, Number y, DType dtype) {
  if (!isFloat(dtype) && y != 0) {
    const auto a = static_cast<__int128>(x), b = static_cast<__int128>(y);
    return wrapped(uint64_t(a / b - (a % b != 0 && (a < 0) != (b < 0))), dtype);
  }
  const std::optional<Number> rest = modulo(x, y, dtype);
  if (!rest || y == 0)
    return rest;
  return unless(std::abs(x / y) > 1e6, std::rint((x - *rest) / y));
}

std::optional<Number> power(Number x, Number y, DType dtype) {
  if (isFloat(dtype))
    return unless(x == 0 && y < 0, std::pow(x, y));
  uint64_t result = 1, factor = bitsOf(x);
  for (uint64_t exponent = bitsOf(y); exponent != 0; exponent /= 2, factor *= factor)
    result *= exponent % 2 ? factor : 1;
  return unless(y < 0, wrapped(result, dtype));
}

/// By bisection. The result is between a half of `x` and eight times it.
Number inverseErf(Number x) {
  const Number size = std::abs(x);
  if (!(size < 1))
    return size == 1 ? x * INFINITY : NAN;
  Number low = size / 2, high = size * 8;
  for (int step = 0; step < 60; ++step) {
    const Number middle = (low + high) / 2;
    const bool isShort = size < 0.5 ? std::erf(middle) < size : std::erfc(middle) > 1 - size;
    (isShort ? low : high) = middle;
  }
  return std::copysign(low, x);
}

/// Near its negative roots, only the absolute error is bounded.
std::optional<Number> logGamma(Number x) {
  const Number value = std::lgamma(x);
  return unless(x < 0 && std::abs(value) < 1e-2, value);
}

Number productPlus(Number x, Number y, Number z, DType dtype) {
  return isFloat(dtype) ? std::fma(x, y, z) : wrapped(bitsOf(x) * bitsOf(y) + bitsOf(z), dtype);
}

Number shifted(Number x, Number count, DType dtype, bool isLeft) {
  if (count < 0 || count >= 8 * bytesOf(dtype))
    return !isLeft && x < 0 ? -1 : 0;
  return isLeft ? wrapped(bitsOf(x) << int(count), dtype) : std::floor(std::ldexp(x, -int(count)));
}

#define BODY(expression)                                                                           \
  []([[maybe_unused]] Number x, [[maybe_unused]] Number y, [[maybe_unused]] Number z,              \
     [[maybe_unused]] DType dtype) -> std::optional<Number> { return (expression); }
#define ON_BITS(a, op, b) wrapped(bitsOf(a) op bitsOf(b), dtype)
#define ARITHMETIC(a, op, b) BODY(isFloat(dtype) ? (a)op(b) : ON_BITS(a, op, b))

// The sign of a zero isn't tracked, so whatever depends on it is left open.
const std::map<std::string, Rule> kRules = {
    {"abs", {1, kNoBool, BODY(isFloat(dtype) || x >= 0 ? std::abs(x) : ON_BITS(0, -, x))}},
    {"negative", {1, kNoBool, ARITHMETIC(0, -, x)}},
    {"sign", {1, kNoBool | kSteps, BODY(unless(std::isnan(x), (x > 0) - (x < 0)))}},
    {"square", {1, kNoBool | kRounds, ARITHMETIC(x, *, x)}},
    {"sqrt", {1, kReal | kRounds, BODY(std::sqrt(x))}},
    {"rsqrt", {1, kFunction | kPoles, BODY(unless(x == 0, 1 / std::sqrt(x)))}},
    {"reciprocal", {1, kReal | kRounds | kPoles, BODY(unless(x == 0, 1 / x))}},
    {"exp", {1, kFunction, BODY(std::exp(x))}},
    {"expm1", {1, kFunction, BODY(std::expm1(x))}},
    {"log", {1, kFunction, BODY(std::log(x))}},
    {"log1p", {1, kFunction, BODY(std::log1p(x))}},
    {"log2", {1, kFunction, BODY(std::log2(x))}},
    {"sin", {1, kFunction | kPeriodic, BODY(std::sin(x))}},
    {"cos", {1, kFunction | kPeriodic, BODY(std::cos(x))}},
    {"tan", {1, kFunction | kPeriodic | kPoles, BODY(std::tan(x))}},
    {"exp2", {1, kFunction, BODY(std::exp2(x))}},
    {"log10", {1, kFunction, BODY(std::log10(x))}},
    {"asin", {1, kFunction, BODY(std::asin(x))}},
    {"acos", {1, kFunction, BODY(std::acos(x))}},
    {"atan", {1, kFunction, BODY(std::atan(x))}},
    {"sinh", {1, kFunction, BODY(std::sinh(x))}},
    {"cosh", {1, kFunction, BODY(std::cosh(x))}},
    {"asinh", {1, kFunction, BODY(std::asinh(x))}},
    {"acosh", {1, kFunction, BODY(std::acosh(x))}},
    {"atanh", {1, kFunction, BODY(std::atanh(x))}},
    {"tanh", {1, kFunction, BODY(std::tanh(x))}},
    {"erf", {1, kFunction, BODY(std::erf(x))}},
    {"erfc", {1, kFunction, BODY(std::erfc(x))}},
    {"erfinv", {1, kFunction, BODY(inverseErf(x))}},
    {"lgamma", {1, kFunction | kPeriodic | kPoles, BODY(logGamma(x))}},
    {"sigmoid", {1, kFunction, BODY(1 / (1 + std::exp(-x)))}},
    {"floor", {1, kNoBool | kSteps, BODY(std::floor(x))}},
    {"ceil", {1, kNoBool | kSteps, BODY(std::ceil(x))}},
    {"round", {1, kNoBool | kSteps, BODY(std::rint(x))}},
    {"trunc", {1, kNoBool | kSteps, BODY(std::trunc(x))}},
    {"isnan", {1, kPredicate, BODY(std::isnan(x))}},
    {"isinf", {1, kPredicate, BODY(std::isinf(x))}},
    {"isfinite", {1, kPredicate, BODY(std::isfinite(x))}},
    {"logical_not", {1, kLogical, BODY(x == 0)}},
    {"bitwise_invert",
     {1, kNoFloat, BODY(dtype == DType::boolean ? x == 0 : wrapped(~bitsOf(x), dtype))}},
    {"add", {2, kRounds, ARITHMETIC(x, +, y)}},
    {"subtract", {2, kNoBool | kRounds, ARITHMETIC(x, -, y)}},
    {"multiply", {2, kRounds, ARITHMETIC(x, *, y)}},
    {"divide", {2, kReal | kRounds | kPoles, BODY(unless(y == 0, x / y))}},
    {"floor_divide", {2, kNoBool | kSteps | kPoles, BODY(flooredQuotient(x, y, dtype))}},
    {"remainder", {2, kNoBool | kSteps | kRounds | kPeriodic | kPoles, BODY(modulo(x, y, dtype))}},
    {"fmod",
     {2, kNoBool | kSteps | kPeriodic | kPoles,
      BODY(isFloat(dtype) || y != 0 ? std::fmod(x, y) : 0)}},
    {"pow", {2, kNoBool | kApproximate | kPoles, BODY(power(x, y, dtype))}},
    {"atan2", {2, kFunction | kPoles, BODY(unless(x == 0 && y <= 0, std::atan2(x, y)))}},
    {"copysign", {2, kReal | kPoles, BODY(unless(y == 0 || std::isnan(y), std::copysign(x, y)))}},
    {"maximum", {2, 0, BODY(larger(x, y))}},
    {"minimum", {2, 0, BODY(smaller(x, y))}},
    {"equal", {2, kPredicate | kEquality, BODY(x == y)}},
    {"not_equal", {2, kPredicate | kEquality, BODY(x != y)}},
    {"less", {2, kPredicate, BODY(x < y)}},
    {"less_equal", {2, kPredicate, BODY(x <= y)}},
    {"greater", {2, kPredicate, BODY(x > y)}},
    {"greater_equal", {2, kPredicate, BODY(x >= y)}},
    {"logical_and", {2, kLogical, BODY(x != 0 && y != 0)}},
    {"logical_or", {2, kLogical, BODY(x != 0 || y != 0)}},
    {"logical_xor", {2, kLogical, BODY(x != y)}},
    {"bitwise_and", {2, kNoFloat, BODY(ON_BITS(x, &, y))}},
    {"bitwise_or", {2, kNoFloat, BODY(ON_BITS(x, |, y))}},
    {"bitwise_xor", {2, kNoFloat, BODY(ON_BITS(x, ^, y))}},
    {"bitwise_left_shift", {2, kNoFloat | kNoBool, BODY(shifted(x, y, dtype, true))}},
    {"bitwise_right_shift", {2, kNoFloat | kNoBool, BODY(shifted(x, y, dtype, false))}},
    {"clip", {3, 0, BODY(smaller(larger(x, y), z))}},
    {"fma", {3, kNoBool | kRounds, BODY(productPlus(x, y, z, dtype))}},
};

/// How far the result moves as the operands go to the corners of their intervals. NaN if that says
/// nothing about the points in between.
double spreadOf(const Rule &rule, const Cells &cells, Number centre, DType dtype) {
  const double slack = cells[0].error + cells[1].error + cells[2].error;
  if (slack == 0)
    return 0;
  const Number period = rule.arity == 2 ? std::abs(cells[1].value) : 1;
  if ((rule.traits & kEquality && std::abs(cells[0].value - cells[1].value) <= slack) ||
      (rule.traits & kPeriodic && slack > 1e-3 * period) ||
      // A power of a negative number exists only where the exponent is an integer.
      (rule.traits & kPoles && !std::isfinite(centre) && cells[1].error > 0))
    return NAN;
  Number spread = 0;
  for (unsigned corner = 0; corner < 1U << rule.arity; ++corner) {
    Values at;
    for (size_t i = 0; i < at.size(); ++i)
      at[i] = corner >> i & 1 ? cells[i].high() : cells[i].low();
    const std::optional<Number> moved = rule.function(at[0], at[1], at[2], dtype);
    if (!moved || std::isnan(*moved) != std::isnan(centre))
      return NAN;
    if (*moved != centre && !std::isnan(centre))
      spread = std::max(spread, std::abs(*moved - centre));
  }
  return rule.traits & kPoles && spread > std::abs(centre) / 4 ? NAN : double(spread);
}

Cell apply(const Rule &rule, const Cells &cells, DType dtype, DType resultType) {
  if (!std::ranges::all_of(cells, &Cell::isKnown))
    return kUnknown;
  const std::optional<Number> centre =
      rule.function(cells[0].value, cells[1].value, cells[2].value, dtype);
  const double spread = centre ? spreadOf(rule, cells, *centre, dtype) : NAN;
  if (!std::isfinite(spread) || (!isFloat(resultType) && spread > 0))
    return kUnknown;
  if (!isFloat(resultType))
    return {*centre};
  if (rule.traits & kApproximate)
    return inexact(*centre, spread * (1 + toleranceOf(dtype)), toleranceOf(dtype), dtype);
  // A long double can't tell whether a sum or a product of doubles was exact.
  if (rule.traits & kRounds && (spread > 0 || *centre != float(*centre) || dtype == DType::f64))
    return inexact(*centre, spread * (1 + epsilonOf(dtype)), epsilonOf(dtype), dtype);
  return inexact(*centre, spread, 0, dtype);
}

Index commonShape(const Operands &operands) {
  Index shape;
  for (const Array *operand : operands)
    shape = broadcast(shape, operand->shape);
  return shape;
}

Array where(const Operands &operands) {
  if (operands[0]->dtype != DType::boolean)
    throw Refused("the condition is not bool");
  const DType dtype = promote({operands[1], operands[2]});
  return Array::build(dtype, commonShape(operands), [&](const Index &index) {
    const Cell &condition = operands[0]->at(index);
    const Cell &chosen = operands[condition.value != 0 ? 1 : 2]->at(index);
    return condition.isKnown() ? converted(chosen, dtype) : kUnknown;
  });
}

} // namespace

std::vector<std::string> elementwiseOps(size_t arity) {
  std::vector<std::string> names;
  for (const auto &[name, rule] : kRules)
    if (rule.arity == arity)
      names.push_back(name);
  return names;
}

std::optional<Array> applyElementwise(const std::string &op, const Operands &operands) {
  if (op == "where")
    return where(operands);
  const auto found = kRules.find(op);
  if (found == kRules.end())
    return std::nullopt;
  const Rule &rule = found->second;
  DType dtype = rule.traits & kLogical ? DType::boolean : promote(operands);
  if ((rule.traits & kNoBool && dtype == DType::boolean) ||
      (rule.traits & kNoFloat && isFloat(dtype)))
    throw Refused(op + " is not defined for this dtype");
  if (rule.traits & kReal && !isFloat(dtype))
    dtype = DType::f32;
  const DType resultType = rule.traits & kPredicate ? DType::boolean : dtype;
  const bool decides = rule.traits & (kPredicate | kLogical | kSteps);
  return Array::build(resultType, commonShape(operands), [&](const Index &index) {
    Cells cells;
    for (size_t i = 0; i < operands.size(); ++i) {
      const Cell &cell = operands[i]->at(index);
      cells[i] = decides ? decidedOn(cell, operands[i]->dtype, dtype) : converted(cell, dtype);
    }
    return apply(rule, cells, dtype, resultType);
  });
}

Array cast(const Array &x, DType dtype) {
  // A float saturates as it becomes an integer, and an integer wraps.
  const DType operandType = isFloat(x.dtype) && dtype != DType::boolean ? x.dtype : dtype;
  return Array::build(dtype, x.shape, [&](const Index &index) {
    const Cell &cell = x.at(index);
    return stored(isFloat(dtype) ? converted(cell, dtype) : decidedOn(cell, x.dtype, operandType),
                  dtype);
  });
}

} // namespace solder::reference
