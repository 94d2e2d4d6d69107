#pragma once

#include "passes/analysis/FusionAnalysis.h"

namespace solder::gpu {

/// The elements of a product's tiles, and how they are multiplied.
struct Format {
  /// The narrowest that holds these factors of both sides.
  static Format of(llvm::ArrayRef<mlir::Value> lefts, llvm::ArrayRef<mlir::Value> rights,
                   bool allowsByteFloats, bool allowsTf32);

  int bytes() const { return expr::bytesOf(element); }
  bool isHalf() const { return bytes() == 2; }
  bool isByteFloat() const { return bytes() == 1 && !element.isInteger(); }
  bool hasTensorCores() const { return bytes() <= 2 || isTf32 || element.isF64(); }
  /// Whether `wgmma` takes it.
  bool suitsGroups() const { return hasTensorCores() && !element.isF64(); }
  /// Whether a factor may be dense along its places.
  bool mayBeTransposed() const { return isHalf() || !suitsGroups(); }
  /// The read that gives `factor` in this format, if there is one.
  expr::ReadOp readBehind(mlir::Value factor) const;

  mlir::Type element, sum;
  bool isTf32 = false;
  /// For the left and the right side.
  std::array<bool, 2> isUnsigned = {};
};

} // namespace solder::gpu
