#pragma once

// A kernel that computes a concat computes every piece at every point, and selects. That is right
// for padding. Other concats are better stored piece by piece.

#include "passes/analysis/TimeModel.h"

namespace solder::fusion {

class Pieces {
public:
  /// Finds where each of the module's values is joined from pieces.
  explicit Pieces(mlir::ModuleOp module);

  struct Split {
    llvm::SmallVector<expr::StoreOp> stores;
    /// The pieces are best written by one kernel, since they share cache lines or are few.
    bool belongTogether = false;
  };
  /// Replaces a store by one for each piece of its value, if that pays. New ops go before it.
  /// `isWorthLaunches` says whether the value is large enough for a kernel to each piece, and
  /// `isTied` whether it could be written by the kernel of a fold.
  Split split(expr::StoreOp store, bool isWorthLaunches, bool isTied);

  /// Where pieces meet, in a shape that has the value's elements in the same order.
  struct Seams {
    expr::Formulas shape;
    unsigned axis;
    /// From 0 to the axis's length.
    expr::Formulas bounds;
    /// Nothing has been computed from the pieces since they were joined.
    bool isBare = true;
  };
  using SeamsRef = std::shared_ptr<const Seams>;

private:
  SeamsRef find(mlir::Operation *op) const;
  SeamsRef find(expr::ConcatOp concat) const;
  SeamsRef find(expr::ViewOp view) const;
  expr::Formulas chooseBounds(const Seams &seams, const Formula &stride, bool isWorthLaunches,
                              bool isTied) const;

  Sizes sizes;
  bool isCpu;
  llvm::DenseMap<mlir::Value, SeamsRef> seams;
};

} // namespace solder::fusion
