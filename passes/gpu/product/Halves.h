#pragma once

#include "passes/gpu/BodyEmitter.h"

namespace solder::gpu {

/// Makes the words that a tensor core takes: a fusion's value at two points, as 16-bit floats.
///
/// Where the bits come out the same, it computes both at once. So weights that ordinary ops unpack
/// from small integers, shift and scale take about two instructions each.
class Halves {
public:
  /// Two columns of one of a frame's rows.
  struct Pair {
    KernelBuilder &kernel;
    const BodyEmitter &body;
    const Frame &frame;
    size_t row, low, high;
  };

  explicit Halves(mlir::Type format);

  /// Whether the format holds every value that `x` can have.
  bool fits(mlir::Value x);
  /// Whether `x` comes from integers that are packed several to a word.
  bool unpacks(mlir::Value x);
  /// `x` must fit, and be known in the frame.
  mlir::Value wordOf(mlir::Value x, const Pair &pair);

private:
  struct Range {
    int64_t low, high;
  };
  /// What is known of an integer, as unsigned, or of a float that is a whole number.
  std::optional<Range> rangeOf(mlir::Value x);
  std::optional<Range> findRange(mlir::Operation *op);
  /// A float that is an integer below `limit`, less a constant.
  struct Shifted {
    mlir::Value integer;
    int64_t less;
  };
  std::optional<Shifted> asShifted(mlir::Value x);
  /// Whether the format's own arithmetic gives the op's rounded result.
  bool isOnHalves(mlir::Operation *op);

  mlir::Value roundedWordOf(mlir::Value x, const Pair &pair);
  /// The lower 16 bits of an integer at both points: what `mask` keeps of each half of
  /// `word >> shift`.
  struct Fields {
    Scalar word;
    int shift;
    int64_t mask;
  };
  Fields fieldsOf(mlir::Value x, const Pair &pair);
  Scalar twice(Emitter &b, double number) const;

  mlir::Type format;
  /// From here to twice this, the format's last place is 1.
  int64_t limit;
  llvm::DenseMap<mlir::Value, std::optional<Range>> ranges;
  llvm::DenseMap<mlir::Value, bool> fitting;
};

} // namespace solder::gpu
