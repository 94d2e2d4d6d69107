#pragma once

#include "passes/gpu/lower/PtxMemory.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace solder::gpu {

/// Lowers the barriers and the loads of TileOps.td to inline PTX.
void addTilePatterns(const mlir::LLVMTypeConverter &types, mlir::RewritePatternSet &patterns);

/// Before the conversion, makes each tile map one of the kernel's first parameters.
void passTileMaps(mlir::func::FuncOp kernel);
/// After it, says that those parameters are passed by value.
void markTileMaps(mlir::LLVM::LLVMFuncOp kernel);

} // namespace solder::gpu
