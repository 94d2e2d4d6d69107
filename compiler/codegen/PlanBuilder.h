#pragma once

#include "compiler/codegen/Compile.h"

#include <mlir/IR/BuiltinOps.h>

namespace solder::codegen {

/// The launches and workspaces of a module's expanded kernels, without their code.
runtime::Plan buildPlan(mlir::ModuleOp module, const Request &request);

} // namespace solder::codegen
