#pragma once

// Running LLVM's two pass managers, for any target.

#include <llvm/IR/PassManager.h>
#include <llvm/Support/CodeGen.h>

namespace llvm {
class PassBuilder;
class TargetMachine;
} // namespace llvm

namespace solder::codegen {

void runPasses(llvm::TargetMachine &machine, llvm::Module &module,
               llvm::function_ref<llvm::ModulePassManager(llvm::PassBuilder &)> makePasses);
/// Assembly or an object file. Throws `Error`.
std::string emitCode(llvm::TargetMachine &machine, llvm::Module &module,
                     llvm::CodeGenFileType type);

} // namespace solder::codegen
