#include "compiler/codegen/HostImage.h"

#include "compiler/codegen/HostLinker.h"
#include "compiler/codegen/LlvmPasses.h"

#include <solder/error.h>

#include <llvm/IR/Module.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/InstCombine/InstCombine.h>
#include <llvm/Transforms/Scalar/ADCE.h>
#include <llvm/Transforms/Scalar/EarlyCSE.h>
#include <llvm/Transforms/Scalar/LICM.h>
#include <llvm/Transforms/Scalar/LoopPassManager.h>
#include <llvm/Transforms/Scalar/LoopRotation.h>
#include <llvm/Transforms/Scalar/SROA.h>
#include <llvm/Transforms/Scalar/SimplifyCFG.h>

#include <mutex>

namespace solder::codegen {
namespace {

constexpr const char *kTriple = "x86_64-unknown-linux-gnu";

/// The kernels' loops are already in their final shape, so LLVM's own pipelines would spend most of
/// their time looking for work that is done.
llvm::ModulePassManager passesFor(HostCompiler::Goal goal) {
  llvm::FunctionPassManager passes;
  passes.addPass(llvm::SROAPass(llvm::SROAOptions::ModifyCFG));
  passes.addPass(llvm::EarlyCSEPass());
  if (goal == HostCompiler::Goal::fastCode) {
    passes.addPass(llvm::InstCombinePass());
    passes.addPass(llvm::SimplifyCFGPass());
    llvm::LoopPassManager loops;
    loops.addPass(llvm::LoopRotatePass());
    loops.addPass(llvm::LICMPass(llvm::LICMOptions()));
    passes.addPass(llvm::createFunctionToLoopPassAdaptor(std::move(loops), /*UseMemorySSA=*/true));
    passes.addPass(llvm::EarlyCSEPass());
  }
  passes.addPass(llvm::SimplifyCFGPass());
  passes.addPass(llvm::ADCEPass());

  llvm::ModulePassManager all;
  all.addPass(llvm::createModuleToFunctionPassAdaptor(std::move(passes)));
  return all;
}

const llvm::Target &hostTarget() {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
  });
  std::string why;
  const llvm::Target *target = llvm::TargetRegistry::lookupTarget(llvm::Triple(kTriple), why);
  if (!target)
    throw Error("cannot compile for this host: " + why);
  return *target;
}

} // namespace

HostCompiler::HostCompiler(std::string hostFeatures, Goal goal)
    : features(std::move(hostFeatures)), goal(goal) {
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict; // Contraction is decided before LLVM.
  options.EmitStackSizeSection = true;
  machine.reset(hostTarget().createTargetMachine(
      llvm::Triple(kTriple), "x86-64", features, options, llvm::Reloc::PIC_, llvm::CodeModel::Small,
      goal == Goal::fastCode ? llvm::CodeGenOptLevel::Less : llvm::CodeGenOptLevel::None));
}

HostCompiler::~HostCompiler() = default;

void HostCompiler::optimize(llvm::Module &module) const {
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  for (llvm::Function &function : module) {
    if (function.isDeclaration())
      continue;
    function.addFnAttr(llvm::Attribute::NoUnwind);
    // Keeps LLVM from turning one library call into another that the loader may not provide.
    function.addFnAttr("no-builtins");
    function.addFnAttr("tune-cpu", "x86-64-v4");
    function.addFnAttr("prefer-vector-width", "512");
    function.addFnAttr("min-legal-vector-width", "512");
  }

  runPasses(*machine, module, [this](llvm::PassBuilder &) { return passesFor(goal); });
}

std::string HostCompiler::image(llvm::Module &module) const {
  runtime::host::Image linked =
      linkHostObject(emitCode(*machine, module, llvm::CodeGenFileType::ObjectFile));
  linked.features = features;
  return linked.encode();
}

std::string HostCompiler::assembly(llvm::Module &module) const {
  return emitCode(*machine, module, llvm::CodeGenFileType::AssemblyFile);
}

} // namespace solder::codegen
