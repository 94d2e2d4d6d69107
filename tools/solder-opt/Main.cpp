// Runs single passes on IR in text form.

#include "passes/Passes.h"
#include "passes/host/Passes.h"

#include <mlir/IR/BuiltinDialect.h>
#include <mlir/Tools/mlir-opt/MlirOptMain.h>
#include <mlir/Transforms/Passes.h>

namespace solder {
#define GEN_PASS_REGISTRATION
#include "passes/Passes.h.inc"
} // namespace solder

int main(int argc, char **argv) {
  solder::registerSolderPasses();
  solder::registerHostPasses();
  mlir::registerCSEPass();
  mlir::DialectRegistry registry;
  registry.addExtension(
      +[](mlir::MLIRContext *context, mlir::BuiltinDialect *) { solder::loadDialects(*context); });
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "Solder's pass driver\n", registry));
}
