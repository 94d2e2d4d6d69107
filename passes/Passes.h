#pragma once

#include <mlir/IR/BuiltinOps.h>
#include <mlir/Pass/Pass.h>

namespace solder {

#define GEN_PASS_DECL
#include "passes/Passes.h.inc"

/// Loads every dialect that the passes read or create, so they needn't list their own.
void loadDialects(mlir::MLIRContext &context);

} // namespace solder
