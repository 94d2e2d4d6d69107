#pragma once

#include "tools/solder/HostTensor.h"

#include <iosfwd>

namespace solder::cli {

/// A line with the dtype, the shape, and the first and last elements. Unless there is at most one
/// element, a second gives their range and mean, and counts what is not finite.
void printSummary(const std::string &name, const HostTensor &tensor, std::ostream &out);

} // namespace solder::cli
