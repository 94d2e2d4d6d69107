#pragma once

#include "compiler/codegen/Compile.h"

#include <mlir/IR/BuiltinOps.h>

namespace solder::codegen {

/// Names each kernel for the ops that it computes, as in `solder_max_exp_sum_0`. Equal traces share
/// their plans, so no name of the user's goes into it. `fusions` are from `reportFusions`.
void nameKernels(mlir::ModuleOp module, const trace::Trace &trace,
                 const std::vector<KernelReport> &fusions);

/// Gives each launch its kernel's name and the place where its ops were written.
void labelLaunches(Result &result, const trace::Trace &trace);

} // namespace solder::codegen
