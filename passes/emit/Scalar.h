#pragma once

#include <mlir/IR/Builders.h>

#include <limits>

namespace solder {

using Emitter = mlir::ImplicitLocOpBuilder;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Marks the select that ends a float's conversion to an integer, for a target that has one
/// instruction for all of it. The float is the right side of its condition. True if unsigned.
inline constexpr llvm::StringLiteral kSaturatesAttr = "solder.saturates";

// The public API has a `solder::Scalar` too. Under one name, the linker would mix up their
// templates.
inline namespace emission {

/// An SSA value whose operators emit `arith` ops, so that scalar code reads as arithmetic. It may
/// be an integer, an `i1`, a float, or a vector of those.
class Scalar {
public:
  Scalar() = default;
  Scalar(Emitter &builder, mlir::Value value, bool isUnsigned = false)
      : emitter(&builder), value(value), unsignedness(isUnsigned) {}
  static Scalar integer(Emitter &builder, mlir::Type type, int64_t value);
  static Scalar real(Emitter &builder, mlir::Type type, double value);
  static Scalar zero(Emitter &builder, mlir::Type type);

  operator mlir::Value() const { return value; } // NOLINT(google-explicit-constructor)
  explicit operator bool() const { return bool(value); }
  Emitter &builder() const { return *emitter; }
  mlir::Type type() const { return value.getType(); }
  bool isFloat() const;
  unsigned width() const;
  bool isBool() const { return width() == 1; }
  bool isUnsigned() const { return unsignedness || isBool(); }

  /// A constant of this type.
  Scalar like(double constant) const;
  /// Another value with this one's builder and signedness.
  Scalar with(mlir::Value other) const { return {*emitter, other, unsignedness}; }
  Scalar asUnsigned() const { return {*emitter, value, true}; }
  /// Converts the elements. A float becomes an integer by truncation, saturating, with NaN as 0.
  Scalar to(mlir::Type element, bool toUnsigned = false) const;
  Scalar bitcast(mlir::Type element) const;

private:
  Emitter *emitter = nullptr;
  mlir::Value value;
  bool unsignedness = false;
};

} // namespace emission

template <typename Op, typename... Rest> Scalar apply(const Scalar &x, const Rest &...rest) {
  return x.with(x.builder().createOrFold<Op>(mlir::Value(x), mlir::Value(rest)...));
}

/// On bools, `+` is or and `*` is and. Integer `/` and `%` truncate, and must not divide by zero.
Scalar operator+(const Scalar &x, const Scalar &y);
Scalar operator-(const Scalar &x, const Scalar &y);
Scalar operator*(const Scalar &x, const Scalar &y);
Scalar operator/(const Scalar &x, const Scalar &y);
Scalar operator%(const Scalar &x, const Scalar &y);
Scalar operator&(const Scalar &x, const Scalar &y);
Scalar operator|(const Scalar &x, const Scalar &y);
Scalar operator^(const Scalar &x, const Scalar &y);
Scalar operator~(const Scalar &x);
/// Only `!=` is true for NaN.
Scalar operator==(const Scalar &x, const Scalar &y);
Scalar operator!=(const Scalar &x, const Scalar &y);
Scalar operator<(const Scalar &x, const Scalar &y);
Scalar operator<=(const Scalar &x, const Scalar &y);
Scalar isNan(const Scalar &x);

Scalar select(const Scalar &condition, const Scalar &then, const Scalar &otherwise);
Scalar negate(const Scalar &x);
Scalar absolute(const Scalar &x);
/// Rounds once.
Scalar multiplyAdd(const Scalar &x, const Scalar &y, const Scalar &z);
/// The same, but a processor without FMA may round the product.
Scalar quickMultiplyAdd(const Scalar &x, const Scalar &y, const Scalar &z);
/// If `x` is a product, lets a sum over an axis take it in without rounding it. With `inTf32`,
/// its factors may be rounded to that format.
Scalar contractible(const Scalar &x, bool inTf32 = false);
/// The product that computed `x`, if it is marked so.
mlir::Operation *contractibleProduct(mlir::Value x);
/// NaN passes through.
Scalar maximum(const Scalar &x, const Scalar &y);
Scalar minimum(const Scalar &x, const Scalar &y);
/// Turns an infinity into the finite number next to it.
Scalar clampToFinite(const Scalar &x);
/// Lets the op that computed `x` be approximate: a function to about 16 bits, and a division by a
/// number of at least 1 to 2 ULP.
Scalar approximateIf(bool isAllowed, const Scalar &x);
/// Whether it has been allowed that, or is a product that may round its factors to TF32.
bool isApproximate(mlir::Operation *op);
/// The name that the C library has for an op's function. Empty for one that is an instruction.
llvm::StringRef libraryNameOf(mlir::Operation *op);
/// Roughly the GPU instructions that an op compiles to.
int codeSizeOf(mlir::Operation &op);
/// `a & b`, where a null mask is true.
mlir::Value both(Emitter &builder, mlir::Value a, mlir::Value b);

} // namespace solder
