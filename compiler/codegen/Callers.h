#pragma once

#include "compiler/trace/Trace.h"

namespace solder::codegen {

/// The line of the host's own code that has called into the library, from its debug information.
/// Null if that code has none. It stays valid until this thread ends.
const trace::Origin *findCaller();

} // namespace solder::codegen
