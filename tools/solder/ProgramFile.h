#pragma once

#include "compiler/trace/Trace.h"
#include "runtime/Plan.h"
#include "tools/solder/Commands.h"

namespace solder::cli {

/// What a subcommand is given: a trace, or the plans that `compile` made of one.
struct ProgramFile {
  /// Tells the two apart by the file's content.
  explicit ProgramFile(const Settings &settings);

  /// Throws for a plan file, saying that `what` needs more.
  trace::Trace &traceFor(const std::string &what);

  std::string path;
  std::optional<trace::Trace> trace;
  std::vector<runtime::Plan> plans;
};

} // namespace solder::cli
