#pragma once

#include "passes/Options.h"
#include "runtime/Target.h"

#include <mlir/Pass/PassManager.h>

namespace solder {

/// The pipeline, in the pieces between which the code generator looks at the IR.
struct Pipeline {
  const runtime::Target &target;
  const CompileOptions &options;

  /// Whole tensors to fusions. `unfused` lists the reductions that stand alone, by the numbers
  /// that an earlier run left in its fusions.
  void addFusion(mlir::OpPassManager &passes, llvm::ArrayRef<int> unfused) const;
  /// Gives each fusion its schedule.
  void addScheduling(mlir::OpPassManager &passes) const;
  /// Fusions to kernels, with their final arguments.
  void addKernels(mlir::OpPassManager &passes) const;
  /// Down to single instructions. The plan is read from the kernels' attributes after this.
  void addExpansion(mlir::OpPassManager &passes) const;
  /// To the LLVM dialect.
  void addConversion(mlir::OpPassManager &passes) const;
};

} // namespace solder
