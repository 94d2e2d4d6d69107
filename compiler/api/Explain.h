#pragma once

#include "compiler/jit/Program.h"

namespace solder::detail {

/// What becomes of such a run, as text for people.
std::string explain(jit::Program &program, runtime::Views inputs, runtime::Views outputs);

} // namespace solder::detail
