#include "compiler/codegen/Compile.h"

#include "compiler/codegen/HostImage.h"
#include "compiler/codegen/Import.h"
#include "compiler/codegen/Isolation.h"
#include "compiler/codegen/PlanBuilder.h"
#include "compiler/codegen/Ptx.h"
#include "passes/Passes.h"
#include "passes/Pipeline.h"

#include <solder/error.h>

#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/Module.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Export.h>

using namespace mlir;

namespace solder::codegen {
namespace {

using Kind = runtime::Target::Kind;

/// One trip down the pipeline. Its steps are called in order.
class Compilation {
public:
  /// The IR after each pass goes to `log`, if there is one.
  Compilation(const Request &request, llvm::raw_ostream *log)
      : request(request), pipeline{request.target, request.options}, log(log),
        context(MLIRContext::Threading::DISABLED) {
    loadDialects(context);
    registerBuiltinDialectTranslation(context);
    registerLLVMDialectTranslation(context);
    context.printOpOnDiagnostic(false);
    context.getDiagEngine().registerHandler(
        [this](Diagnostic &note) { problems += note.str() + "; "; });
    llvmContext.setDiscardValueNames(true);
    llvmContext.setDiagnosticHandlerCallBack(
        [](const llvm::DiagnosticInfo *note, void *text) {
          llvm::raw_string_ostream stream(*static_cast<std::string *>(text));
          llvm::DiagnosticPrinterRawOStream printer(stream);
          if (note->getSeverity() == llvm::DS_Error)
            note->print(printer);
        },
        &problems);
    module = importTrace(context, request);
    check(!request.options.verify || succeeded(verify(*module)));
  }

  void fuse() {
    auto attempt = [&](ArrayRef<int> unfused) {
      run([&](PassManager &passes) {
        pipeline.addFusion(passes, unfused);
        pipeline.addScheduling(passes);
      });
    };
    attempt({});
    // Which fusions are to fall back is known only once they have been formed and have keys.
    if (std::vector<int> unfused = findUnfusedReductions(*module, request.options);
        !unfused.empty()) {
      module = importTrace(context, request);
      attempt(unfused);
    }
  }

  void emitKernels() {
    annotateFusions(*module);
    run([&](PassManager &passes) { pipeline.addKernels(passes); });
  }

  Result expand() {
    run([&](PassManager &passes) { pipeline.addExpansion(passes); });
    return buildPlan(*module, request);
  }

  /// Optimized LLVM IR as text, assembly, or else what a plan holds.
  std::string generate(std::optional<Stage> stage) {
    run([&](PassManager &passes) { pipeline.addConversion(passes); });
    std::unique_ptr<llvm::Module> code = translateModuleToLLVMIR(
        *module, llvmContext, "solder", /*disableVerification=*/!request.options.verify);
    check(code != nullptr);
    std::string text;
    auto finish = [&](const auto &compiler, auto binary) {
      compiler.optimize(*code);
      if (stage == Stage::llvm)
        llvm::raw_string_ostream(text) << *code;
      else
        text = stage ? compiler.assembly(*code) : (compiler.*binary)(*code);
    };
    if (request.target.kind == Kind::cuda)
      finish(PtxCompiler(request.target.computeCapability), &PtxCompiler::assembly);
    else
      finish(HostCompiler(request.target.hostFeatures, request.target.kind == Kind::cpu
                                                           ? HostCompiler::Goal::fastCode
                                                           : HostCompiler::Goal::quickCompile),
             &HostCompiler::image);
    check(problems.empty());
    return text;
  }

  ModuleOp ir() { return *module; }

private:
  void run(function_ref<void(PassManager &)> addPasses) {
    PassManager passes(&context);
    passes.enableVerifier(request.options.verify);
    if (log)
      passes.enableIRPrinting([](Pass *, Operation *) { return false; },
                              [](Pass *, Operation *) { return true; }, false, false, false, *log);
    addPasses(passes);
    check(succeeded(passes.run(*module)));
  }

  void check(bool isFine) const {
    if (!isFine)
      throw Error("cannot compile: " + StringRef(problems).rtrim("; ").str());
  }

  const Request &request;
  Pipeline pipeline;
  llvm::raw_ostream *log;
  std::string problems;
  MLIRContext context;
  llvm::LLVMContext llvmContext;
  OwningOpRef<ModuleOp> module;
};

} // namespace

Result compile(const Request &request) {
  Result result;
  runIsolated([&] {
    Compilation compilation(request, nullptr);
    compilation.fuse();
    compilation.emitKernels();
    result = compilation.expand();
    using Format = runtime::Module::Format;
    if (!result.plan.launches.empty())
      result.plan.modules.push_back(
          {request.target.kind == Kind::cuda ? Format::ptx : Format::hostImage,
           compilation.generate(std::nullopt)});
  });
  return result;
}

std::string dump(const Request &request, Stage stage, bool afterEachPass) {
  std::string text;
  runIsolated([&] {
    llvm::raw_string_ostream stream(text);
    Compilation compilation(request, afterEachPass ? &stream : nullptr);
    if (stage >= Stage::fused)
      compilation.fuse();
    if (stage >= Stage::kernel)
      compilation.emitKernels();
    if (stage < Stage::llvm) {
      // `solder explain` lists them more readably.
      for (Operation &op : *compilation.ir().getBody())
        op.removeAttr(kCandidatesAttr);
      compilation.ir().print(stream);
      return;
    }
    compilation.expand();
    std::string code = compilation.generate(stage);
    stream << code;
  });
  return text;
}

} // namespace solder::codegen
