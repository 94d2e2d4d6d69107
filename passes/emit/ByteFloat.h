#pragma once

#include "passes/emit/Scalar.h"

namespace solder {

/// Converts between f32 and the i8 that holds an 8-bit float, as PyTorch does, in plain arithmetic.
class ByteFloat {
public:
  explicit ByteFloat(mlir::Type format);
  /// Whether `type` is such a float.
  static bool is(mlir::Type type);

  Scalar decode(const Scalar &byte) const;
  Scalar encode(const Scalar &x) const;
  /// What `kernel.encode_pair` gives instead.
  Scalar encodeSaturating(const Scalar &x) const;
  /// Makes that what `encode` gives.
  Scalar unsaturate(const Scalar &byte, const Scalar &x) const;

  /// The largest f32 that rounds to a finite number.
  double limit() const;
  bool hasInfinity() const { return overflow != kNan; }

private:
  static constexpr int kNan = 0x7f;
  Scalar roundedMagnitude(const Scalar &x, int most) const;

  int fractionBits, bias;
  /// The byte that follows the largest finite number's.
  int overflow;
};

} // namespace solder
