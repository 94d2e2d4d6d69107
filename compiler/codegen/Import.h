#pragma once

#include "compiler/codegen/Compile.h"

#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/OwningOpRef.h>

namespace solder::codegen {

/// The request as a module of `expr` ops. An op's location has its trace node as the line number.
mlir::OwningOpRef<mlir::ModuleOp> importTrace(mlir::MLIRContext &context, const Request &request);

} // namespace solder::codegen
