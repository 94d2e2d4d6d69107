#pragma once

#include <mlir/IR/BuiltinOps.h>

namespace solder::codegen {

/// Turns the locations in a module of the LLVM dialect into those from which PTX gets `.loc` lines.
void addLineInfo(mlir::ModuleOp module);

} // namespace solder::codegen
