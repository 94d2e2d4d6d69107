#pragma once

#include "passes/gpu/tile/TileBlock.h"

namespace solder::gpu {

/// A value that is `core` times `scale` where all its conditions are as they should be, and
/// elsewhere something that a fold passes over.
struct Masked {
  struct Condition {
    mlir::Value value;
    bool shows;
  };

  /// Takes off the selects that put `hidden` in the place of `x`.
  static Masked of(mlir::Value x, double hidden);
  /// The same for a softmax's score, which may also be kept wide, and be scaled later.
  static Masked ofScore(mlir::Value score);

  /// The ops that the conditions need, but for the dot product.
  llvm::SmallVector<mlir::Operation *> conditionOps() const;
  /// Whether a point is shown, once the frame has those ops. Null if there are no conditions.
  mlir::Value showsAt(TileBlock &block, const Frame &frame, size_t row, size_t column) const;

  mlir::Value core;
  double scale = 1;
  llvm::SmallVector<Condition> conditions;
};

/// Points that span some columns.
struct Patch {
  Formula firstColumn, lastColumn;
  /// Their row, unless `rows` is given. Then they lie between those two places along the product's
  /// rows, and this is the row of place 0. What is the same all over the patch goes to this frame.
  Frame &frame;
  size_t row = 0;
  std::optional<std::pair<Formula, Formula>> rows;
};

/// What the index formulas of a mask tell of a whole patch.
struct Verdict {
  /// False only if no point is shown. Null if that can't be told.
  mlir::Value showsAny;
  /// True only if all are. Null if there are no conditions.
  mlir::Value showsAll;
};
Verdict judge(TileBlock &block, const Masked &masked, const Patch &patch);

/// A float's value, if it is a constant.
std::optional<double> constantOf(mlir::Value x);

} // namespace solder::gpu
