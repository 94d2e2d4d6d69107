#pragma once

// What lowering for the simulator and for the CPU have in common.

#include "dialects/kernel/KernelOps.h"
#include "passes/emit/Scalar.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace solder::host {

mlir::Type pointerType(mlir::Builder &b);
/// The address of a `!kernel.buffer`.
mlir::Value pointerTo(Emitter &b, mlir::Value buffer);
/// `pointer` advanced by `count` (a scalar or a vector) values of type `element`.
mlir::Value advance(Emitter &b, mlir::Value pointer, mlir::Type element, mlir::Value count);
/// Room for `count` values in the frame of the function that `b` is in.
mlir::Value stackSlot(Emitter &b, mlir::Type element, int64_t count);
/// Calls a function that the loader provides. Gives null without a `result` type.
mlir::Value callImport(Emitter &b, llvm::StringRef name, mlir::ValueRange arguments,
                       mlir::Type result = {});
/// The C function, such as "sinf", for a math op that no processor has an instruction for; else "".
std::string libraryFunctionFor(mlir::Operation *op);

/// Gives `kernel` the signature `(slots, extra...)`, where `slots` points to its former arguments.
void loadArgumentsFromSlots(mlir::func::FuncOp kernel, mlir::TypeRange extra);
/// Replaces a buffer with the memory at `pointer`. Only `pointerTo` may still use it.
void placeBuffer(Emitter &b, mlir::Value buffer, mlir::Value pointer);
/// The last step to the LLVM dialect, once no `kernel` op is left.
mlir::LogicalResult convertHostCode(mlir::ModuleOp module);

} // namespace solder::host
