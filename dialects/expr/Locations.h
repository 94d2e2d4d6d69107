#pragma once

// Every op keeps the location of the trace node that it comes from, through both dialects. It is
// for reports and messages, and no pass chooses a fusion or a schedule by it.

#include <mlir/IR/Location.h>

namespace solder::expr {

/// Such as `fused<#expr.node<3>>["scores"("model.py":12:0)]`. `name` and `file` may be empty.
mlir::Location locationOfNode(mlir::MLIRContext *context, int id, llvm::StringRef name,
                              llvm::StringRef file, unsigned line);
/// Visits each node in a location. An op that stands for several has them all.
void forEachNode(mlir::Location location, llvm::function_ref<void(int)> visit);

} // namespace solder::expr
