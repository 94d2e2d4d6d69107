#pragma once

#include "dialects/kernel/KernelOps.h"

#include <mlir/Conversion/LLVMCommon/TypeConverter.h>
#include <mlir/IR/BuiltinOps.h>

namespace solder {

/// The step to the LLVM dialect that every target shares. It drops the `expr.buffer`s, turns
/// buffers into pointers in `addressSpace(space)`, and converts `func`, `scf`, `arith`, `math` and
/// `vector`. `addPatterns` supplies the `kernel` ops, and may override the rest with more benefit.
mlir::LogicalResult
convertToLlvm(mlir::ModuleOp module, const std::function<unsigned(kernel::Space)> &addressSpace,
              llvm::function_ref<void(const mlir::LLVMTypeConverter &, mlir::RewritePatternSet &)>
                  addPatterns);

} // namespace solder
