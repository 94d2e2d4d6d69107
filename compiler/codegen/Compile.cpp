#include "compiler/codegen/Compile.h"

#include "compiler/codegen/HostImage.h"
#include "compiler/codegen/Import.h"
#include "compiler/codegen/Isolation.h"
#include "compiler/codegen/KernelNames.h"
#include "compiler/codegen/LineInfo.h"
#include "compiler/codegen/PlanBuilder.h"
#include "compiler/codegen/Ptx.h"
#include "compiler/codegen/Reports.h"
#include "dialects/kernel/TileOps.h"
#include "passes/Passes.h"
#include "passes/Pipeline.h"
#include "passes/emit/Repeats.h"
#include "runtime/Waiting.h"

#include <solder/error.h>

#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/Module.h>
#include <mlir/IR/Action.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Export.h>

using namespace mlir;

namespace solder::codegen {
namespace {

using Kind = runtime::Target::Kind;

/// The reductions whose fusions are forced to the schedule "unfused".
std::vector<int> findUnfusedReductions(ModuleOp module, const CompileOptions &options) {
  std::vector<int> numbers;
  for (auto fusion : module.getOps<expr::FusionOp>()) {
    auto forced = options.schedules.find(fusion.getTuningKey().value_or("*").str());
    if (forced == options.schedules.end())
      forced = options.schedules.find("*");
    if (forced != options.schedules.end() && forced->second == "unfused")
      llvm::append_range(numbers, fusion.getReductions());
  }
  return numbers;
}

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
    // An exception would leak what MLIR holds, so abandoned work skips the passes that remain.
    context.registerActionHandler([](function_ref<void()> perform, const tracing::Action &action) {
      if (checkpoint() || !isa<PassExecutionAction>(action))
        perform();
    });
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
    fusions = reportFusions(*module, request.trace->signature);
    run([&](PassManager &passes) { pipeline.addKernels(passes); });
    nameKernels(*module, *request.trace, fusions);
  }

  Result expand() {
    run([&](PassManager &passes) { pipeline.addExpansion(passes); });
    Result result{buildPlan(*module, request), reportKernels(*module, fusions)};
    if (request.options.lineInfo)
      labelLaunches(result, *request.trace);
    return result;
  }

  /// Optimized LLVM IR as text, assembly, or else what a plan holds.
  std::string generate(std::optional<Stage> stage) {
    eraseRepeatedLaunches(*module);
    const bool isExact = isForOneArchitecture();
    run([&](PassManager &passes) { pipeline.addConversion(passes); });
    if (request.options.lineInfo && request.target.kind == Kind::cuda)
      addLineInfo(*module);
    auto ptx = dyn_cast_if_present<IntegerAttr>(ir()->removeAttr(kernel::kPtxVersionAttr));
    std::unique_ptr<llvm::Module> code = translateModuleToLLVMIR(
        *module, llvmContext, "solder", /*disableVerification=*/!request.options.verify);
    check(code != nullptr);
    std::string text;
    auto finish = [&](const auto &compiler, auto binary) {
      compiler.optimize(*code);
      check(problems.empty());
      if (stage == Stage::llvm)
        llvm::raw_string_ostream(text) << *code;
      else
        text = stage ? compiler.assembly(*code) : (compiler.*binary)(*code);
    };
    if (request.target.kind == Kind::cuda)
      finish(PtxCompiler(request.target.computeCapability, ptx ? int(ptx.getInt()) : 80, isExact),
             &PtxCompiler::assembly);
    else
      finish(HostCompiler(request.target.hostFeatures, request.target.kind == Kind::cpu
                                                           ? HostCompiler::Goal::fastCode
                                                           : HostCompiler::Goal::quickCompile),
             &HostCompiler::image);
    check(problems.empty());
    return text;
  }

  ModuleOp ir() { return *module; }
  bool isForOneArchitecture() {
    return request.target.kind == Kind::cuda && kernel::needsOwnArchitecture(*module);
  }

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
    if (!checkpoint())
      throw runtime::Interrupted();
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
  std::vector<KernelReport> fusions;
};

Result compileHere(const Request &request) {
  Compilation compilation(request, nullptr);
  compilation.fuse();
  compilation.emitKernels();
  Result result = compilation.expand();
  using Format = runtime::Module::Format;
  const bool isExact = compilation.isForOneArchitecture();
  if (!result.plan.launches.empty())
    result.plan.modules.push_back(
        {request.target.kind == Kind::cuda ? Format::ptx : Format::hostImage,
         compilation.generate(std::nullopt), isExact});
  return result;
}

std::string dumpHere(const Request &request, Stage stage, DumpDetail detail) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  Compilation compilation(request, detail.afterEachPass ? &stream : nullptr);
  if (stage >= Stage::fused)
    compilation.fuse();
  if (stage >= Stage::kernel)
    compilation.emitKernels();
  if (stage < Stage::llvm) {
    // `solder explain` lists them more readably.
    for (auto fusion : compilation.ir().getOps<expr::FusionOp>())
      fusion.removeCandidatesAttr();
    compilation.ir().print(
        stream,
        OpPrintingFlags().enableDebugInfo(detail.locations).useLocalScope(detail.locations));
    return text;
  }
  compilation.expand();
  std::string code = compilation.generate(stage);
  return text + code;
}

/// Passes recurse as deep as a fusion is. A compilation that runs out of memory leaks some, but its
/// stack comes back, and that is room enough for the whole of a small one.
size_t stackBytesFor(const trace::Trace &trace) {
  constexpr size_t kMostNodesOfSmallTrace = 128;
  return size_t(trace.nodes.size() <= kMostNodesOfSmallTrace ? 8 : 64) << 20;
}

/// Gives `work` copies of the request and its trace, since an interrupted caller doesn't stay.
template <typename Work> auto isolate(const Request &request, Work work) {
  auto result = std::make_shared<std::invoke_result_t<Work, const Request &>>();
  auto job = [result, work, own = request, trace = *request.trace]() mutable {
    own.trace = &trace;
    *result = work(own);
  };
  runIsolated(std::move(job), stackBytesFor(*request.trace));
  return std::move(*result);
}

} // namespace

Result compile(const Request &request) { return isolate(request, compileHere); }

std::string dump(const Request &request, Stage stage, DumpDetail detail) {
  return isolate(request, [=](const Request &own) { return dumpHere(own, stage, detail); });
}

} // namespace solder::codegen
