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
/// A unit attribute on a kernel that `--overlap-launches` has made fit to run beside its
/// neighbours.
inline constexpr llvm::StringLiteral kOverlapsAttr = "kernel.overlaps";
/// On a launch without a body, the name of the kernel that it runs.
inline constexpr llvm::StringLiteral kCodeAttr = "kernel.code";
/// On `cpu`, how many threads a kernel has work for, where that is fewer than its tasks, as an i64.
inline constexpr llvm::StringLiteral kBusyThreadsAttr = "kernel.busy_threads";
/// The bytes of dynamic shared memory (on `cpu`, of scratch memory) that a kernel needs, as an i64.
inline constexpr llvm::StringLiteral kSharedBytesAttr = "kernel.shared_bytes";
/// The bytes of shared memory that its schedule allowed for, as an i64.
inline constexpr llvm::StringLiteral kSharedBudgetAttr = "kernel.shared_budget";
/// The `number`s of the fusions that a kernel computes, as a dense array of i32.
inline constexpr llvm::StringLiteral kFusionsAttr = "kernel.fusions";
/// The `instances` of its fusion, until `--spread-instances` has run.
inline constexpr llvm::StringLiteral kInstancesAttr = "kernel.instances";
/// On a module whose code needs more than PTX 8.0, the version times ten, as an i32.
inline constexpr llvm::StringLiteral kPtxVersionAttr = "kernel.ptx_version";
/// What `solder explain` lists under "uses", as an array of strings.
inline constexpr llvm::StringLiteral kMechanismsAttr = "kernel.mechanisms";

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
