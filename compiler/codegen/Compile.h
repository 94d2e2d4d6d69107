#pragma once

// The code generator's whole interface. It names no LLVM type.

#include "compiler/trace/Trace.h"
#include "passes/Options.h"
#include "runtime/Plan.h"

namespace solder::codegen {

struct Request {
  const trace::Trace *trace = nullptr;
  runtime::Target target;
  runtime::Arrangement arrangement;
  /// A value for each size and stride symbol. The plan is scheduled for these and is valid for
  /// them; its guards say for which others.
  std::vector<int64_t> symbols;
  CompileOptions options;
  Reach reach = Reach::exact;
};

struct Result {
  runtime::Plan plan;
  std::vector<KernelReport> kernels; ///< One for each launch.
};

/// Safe to call from several threads at once. Throws `Error`.
Result compile(const Request &request);

enum class Stage : uint8_t {
  expr,   ///< The `expr` dialect, as imported.
  fused,  ///< After fusion.
  kernel, ///< The `kernel` dialect, with its reductions and copies still whole ops.
  llvm,   ///< Optimized LLVM IR.
  ptx,    ///< PTX, or host assembly.
};

struct DumpDetail {
  /// First the IR after each pass that leads to the stage.
  bool afterEachPass = false;
  /// Each MLIR op's trace node, with its name and source.
  bool locations = false;
};

/// The program's text at `stage`.
std::string dump(const Request &request, Stage stage, DumpDetail detail = {});

} // namespace solder::codegen
