#pragma once

// An output that is an input with a few slices replaced, as a cache is after a token, is made by
// writing only those.

#include "compiler/codegen/Compile.h"
#include "compiler/codegen/TensorBuilder.h"
#include "passes/analysis/Sizes.h"

namespace solder::codegen {

/// For each node, whether it is such an update. `isRounded` is what `findRounded` gives.
std::vector<bool> findUpdatesInPlace(const Request &request, const std::vector<bool> &isRounded,
                                     const Sizes &sizes);
/// One of them as a scatter, which the passes then make in place. `part` holds the node's dtype.
mlir::Value lowerUpdateInPlace(TensorBuilder &tensors, const trace::Node &node, mlir::Value x,
                               mlir::Value part);

} // namespace solder::codegen
