#pragma once

#include "compiler/codegen/Compile.h"

#include <mlir/IR/BuiltinOps.h>

namespace solder::codegen {

/// Records on each fusion, for its kernel's report, what only shows while it is still a fusion.
void annotateFusions(mlir::ModuleOp module);
/// The trace nodes of the reductions in fusions whose forced schedule is "unfused".
std::vector<int> findUnfusedReductions(mlir::ModuleOp module, const CompileOptions &options);
/// The reports, and the plan but for its modules, from the kernels' attributes. Throws `Error`.
Result buildPlan(mlir::ModuleOp module, const Request &request);

} // namespace solder::codegen
