#pragma once

#include <mlir/IR/BuiltinOps.h>

namespace solder {

/// Makes integers of the same width of the floats that `isHeld` picks, in all but the ops that
/// `isSpared` picks. Nothing may compute on those floats any more.
void holdAsIntegers(mlir::ModuleOp module, llvm::function_ref<bool(mlir::Type)> isHeld,
                    llvm::function_ref<bool(mlir::Operation *)> isSpared);

} // namespace solder
