#pragma once

// Launches that run another's code. Each is a `func.func` without a body, whose attributes are the
// launch's own and whose `kernel.code` names the kernel.

#include "dialects/kernel/KernelOps.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/BuiltinOps.h>

namespace solder {

/// What stands between the marks of each original, by its id: at first a fusion, later kernels.
llvm::DenseMap<unsigned, llvm::SmallVector<mlir::Operation *>> originalsIn(mlir::ModuleOp module);

/// What the runtime passes as argument `position`.
kernel::ArgumentAttr roleOf(mlir::func::FuncOp launch, unsigned position);
/// The name of the kernel that a launch runs.
llvm::StringRef entryOf(mlir::func::FuncOp launch);
/// For each launch, the kernel that it runs, which may be itself.
llvm::DenseMap<mlir::Operation *, mlir::func::FuncOp> kernelsOfLaunches(mlir::ModuleOp module);

/// Adds a launch of `kernel`, on what `replace` gives for each of its tensors and host scalars.
mlir::func::FuncOp
launchAgain(mlir::OpBuilder &b, mlir::func::FuncOp kernel, const llvm::Twine &name,
            llvm::function_ref<kernel::ArgumentAttr(kernel::ArgumentAttr)> replace);
/// Leaves only the kernels, to generate code from.
void eraseRepeatedLaunches(mlir::ModuleOp module);

/// Whether launches of one kernel may differ in such an argument: a tensor, a host scalar or a
/// site.
inline bool isReplaceable(kernel::ArgumentAttr role) {
  return role.getKind() <= kernel::ArgumentKind::temporary ||
         role.getKind() == kernel::ArgumentKind::scalar ||
         role.getKind() == kernel::ArgumentKind::site;
}

} // namespace solder
