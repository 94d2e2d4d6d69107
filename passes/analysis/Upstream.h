#pragma once

// What a short walk up from a value tells about it.

#include "dialects/expr/ExprOps.h"

namespace solder {

/// The op that computes a tensor, and those that maps and views alone lead up to, nearest first.
/// It stops at `limit` ops.
llvm::SmallVector<mlir::Operation *> coneThroughMaps(mlir::Value tensor, size_t limit);

/// The narrower float type that a scalar, or every element of a tensor, is known to fit; else null.
mlir::Type narrowTypeOf(mlir::Value value);

} // namespace solder
