#pragma once

#include "compiler/trace/Trace.h"
#include "tools/solder/Commands.h"

namespace solder::cli {

/// Makes outputs of the values that --print and --print-all ask for. They follow the trace's own,
/// in the order of their ops.
void addPrintedValues(trace::Trace &trace, const Settings &settings);

} // namespace solder::cli
