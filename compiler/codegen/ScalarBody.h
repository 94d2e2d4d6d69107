#pragma once

#include "compiler/trace/Trace.h"
#include "passes/emit/Scalar.h"

namespace solder::codegen {

/// The type that a dtype has in memory, and the one that it is computed in.
mlir::Type storedType(mlir::Builder &b, DType dtype);
mlir::Type computedType(mlir::Builder &b, DType dtype);

/// Converts to the type that `dtype` is computed in, without rounding to a narrow float.
Scalar convert(const Scalar &x, DType dtype);
/// The same, but rounded as `astype` does.
Scalar roundTo(const Scalar &x, DType dtype);
/// The same for a number that a tensor is compared with, which stays as it is rather than become
/// NaN.
Scalar roundNumber(const Scalar &x, DType dtype);
/// The value of `to` that is stored with the same bits.
Scalar bitcast(const Scalar &x, DType from, DType to);
Scalar constant(Emitter &b, const trace::Scalar &value, DType dtype);

/// The body of an op of elementwise.def, on operands of `dtype`.
Scalar elementwise(trace::Op op, DType dtype, llvm::ArrayRef<Scalar> operands);

} // namespace solder::codegen
