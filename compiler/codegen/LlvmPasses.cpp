#include "compiler/codegen/LlvmPasses.h"

#include <solder/error.h>

#include <llvm/IR/LegacyPassManager.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Target/TargetMachine.h>

namespace solder::codegen {

void runPasses(llvm::TargetMachine &machine, llvm::Module &module,
               llvm::function_ref<llvm::ModulePassManager(llvm::PassBuilder &)> makePasses) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager calls;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(calls);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, calls, modules);
  makePasses(builder).run(module, modules);
}

std::string emitCode(llvm::TargetMachine &machine, llvm::Module &module,
                     llvm::CodeGenFileType type) {
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  llvm::legacy::PassManager passes;
  if (machine.addPassesToEmitFile(passes, stream, nullptr, type))
    throw Error("LLVM cannot emit code for " + machine.getTargetTriple().str());
  passes.run(module);
  return std::string(bytes);
}

} // namespace solder::codegen
