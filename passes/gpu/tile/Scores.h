#pragma once

#include "passes/gpu/tile/Masks.h"

namespace solder::gpu {

/// The points of a dot product that a lane has in some columns of a tile, and the fusion's values
/// there. They are computed where the tensor cores leave the sums.
class Scores {
public:
  /// The lane's rows, with those of `ops` that are the same for all columns.
  static Frame rowsOf(TileBlock &block, const Share &rows, llvm::ArrayRef<mlir::Operation *> ops);

  /// For `count` columns from `first` on, which is a multiple of 8.
  Scores(TileBlock &block, Frame &rows, const Formula &first, int count);

  /// Starts the reads among `ops` that don't need the dot product.
  void preload(llvm::ArrayRef<mlir::Operation *> ops);
  /// Takes the lane's sums for all of a tile's columns, of which these start at `offset`. With
  /// `staysWide`, their rounding to the factors' type is left out.
  void setSums(llvm::ArrayRef<mlir::Value> sums, int offset, bool staysWide);
  /// The core's values, row by row, with `hidden` where the point isn't shown or doesn't exist.
  /// Where `showsAll` holds, the conditions are not computed.
  Values valuesOf(const Masked &masked, mlir::Value showsAll, mlir::Value hidden);

  /// Those that don't exist lie past the last.
  expr::Formulas columns;
  /// The last that does exist.
  const Formula last;

private:
  /// A frame like this one, in which columns that don't exist repeat one that does.
  Frame clamped();

  TileBlock &block;
  const Formula first;
  /// Whether all the columns exist; null if they always do.
  const mlir::Value isInside;
  Frame frame;
};

} // namespace solder::gpu
