#pragma once

// What became of a trace: the facts that every form of `explain` shows.

#include "compiler/codegen/Compile.h"
#include "compiler/jit/Program.h"

namespace solder::report {

/// Whether to list the schedules that the autotuner would try.
enum class Candidates : uint8_t { hidden, shown };

struct ExplainedKernel : KernelReport {
  /// The trace's ops in it: its nodes, but for inputs and constants.
  std::vector<trace::NodeId> ops;
  std::vector<trace::Origin> origins;
  runtime::Launch launch;
  int64_t blocks = 0;
};

struct Explanation {
  const trace::Trace *trace = nullptr;
  runtime::Target target;
  /// Empty for a GPU that needn't be present.
  std::string device;
  /// The value of each of the trace's size symbols.
  std::vector<int64_t> sizes;
  /// One for each launch of the plan.
  std::vector<ExplainedKernel> kernels;
  int64_t bytesRead = 0, bytesWritten = 0, temporaryBytes = 0;
};

/// Of a compilation. The request's trace must outlive it.
Explanation explain(const codegen::Request &request, const codegen::Result &result);

/// A plan serves many sizes, but its bytes and estimates are those of the sizes that it was
/// compiled for. If any size is symbolic, it takes a compilation to have those of another call.
enum class Figures : uint8_t { ofPlan, ofCall };

/// Of a run whose tensors are only described. The program must outlive it.
Explanation explain(jit::Program &program, runtime::Views inputs, runtime::Views outputs,
                    Figures figures, runtime::Stream stream = nullptr);

std::vector<std::string> opNamesOf(const ExplainedKernel &kernel, const trace::Trace &trace);

} // namespace solder::report
