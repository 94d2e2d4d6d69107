#pragma once

// Quantities and tables for people.

#include "compiler/trace/Wording.h"

#include <vector>

namespace solder::report {

/// Three significant digits and a unit, as "12.3 MB" or "450 us".
std::string formatBytes(double bytes);
std::string formatSeconds(double seconds);
/// Lines whose cells are aligned in columns.
std::string tabulated(std::span<const std::vector<std::string>> rows);

} // namespace solder::report
