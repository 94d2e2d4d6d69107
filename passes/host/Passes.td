include "mlir/Pass/PassBase.td"

class HostPass<string name> : Pass<name, "::mlir::ModuleOp">;

//===- sim/ -------------------------------------------------------------------------------------===//

def ConvertToSim : HostPass<"convert-to-sim"> {
  let summary = "Lower GPU kernels to the LLVM dialect, with calls to the simulator";
}
