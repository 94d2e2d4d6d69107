#pragma once

#include "compiler/codegen/TensorBuilder.h"

namespace solder::codegen {

/// The elements of an `expr.scatter`, and where they go.
struct Updates {
  mlir::Value values;
  /// They have the rank of the values, and broadcast to their shape.
  mlir::Value positions;
  int axis;
  Formula extent;
  /// Into the target, from the values' index and `position()`.
  expr::Formulas index;

  Formula position() const { return Formula::variable(int(expr::shapeOf(values).size()), extent); }
};

/// A dense tensor in a temporary, which scatters fill or change.
class Scattered {
public:
  /// `stored` is its type in memory.
  Scattered(TensorBuilder &tensors, expr::Formulas shape, mlir::Type stored);

  /// Gives it all its elements, before any scatter.
  void start(mlir::Value tensor);
  void scatter(const Updates &updates, expr::Combine combine, expr::Collisions collisions);
  /// Its value after the last scatter, as a tensor of `computed`.
  mlir::Value finish(mlir::Type computed);

  const expr::Formulas shape;
  expr::BufferOp buffer;

private:
  TensorBuilder &tensors;
};

} // namespace solder::codegen
