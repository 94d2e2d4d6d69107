#pragma once

// Sizes and shapes, and how errors name them.

#include "runtime/Call.h"

namespace solder::runtime {

/// No tensor may hold more elements, or span more bytes. It leaves room for address arithmetic.
inline constexpr int64_t kMaxExtent = int64_t(1) << 60;

/// Nothing if a size is negative, or the sizes other than 0 multiply to more than `kMaxExtent`.
inline std::optional<int64_t> elementCount(std::span<const int64_t> shape) {
  int64_t count = 1;
  bool isEmpty = false;
  for (int64_t size : shape) {
    isEmpty |= size == 0;
    if (size < 0 || __builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count) ||
        count > kMaxExtent)
      return std::nullopt;
  }
  return isEmpty ? 0 : count;
}

/// `Formula::evaluate`, without a call for a constant, which most sizes and strides are.
inline std::optional<int64_t> valueOf(const Formula &formula, std::span<const int64_t> symbols) {
  return formula.isConstant() ? formula.constantTerm() : formula.evaluate(symbols);
}

/// The symbol's number, if the formula is exactly one symbol.
std::optional<size_t> symbolOf(const Formula &formula);

/// Throws unless `given` is the number of `parameters`. `role` is "input" or "output".
void checkCount(const char *role, std::span<const Parameter> parameters, size_t given);

/// Such as "input 0 ('x')".
std::string labelOf(const char *role, size_t position, const Parameter &parameter);
/// Such as "[4, 3]".
std::string listText(std::span<const int64_t> values);

} // namespace solder::runtime
