#pragma once

#include "runtime/Plan.h"

namespace solder::runtime {

/// Throws `Error` unless every index, symbol and count in the plan is one that the runtime can
/// follow. For plans that come from a file.
void validate(const Plan &plan);

/// Why the plan can't run on a device, or empty if it can.
std::string whyUnsuited(const Plan &plan, const Target &device);

} // namespace solder::runtime
