#pragma once

// The ops, and what their tables declare of them. Code asks these questions rather than list ops,
// so that a new row is handled as the others are.

#include <cstddef>
#include <cstdint>

namespace solder::trace {

/// The enumerators are spelled as in a trace file.
enum class Op : uint8_t {
#define SOLDER_ELEMENTWISE(name, ...) name,
#include <solder/elementwise.def>
#define SOLDER_OP(name, ...) name,
#include <solder/ops.def>
  input,
  constant,
};

/// Up to `cast`, an element needs only the same element of each argument.
enum class Family : uint8_t {
  elementwise,
  source,
  cast,
  view,
  gather,
  reduction,
  product,
  scan,
  scatter,
  selection
};

inline constexpr Family kFamilies[] = {
#define SOLDER_ELEMENTWISE(...) Family::elementwise,
#include <solder/elementwise.def>
#define SOLDER_OP(name, summary, family, ...) Family::family,
#include <solder/ops.def>
    Family::source, Family::source};
constexpr Family familyOf(Op op) { return kFamilies[size_t(op)]; }
constexpr bool isElementwise(Op op) { return familyOf(op) == Family::elementwise; }
constexpr bool isReduction(Op op) { return familyOf(op) == Family::reduction; }
constexpr bool isProduct(Op op) { return familyOf(op) == Family::product; }
/// Whether it is a scan, a scatter or a selection, each of which goes over all of its arguments.
constexpr bool isOrdering(Op op) { return familyOf(op) > Family::product; }

/// How an elementwise op's dtypes follow from its operands'; see elementwise.def.
enum class TypeRule : uint8_t { same, numeric, real, predicate, logical, bitwise, shift, select };

inline constexpr TypeRule kTypeRules[] = {
#define SOLDER_ELEMENTWISE(name, summary, arity, rule, ...) TypeRule::rule,
#include <solder/elementwise.def>
};
/// The op must be elementwise.
constexpr TypeRule typeRuleOf(Op op) { return kTypeRules[size_t(op)]; }
/// Whether its first argument is a condition, which gives the second where it is true and the third
/// elsewhere. What it doesn't choose is discarded, with any fault in it.
constexpr bool isChoice(Op op) { return isElementwise(op) && typeRuleOf(op) == TypeRule::select; }
constexpr bool isCondition(Op op, size_t argument) { return isChoice(op) && argument == 0; }
constexpr bool isAlternative(Op op, size_t argument) { return isChoice(op) && argument > 0; }

/// What becomes of an op's first argument; see ops.def.
enum class Reach : uint8_t { whole, part, update };

inline constexpr Reach kReaches[] = {
#define SOLDER_ELEMENTWISE(...) Reach::whole,
#include <solder/elementwise.def>
#define SOLDER_OP(name, summary, family, rule, role, reach, ...) Reach::reach,
#include <solder/ops.def>
    Reach::whole, Reach::whole};
constexpr Reach reachOf(Op op) { return kReaches[size_t(op)]; }
/// Whether its result is its first argument, but for some elements.
constexpr bool isUpdate(Op op) { return reachOf(op) == Reach::update; }
/// Whether every element of an argument shows in the op's result, unless that is empty.
constexpr bool usesAll(Op op, size_t argument) {
  if (isAlternative(op, argument))
    return false;
  return argument > 0 || reachOf(op) == Reach::whole || isOrdering(op);
}

} // namespace solder::trace
