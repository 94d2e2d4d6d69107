include "mlir/Pass/PassBase.td"

class HostPass<string name> : Pass<name, "::mlir::ModuleOp">;

//===- cpu/ -------------------------------------------------------------------------------------===//

def ChooseCpuSchedules : HostPass<"choose-cpu-schedules"> {
  let summary = "Choose each fusion's lanes, and whether tasks share its rows";
  let options = [
    Option<"schedule", "schedule", "std::string", "", "Forced words, such as lanes:rows">,
    Option<"batchInvariant", "batch-invariant", "bool", "false",
           "Reduce a row in the same order whatever the number of rows">,
  ];
}

def EmitCpuKernels : HostPass<"emit-cpu-kernels"> {
  let summary = "Replace each scheduled fusion with tasks that run vector loops";
}

def ExpandVectorMath : HostPass<"expand-vector-math"> {
  let summary = "Express math functions and 16-bit conversions in vector instructions and calls";
}

def ConvertCpuToLlvm : HostPass<"convert-cpu-to-llvm"> {
  let summary = "Lower CPU kernels to the LLVM dialect";
}

//===- sim/ -------------------------------------------------------------------------------------===//

def ConvertToSim : HostPass<"convert-to-sim"> {
  let summary = "Lower GPU kernels to the LLVM dialect, with calls to the simulator";
}
