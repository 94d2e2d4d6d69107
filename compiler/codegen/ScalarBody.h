#pragma once

#include "compiler/trace/Trace.h"
#include "passes/support/Scalar.h"

namespace solder::codegen {

/// The type that a dtype has in memory, and the one that it is computed in.
mlir::Type storedType(mlir::Builder &b, DType dtype);
mlir::Type computedType(mlir::Builder &b, DType dtype);

/// Converts to the type that `dtype` is computed in, without rounding to 16 bits.
Scalar convert(const Scalar &x, DType dtype);
/// The same, but rounded as `astype` does.
Scalar roundTo(const Scalar &x, DType dtype);
Scalar constant(Emitter &b, const trace::Scalar &value, DType dtype);

/// The body of an op of Elementwise.def.
Scalar elementwise(trace::Op op, llvm::ArrayRef<Scalar> operands);

} // namespace solder::codegen
