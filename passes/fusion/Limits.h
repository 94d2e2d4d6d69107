#pragma once

// How large a kernel may grow.

#include "dialects/expr/ExprOps.h"

namespace solder::fusion {

/// The instructions for one point, which bound the time that a kernel takes to compile.
inline constexpr int kMaxInstructions = 3000;
/// Well under the driver's 4 KiB, at 8 bytes each.
inline constexpr int kMaxParameters = 192;
inline constexpr int kMaxFolds = 16;

bool isHostScalar(mlir::Value tensor);
/// The kernel parameters that reading or writing a tensor may take.
int parametersOf(mlir::Value tensor);
/// How many reshapes that don't cancel one path to `tensor` may have. Each multiplies the length of
/// the address formulas, and their coefficients by up to the number of elements.
int maxReshapes(mlir::Value tensor);
/// Whether a reduction is better unrolled into its consumer: it is short and only feeds other
/// reductions, or it is tiny and not broadcast back, or it is a stencil over overlapping windows.
bool isNested(expr::ReduceOp reduce);

inline Formula countOf(mlir::Value tensor) { return Formula::product(expr::shapeOf(tensor)); }

} // namespace solder::fusion
