#pragma once

// 16-bit floats in host code, where LLVM's own conversions would flush subnormals.

#include "passes/emit/Scalar.h"

#include <mlir/IR/BuiltinOps.h>

namespace solder::host {

/// Rounds `x` to the format, and gives an i16.
Scalar halfBitsOf(const Scalar &x, mlir::Type format);
/// The f32 for a float of the format, or for its bits.
Scalar widenedHalf(const Scalar &x, mlir::Type format);
/// Replaces the conversions of such floats, and holds them as integers in all but the ops that
/// `isSpared` picks, as far as they would otherwise change from one block to the next.
void holdHalvesAsBits(mlir::ModuleOp module, llvm::function_ref<bool(mlir::Operation *)> isSpared);

} // namespace solder::host
