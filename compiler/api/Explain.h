#pragma once

#include "compiler/jit/Program.h"

namespace solder::detail {

/// What becomes of such a run, as text for people. The candidates are the other schedules that the
/// autotuner would try.
std::string explain(jit::Program &program, runtime::Views inputs, runtime::Views outputs,
                    bool withCandidates = false);

} // namespace solder::detail
