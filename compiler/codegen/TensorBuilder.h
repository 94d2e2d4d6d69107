#pragma once

#include "compiler/trace/Trace.h"
#include "dialects/expr/ExprOps.h"
#include "passes/support/Scalar.h"

namespace solder::codegen {

/// Builds `expr` ops on whole tensors, and the trace's views and reductions out of them.
class TensorBuilder {
public:
  using Body = llvm::function_ref<Scalar(llvm::ArrayRef<Scalar>)>;
  explicit TensorBuilder(Emitter &b) : b(b) {}

  /// Broadcasts `inputs` to `shape`, and maps `body` over them.
  mlir::Value map(const expr::Formulas &shape, mlir::ValueRange inputs, Body body);
  mlir::Value fill(const expr::Formulas &shape, const trace::Scalar &value, DType dtype);
  mlir::Value convert(mlir::Value tensor, DType from, DType to);
  mlir::Value broadcast(mlir::Value tensor, const expr::Formulas &shape);
  mlir::Value reshape(mlir::Value tensor, const expr::Formulas &shape);
  /// A formula's value, inside a map's body.
  Scalar evaluate(const Formula &formula);

  /// A reshape, permute_dims, broadcast_to, flip or slice.
  mlir::Value view(const trace::Node &node, mlir::Value source);
  /// A pad, whose padding is `value` as a `dtype`.
  mlir::Value pad(const trace::Node &node, mlir::Value source, const trace::Scalar &value,
                  DType dtype);
  mlir::Value concat(llvm::SmallVector<mlir::Value> pieces, int axis);
  /// Spreads a tensor shaped like a gather's indices over the gather's result.
  mlir::Value spread(const trace::Node &gather, mlir::Value indices);
  /// A take or take_along_axis, at i64 positions that are in range.
  mlir::Value gather(const trace::Node &node, mlir::Value source, mlir::Value positions);
  /// Any reduction. `source` holds `dtype`.
  mlir::Value reduction(const trace::Node &node, mlir::Value source, DType dtype);

private:
  mlir::Value view(mlir::Value source, const expr::Formulas &shape, const expr::Formulas &index,
                   mlir::Value positions = {});
  /// Keeps the reduced axes, with size 1.
  mlir::Value reduce(expr::Reduction kind, mlir::Value source, llvm::ArrayRef<int> axes);
  mlir::Value extremum(expr::Reduction kind, mlir::Value source, DType dtype,
                       llvm::ArrayRef<int> axes);
  mlir::Value average(mlir::Value source, llvm::ArrayRef<int> axes, double correction = 0);
  mlir::Value logSumExp(mlir::Value source, llvm::ArrayRef<int> axes);

  Emitter &b;
};

} // namespace solder::codegen
