#pragma once

#include "compiler/jit/Options.h"
#include "compiler/jit/PlanCache.h"
#include "compiler/jit/Winners.h"

namespace solder::jit {

/// Whether stored winners and tuning may change a program's schedules. They may not where the user
/// has forced one on every kernel, or in batch-invariant mode, since a key depends on the batch.
bool isTunable(const CompileOptions &options);

/// Adds the winners' schedules, for the keys that the options say nothing about.
void applyWinners(const Winners &winners, CompileOptions &options);

/// Compiles and loads. Called from several threads at once.
using Build = std::function<CompiledRef(const codegen::Request &)>;

/// Applies the winners to the request, and builds it. If the compiler refuses winners that are only
/// cached, the request is built as it was.
CompiledRef buildWithWinners(const Winners &winners, codegen::Request &request, const Build &build);

/// What the autotuner needs of the program that it works for.
struct TuningJob {
  codegen::Request request;
  const runtime::Operands &call;
  runtime::Device &device;
  runtime::Stream stream;
  Build build;
  std::function<void(const TuningProgress &)> onProgress;
};

/// Times the candidates of each kernel that has no stored winner, one kernel after another, stores
/// the winners, and gives the plan that uses them all.
CompiledRef tune(TuningJob job);

} // namespace solder::jit
