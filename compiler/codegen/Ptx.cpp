#include "compiler/codegen/Ptx.h"

#include "compiler/codegen/LlvmPasses.h"

#include <solder/error.h>

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Linker/Linker.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include <mutex>

// NVIDIA's math library, as bitcode.
asm(".pushsection .rodata\n.balign 8\n"
    "solder_libdevice_start: .incbin \"" SOLDER_LIBDEVICE "\"\n"
    "solder_libdevice_end:\n.popsection");
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" __attribute__((visibility("hidden"))) const char solder_libdevice_start[],
    solder_libdevice_end[];

namespace solder::codegen {
namespace {

void linkLibdevice(llvm::Module &module) {
  if (llvm::none_of(module, [](llvm::Function &f) { return f.getName().starts_with("__nv_"); }))
    return;
  llvm::StringRef bytes(solder_libdevice_start,
                        uintptr_t(solder_libdevice_end) - uintptr_t(solder_libdevice_start));
  auto library = llvm::getLazyBitcodeModule({bytes, "libdevice"}, module.getContext());
  if (!library)
    throw Error("cannot read the built-in libdevice: " + llvm::toString(library.takeError()));
  (*library)->setTargetTriple(module.getTargetTriple());
  (*library)->setDataLayout(module.getDataLayout());
  if (llvm::Linker::linkModules(module, std::move(*library), llvm::Linker::LinkOnlyNeeded))
    throw Error("cannot link libdevice");
  for (llvm::Function &function : module) {
    if (function.isDeclaration() || function.getCallingConv() == llvm::CallingConv::PTX_Kernel)
      continue;
    function.setLinkage(llvm::GlobalValue::InternalLinkage);
    // Hundreds of copies of a long function would take seconds to compile, and a call costs little.
    constexpr unsigned kLongFunction = 100, kMostCopies = 32;
    if (function.getInstructionCount() > kLongFunction &&
        function.hasNUsesOrMore(kMostCopies + 1)) {
      function.removeFnAttr(llvm::Attribute::AlwaysInline);
      function.addFnAttr(llvm::Attribute::NoInline);
      // For each call of an internal function, the back end would go through all the others.
      function.setLinkage(llvm::GlobalValue::LinkOnceODRLinkage);
    }
  }
}

/// MLIR has no such mark for inline PTX. Without it, LLVM may give each arm of a branch its own
/// copy of a statement that a warp's lanes must reach together.
void markConvergent(llvm::Function &function) {
  for (llvm::Instruction &instruction : llvm::instructions(function))
    if (auto *call = llvm::dyn_cast<llvm::CallInst>(&instruction))
      if (auto *statement = llvm::dyn_cast<llvm::InlineAsm>(call->getCalledOperand());
          statement && statement->getAsmString().contains(".sync"))
        call->setConvergent();
}

/// Only tile maps are passed by value. Without this mark each thread would get a copy, which the
/// copy engine can't use.
void markGridConstants(llvm::Function &function) {
  for (llvm::Argument &argument : function.args())
    if (argument.hasByValAttr())
      argument.addAttr(llvm::Attribute::get(function.getContext(), "nvvm.grid_constant"));
}

/// The schedule has unrolled what should be. More would only cost the driver's compiler time.
void forbidUnrolling(llvm::Function &function) {
  llvm::LLVMContext &context = function.getContext();
  llvm::DominatorTree dominators(function);
  llvm::LoopInfo loops(dominators);
  llvm::MDNode *option =
      llvm::MDNode::get(context, llvm::MDString::get(context, "llvm.loop.unroll.disable"));
  for (llvm::Loop *loop : loops.getLoopsInPreorder())
    loop->setLoopID(llvm::makePostTransformationMetadata(context, nullptr, {}, {option}));
}

llvm::ModulePassManager passesFrom(llvm::PassBuilder &builder) {
  // Kernels arrive unrolled and vectorized, and the driver optimizes again, so little is needed.
  // libdevice's branches are resolved before it is inlined many times over.
  llvm::ModulePassManager passes;
  if (auto error = builder.parsePassPipeline(
          passes, "nvvm-reflect,function(simplifycfg),always-inline,globaldce,"
                  "function(early-cse,instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(loop-"
                  "rotate,licm),early-cse)"))
    throw Error("LLVM: " + llvm::toString(std::move(error)));
  return passes;
}

} // namespace

PtxCompiler::PtxCompiler(int computeCapability, int version, bool isForOneArchitecture) {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
  });
  if (computeCapability < 80)
    throw Error("sm_" + std::to_string(computeCapability) +
                " is too old: Solder needs sm_80 or later");
  llvm::Triple triple("nvptx64-nvidia-cuda");
  std::string problem;
  const llvm::Target *target = llvm::TargetRegistry::lookupTarget(triple, problem);
  if (!target)
    throw Error("no NVPTX back end: " + problem);
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  // Later GPUs take the PTX of the last two, and nothing newer is emitted.
  const char *processor = isForOneArchitecture      ? "sm_90a"
                          : computeCapability >= 90 ? "sm_90"
                                                    : "sm_80";
  machine.reset(target->createTargetMachine(triple, processor, "+ptx" + std::to_string(version),
                                            options, std::nullopt, std::nullopt,
                                            llvm::CodeGenOptLevel::Less));
}

PtxCompiler::~PtxCompiler() = default;

void PtxCompiler::optimize(llvm::Module &module) const {
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  llvm::for_each(module, markConvergent);
  llvm::for_each(module, markGridConstants);
  linkLibdevice(module);

  runPasses(*machine, module, passesFrom);
  for (llvm::Function &function : module)
    if (!function.isDeclaration())
      forbidUnrolling(function);
}

std::string PtxCompiler::assembly(llvm::Module &module) const {
  return emitCode(*machine, module, llvm::CodeGenFileType::AssemblyFile);
}

} // namespace solder::codegen
