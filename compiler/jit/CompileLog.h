#pragma once

// What SOLDER_LOG=compiles prints.

#include "compiler/jit/PlanCache.h"

namespace solder::jit {

/// Throws `Error` if SOLDER_LOG has a word that means nothing.
bool logsCompilations();

/// A plan that no cache in memory had.
struct Miss {
  const trace::Trace &trace;
  const runtime::Device &device;
  const CompileOptions &options;
  /// It doesn't hold the new plan yet.
  Family &family;
  const runtime::Operands &call;
  const CompiledPlan &plan;
  bool isFromDisk;
  std::chrono::steady_clock::duration time;
};

/// Says on standard error what it was, and how it differs from the nearest earlier one.
void log(const Miss &miss);

} // namespace solder::jit
