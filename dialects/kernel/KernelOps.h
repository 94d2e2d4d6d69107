#pragma once

#include "dialects/expr/ExprOps.h"

#include <mlir/Interfaces/ControlFlowInterfaces.h>
#include <mlir/Interfaces/InferTypeOpInterface.h>

#include "dialects/kernel/KernelDialect.h.inc"
#include "dialects/kernel/KernelEnums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/kernel/KernelAttrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/kernel/KernelTypes.h.inc"
#define GET_OP_CLASSES
#include "dialects/kernel/KernelOps.h.inc"

namespace solder::kernel {

using expr::parseFormula;
using expr::printFormula;

inline constexpr int kWarpSize = 32;
inline constexpr int kMaxAccessBytes = 16;

/// A kernel's `LaunchAttr`, and each of its arguments' `ArgumentAttr`.
inline constexpr llvm::StringLiteral kLaunchAttr = "kernel.launch";
inline constexpr llvm::StringLiteral kArgumentAttr = "kernel.argument";
/// The bytes that a buffer argument's address is a multiple of, as an integer.
inline constexpr llvm::StringLiteral kAlignmentAttr = "kernel.alignment";
/// A unit attribute on a kernel that has a grid barrier.
inline constexpr llvm::StringLiteral kCooperativeAttr = "kernel.cooperative";
/// The bytes of dynamic shared memory (on `cpu`, of scratch memory) that a kernel needs, as an i64.
inline constexpr llvm::StringLiteral kSharedBytesAttr = "kernel.shared_bytes";

inline Space spaceOf(mlir::Value buffer) {
  return mlir::cast<BufferType>(buffer.getType()).getSpace();
}
inline mlir::Type elementOf(mlir::Value buffer) {
  return mlir::cast<BufferType>(buffer.getType()).getElementType();
}
/// How many elements a scalar or a vector has, and its size.
int64_t countOf(mlir::Type data);
int64_t bytesOf(mlir::Type data);

} // namespace solder::kernel
