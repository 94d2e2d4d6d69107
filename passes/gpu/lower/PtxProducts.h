#pragma once

#include "passes/gpu/lower/PtxMemory.h"

namespace solder::gpu {

/// Lowers the tensor cores' ops to inline PTX.
void addProductPatterns(const mlir::LLVMTypeConverter &types, mlir::RewritePatternSet &patterns);

} // namespace solder::gpu
