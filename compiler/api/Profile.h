#pragma once

#include "compiler/api/Specializer.h"

namespace solder::detail {

/// Times a completed call in the current stream. It writes none of the call's tensors.
Profile profileOf(jit::Program &program, const Call &call);

} // namespace solder::detail
