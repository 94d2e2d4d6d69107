#pragma once

// The plans that the process has loaded, shared among programs with equal traces.

#include "compiler/codegen/Compile.h"
#include "runtime/Waiting.h"
#include "runtime/exec/PlanList.h"

namespace solder::jit {

/// A loaded plan, with what the compiler said of it.
class CompiledPlan final : public runtime::Executable {
public:
  CompiledPlan(codegen::Result result, runtime::Device &device)
      : Executable(std::move(result.plan), device), kernels(std::move(result.kernels)) {}

  const std::vector<KernelReport> kernels;
};
using CompiledRef = std::shared_ptr<const CompiledPlan>;

/// The plans of one trace, with one set of options, on one device or a part of it.
struct Family {
  const runtime::Target target;
  /// All that decides a plan's code, but the call and the build.
  const std::string key;
  runtime::PlanList plans;
  /// Held from a miss until its plan is in the list, so that concurrent misses compile once.
  runtime::Turn missTurn;
};

/// Finds or creates the family. The cache keeps those that were asked for most recently. `variant`
/// names whatever else changes the code.
std::shared_ptr<Family> familyOf(const trace::Trace &trace, const runtime::Device &device,
                                 const runtime::Target &target, const CompileOptions &options,
                                 const std::string &variant);

/// Whether two nodes add the same to a family's key.
bool compileAlike(const trace::Node &a, const trace::Node &b);

void forgetFamilies();

} // namespace solder::jit
