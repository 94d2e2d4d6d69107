#pragma once

#include "dialects/expr/ExprOps.h"
#include "passes/support/Sizes.h"

namespace solder::fusion {

/// Costs are in instructions per element. A GPU issues about ten for each byte that it can move.
int costOf(mlir::Operation *tensorOp);
inline constexpr int kReadCost = 6;
/// How many elements of each operand an op needs for one of its own, if it is unrolled.
int repeatsOf(mlir::Operation *tensorOp);
/// A number for the element of an operand that its user needs for its own element `place`. Two
/// paths from one element mostly give the same number if they lead to the same element.
uint64_t placeOf(mlir::OpOperand &use, uint64_t place);
/// The 8-byte kernel parameters that reading or writing a tensor of this shape may take.
int parametersOf(const expr::Formulas &shape);

/// One value's share of a kernel, and a whole kernel. These bound compile time, and keep the
/// parameters well under the driver's 4 KiB.
inline constexpr int kMaxValueCost = 2000, kMaxKernelCost = 3000;
/// A value that uses a reduction of its own kernel, since each later pass may compute it again.
inline constexpr int kMaxChainedCost = 600;
inline constexpr int kMaxValueParameters = 64, kMaxKernelParameters = 192;
inline constexpr int kMaxFolds = 16;
/// How many reshapes that don't cancel one path to `tensor` may have. Each multiplies the length of
/// the address formulas, and their coefficients by up to the number of elements.
int maxReshapes(mlir::Value tensor);

/// Whether computing a value `times` times costs more than storing it and reading it back.
bool isWorthStoring(int cost, double times);
/// The same for a value that `view` repeats.
bool isWorthStoring(int cost, expr::ViewOp view, const Sizes &sizes);
/// Whether a reduction is better unrolled into its consumer: it is short and only feeds other
/// reductions, or it is tiny and not broadcast back.
bool isNested(expr::ReduceOp reduce);

} // namespace solder::fusion
