#pragma once

#include "compiler/jit/Options.h"
#include "compiler/trace/Trace.h"
#include "runtime/Call.h"

namespace solder::runtime {
class Dispatcher;
}

namespace solder::jit {

/// A trace on a device. It compiles for the sizes and layouts that it meets, and remembers them.
/// Equal traces share their plans across the process, so a second program costs one pass over its
/// trace. Every method may be called from several threads at once, and throws `Error`.
///
/// Wherever tensors are only described (`warmUp`, `workspaceBytes`, `explain`), a null `data`
/// counts as aligned and apart from the others, and no `outputs` stands for dense ones.
class Program {
public:
  Program(trace::Trace trace, runtime::Device &device, Options options = defaultOptions());
  ~Program();

  const trace::Trace &trace() const;
  const runtime::Signature &signature() const;
  runtime::Device &device() const;
  const CompileOptions &compileOptions() const;
  /// What finds and launches its plans, each of which is a `CompiledPlan`.
  runtime::Dispatcher &dispatcher();

  /// Checks the tensors and puts the launches in the stream. Outputs may overlap inputs: the result
  /// is as if all reads came first. With the last call's shapes and strides this only patches
  /// addresses and scalars.
  void run(runtime::Views inputs, runtime::Views outputs, const runtime::RunOptions &options = {});
  /// Waits for the stream, then throws if a kernel of this thread's met an index out of range.
  void synchronize(runtime::Stream stream = nullptr);

  /// Compiles and loads what such a run needs, even without `mayCompile`, and launches nothing.
  /// The program keeps that plan for good.
  void warmUp(runtime::Views inputs, runtime::Views outputs = {}, runtime::Stream stream = nullptr);
  /// The size that `RunOptions::workspace` needs for such a run.
  size_t workspaceBytes(runtime::Views inputs, runtime::Views outputs = {},
                        runtime::Stream stream = nullptr);
  /// What became of each kernel of such a run.
  std::vector<KernelReport> explain(runtime::Views inputs, runtime::Views outputs = {});
  /// Changes `Options::mayCompile`.
  void allowCompiling(bool mayCompile);

  /// The last run as a JSON object: `launches`, `workspace_bytes` and `kernels`.
  std::string describe() const;
  /// How often this program has run the code generator. runtime/Counters.h has the process's sums.
  int64_t compilations() const;
  /// The plans that it holds, for `runtime::writePlans`.
  std::vector<runtime::Plan> plans() const;

private:
  class Impl;
  std::unique_ptr<Impl> impl;
};

/// Empties the process's plan cache and frees idle workspaces. Programs keep their plans.
void clearPlanCache();

} // namespace solder::jit
