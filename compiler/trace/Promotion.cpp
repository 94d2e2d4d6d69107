#include "compiler/trace/Promotion.h"

#include "compiler/trace/Outsiders.h"

#include <algorithm>

namespace solder::trace {
namespace {

/// bool < integer < float.
int kindOf(DType type) { return isFloat(type) ? 2 : int(isInteger(type)); }

bool allWeak(Operands operands) {
  return std::ranges::all_of(operands, [](const Operand &x) { return x.isWeak; });
}

/// An integer type that also holds the weak operands, so that `u8 < 300` is true and
/// `clip(u8, 0, 300)` changes nothing.
DType widenForScalars(Op op, DType common, Operands operands) {
  bool isPredicate = typeRuleOf(op) == TypeRule::predicate;
  if (!isInteger(common))
    return common;
  DType wide = common;
  for (const Operand &x : operands) {
    bool isKnown = x.constant != nullptr;
    if (!x.isWeak || (isKnown ? holds(common, *x.constant) : !takesOutsiders(op)))
      continue;
    DType needed = isKnown && holds(DType::i32, *x.constant) ? DType::i32 : x.dtype;
    // A constant outside a 64-bit type's range compares rightly as a double.
    wide = promote(wide, needed).value_or(isKnown && isPredicate ? DType::f64 : wide);
  }
  return wide;
}

void checkKind(TypeRule rule, DType common, const SizeRules &rules) {
  if (common == DType::boolean && (rule == TypeRule::numeric || rule == TypeRule::shift))
    rules.refuse("is not defined for bool; convert with astype, or use a logical op");
  if (isFloat(common) && (rule == TypeRule::bitwise || rule == TypeRule::shift))
    rules.refuse("needs integers, but its operands promote to " + std::string(nameOf(common)));
}

} // namespace

std::optional<DType> promote(DType a, DType b) {
  if (a == b || kindOf(a) != kindOf(b))
    return kindOf(a) > kindOf(b) ? a : b;
  if (isFloat(a) && bytesOf(a) == bytesOf(b))
    return DType::f32;
  if (isSignedInteger(a) == isSignedInteger(b))
    return bytesOf(a) > bytesOf(b) ? a : b;
  if (isSignedInteger(b))
    std::swap(a, b);
  for (DType type : {DType::i16, DType::i32, DType::i64})
    if (bytesOf(type) >= bytesOf(a) && bytesOf(type) > bytesOf(b))
      return type;
  return std::nullopt;
}

DType defaultType(DType scalar) {
  if (isFloat(scalar))
    return DType::f32;
  return isInteger(scalar) && scalar != DType::u64 ? DType::i64 : scalar;
}

DType commonType(Operands operands, const SizeRules &rules) {
  DType first = operands[0].dtype;
  if (std::ranges::all_of(operands, [&](const Operand &x) { return x.dtype == first; }))
    return first;
  // Tensors decide before scalars that vary, and those before constants.
  std::optional<DType> tensors, scalars, constants;
  for (const Operand &x : operands) {
    auto &group = !x.isWeak ? tensors : x.constant ? constants : scalars;
    DType before = group.value_or(x.dtype);
    group = promote(before, x.dtype);
    if (!group && !x.isWeak)
      rules.refuse("no dtype holds both " + std::string(nameOf(before)) + " and " +
                   std::string(nameOf(x.dtype)) + "; convert one with astype");
    group = group.value_or(DType::u64);
  }
  if (!scalars || (constants && kindOf(*constants) > kindOf(*scalars)))
    scalars = constants;
  if (tensors && scalars && kindOf(*scalars) > kindOf(*tensors))
    return defaultType(*scalars);
  return tensors.value_or(scalars.value_or(DType::f32));
}

bool holds(DType dtype, const Scalar &value) {
  if (!isInteger(dtype))
    return true;
  int bits = 8 * bytesOf(dtype) - int(isSignedInteger(dtype));
  uint64_t highest = ~uint64_t(0) >> (64 - bits);
  if (const auto *large = std::get_if<uint64_t>(&value))
    return *large <= highest;
  const auto *integer = std::get_if<int64_t>(&value);
  if (integer == nullptr)
    return true;
  return *integer < 0 ? isSignedInteger(dtype) && ~uint64_t(*integer) <= highest
                      : uint64_t(*integer) <= highest;
}

void inferElementwiseTypes(Node &node, Operands operands, const SizeRules &rules) {
  TypeRule rule = typeRuleOf(node.op);
  // Arithmetic on host scalars gives a scalar, so `x * (1 - beta)` has the dtype of `x`.
  node.isWeak = allWeak(operands);
  if (rule == TypeRule::logical) {
    node.dtype = node.operandType = DType::boolean;
    return;
  }
  if (rule == TypeRule::select) {
    if (operands[0].dtype != DType::boolean)
      rules.refuse("the condition must be bool, not " + std::string(nameOf(operands[0].dtype)));
    operands = operands.subspan(1);
  }
  DType common = commonType(operands, rules);
  if (!node.isWeak && allWeak(operands))
    common = defaultType(common);
  checkKind(rule, common, rules);
  if (rule == TypeRule::real && !isFloat(common))
    common = node.isWeak ? DType::f64 : DType::f32;
  node.dtype = rule == TypeRule::predicate ? DType::boolean : common;
  node.operandType = widenForScalars(node.op, common, operands);
}

} // namespace solder::trace
