#pragma once

#include "passes/Options.h"

#include <functional>
#include <string_view>

namespace solder::jit {

/// A step of the autotuner: one candidate of one kernel has been timed, or refused.
struct TuningProgress {
  std::string key, schedule;
  int done = 0, total = 0; ///< Of this kernel's candidates.
  double seconds = 0;      ///< The whole program's time with this schedule.
  std::string refusal;     ///< Why it was dropped, or empty.
  std::string best;        ///< The winner so far.
};

struct Options {
  CompileOptions compile;
  /// Off: a run that would have to compile is an error. The caches and `warmUp` still serve.
  bool mayCompile = true;
  bool diskCache = true;
  /// Time the candidate schedules of kernels that have no stored winner.
  bool tune = false;
  /// On a GPU, a run that comes again is launched as one CUDA graph.
  bool cudaGraph = false;
  /// Before each run, find out whether an op makes a NaN or an infinity that reaches an output.
  bool checkFinite = false;
  std::function<void(const TuningProgress &)> onTuningProgress;
};

/// Applies text such as "fusion=off,write_block=never,schedule=vector:8 threads:256" to `base`.
/// Throws `Error`, naming the choices, for an unknown name or value.
Options parseOptions(std::string_view text, Options base);
/// The defaults, changed by SOLDER_OPTIONS.
Options defaultOptions();
/// Text from which `parseOptions` restores `options`.
std::string formatOptions(const CompileOptions &options);

} // namespace solder::jit
