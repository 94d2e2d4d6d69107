#pragma once

// What `solder explain` and the autotuner learn of each kernel.

#include "compiler/codegen/Compile.h"

#include <mlir/IR/BuiltinOps.h>

namespace solder::codegen {

/// Numbers the scheduled fusions, and gives a report for each.
std::vector<KernelReport> reportFusions(mlir::ModuleOp module, const runtime::Signature &signature);
/// A report for each launch. Where fusions share one, the schedule is the first one's.
std::vector<KernelReport> reportKernels(mlir::ModuleOp module,
                                        const std::vector<KernelReport> &fusions);

} // namespace solder::codegen
