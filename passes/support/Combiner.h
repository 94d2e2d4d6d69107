#pragma once

#include "dialects/expr/ExprOps.h"
#include "passes/support/Scalar.h"

namespace solder {

/// A reduction as a tuple state with identity, update, merge and finish. It emits scalar code, or
/// lane-wise vector code if its types are vectors.
class Combiner {
public:
  using State = llvm::SmallVector<mlir::Value, 3>;

  /// Some elements of the reduced axis, which count only if `mask` is true or null.
  struct Chunk {
    mlir::Value mask;
    llvm::SmallVector<mlir::Value, 8> values;
    /// Each value's place along the axis, in rising order, if `needsPositions`.
    llvm::SmallVector<mlir::Value, 8> positions;
  };

  Combiner(expr::Reduction kind, mlir::Type valueType, mlir::Type positionType)
      : kind(kind), valueType(valueType), positionType(positionType) {}

  bool needsPositions() const {
    return kind == expr::Reduction::argmax || kind == expr::Reduction::argmin;
  }
  State identity(Emitter &b) const;
  /// The state of these elements alone. Chunks come in rising order. Rescaling is done once for
  /// all of them, so larger batches are cheaper.
  State summarize(Emitter &b, llvm::ArrayRef<Chunk> chunks) const;
  /// Swapping `x` and `y` gives the same bits, so both sides of an exchange agree.
  State merge(Emitter &b, mlir::ValueRange x, mlir::ValueRange y) const;
  /// The fold's results.
  State finish(Emitter &b, mlir::ValueRange state) const;

private:
  expr::Reduction kind;
  mlir::Type valueType, positionType;
};

} // namespace solder
