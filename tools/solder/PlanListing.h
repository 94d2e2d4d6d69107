#pragma once

// What `explain` and `dump` can tell of a plan file, which has no trace.

#include "runtime/Plan.h"

#include <iosfwd>

namespace solder::cli {

/// The inputs and outputs, and for each plan its device, the calls that it serves and its launches.
void listPlans(std::span<const runtime::Plan> plans, std::ostream &out);
/// Each plan's PTX. Throws if they hold machine code.
void dumpPlans(std::span<const runtime::Plan> plans, std::ostream &out);

} // namespace solder::cli
