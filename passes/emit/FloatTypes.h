#pragma once

// MLIR's types for the float dtypes.

#include <solder/dtype.h>

#include <mlir/IR/Builders.h>

namespace solder {

mlir::Type floatTypeOf(mlir::Builder &b, DType dtype);
DType dtypeOfFloat(mlir::Type type);
/// Those of this many bits. Where several would do, the first is preferred.
llvm::SmallVector<mlir::Type> floatTypesOfWidth(mlir::Builder &b, unsigned width);

} // namespace solder
