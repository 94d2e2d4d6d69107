#pragma once

#include "runtime/Plan.h"
#include "runtime/exec/Operands.h"

namespace solder::report {

struct Traffic {
  int64_t read = 0, written = 0;
};

/// The bytes of all the tensors and temporaries that a launch is given, which is all that a plan
/// says. It is too much for a kernel that touches only a part, as a gather does.
Traffic wholeTraffic(const runtime::Plan &plan, size_t launch, const runtime::Operands &operands,
                     std::span<const int64_t> symbols);

} // namespace solder::report
