#pragma once

#include "compiler/trace/Trace.h"
#include "dialects/expr/ExprOps.h"
#include "passes/emit/Scalar.h"

#include <mlir/IR/BuiltinOps.h>

namespace solder::codegen {

/// What a map's body is given.
using Args = llvm::ArrayRef<Scalar>;

/// Builds `expr` ops on whole tensors.
class TensorBuilder {
public:
  using Body = llvm::function_ref<Scalar(Args)>;
  explicit TensorBuilder(Emitter &b) : b(b) {}

  /// Broadcasts `inputs` to `shape`, and maps `body` over them.
  mlir::Value map(const expr::Formulas &shape, mlir::ValueRange inputs, Body body);
  mlir::Value fill(const expr::Formulas &shape, const trace::Scalar &value, DType dtype);
  mlir::Value convert(mlir::Value tensor, DType from, DType to);
  /// The same, but it also rounds to a narrow float.
  mlir::Value round(mlir::Value tensor, DType from, DType to);
  mlir::Value broadcast(mlir::Value tensor, const expr::Formulas &shape);
  mlir::Value reshape(mlir::Value tensor, const expr::Formulas &shape);
  /// A formula's value, inside a map's body.
  Scalar evaluate(const Formula &formula);

  /// The element at `index`, which are formulas of the result's own index and of `positions`.
  mlir::Value view(mlir::Value source, const expr::Formulas &shape, const expr::Formulas &index,
                   mlir::Value positions = {});
  mlir::Value concat(llvm::SmallVector<mlir::Value> pieces, int axis);
  /// `length` elements along an axis, from `start` on. The step may be negative.
  mlir::Value slice(mlir::Value x, int axis, const Formula &start, const Formula &length,
                    int64_t step = 1);
  /// Along an axis, the elements at `positions`, which are in range and broadcast along the others.
  mlir::Value take(mlir::Value x, int axis, mlir::Value positions);
  /// Each element's index along an axis.
  mlir::Value iota(const expr::Formulas &shape, int axis, mlir::Type type);
  /// Splits the last axis in two, of which the second has `length`. `filler` pads the last tile.
  mlir::Value tiles(mlir::Value x, int64_t length, int64_t filler);

  using Combine = llvm::function_ref<llvm::SmallVector<mlir::Value>(llvm::ArrayRef<Scalar> earlier,
                                                                    llvm::ArrayRef<Scalar> later)>;
  /// `inputs` are an `expr.scan`'s.
  llvm::SmallVector<mlir::Value> scan(mlir::ValueRange inputs, int axis, Combine combine);

  mlir::ModuleOp module() const { return mlir::cast<mlir::ModuleOp>(b.getBlock()->getParentOp()); }

  Emitter &b;
};

} // namespace solder::codegen
