#pragma once

// Where a kernel's ops were written.

#include "compiler/trace/Trace.h"

namespace solder::report {

/// The distinct origins of these nodes, in their order. Those that say nothing are left out.
std::vector<trace::Origin> originsOf(const trace::Trace &trace, std::span<const trace::NodeId> ids);

/// Their distinct names, as "a, b" or "layer3/{attention, mlp}". Empty if they have none.
std::string namesText(std::span<const trace::Origin> origins, size_t mostShown = 8);
/// An entry for each file, as "model.py:12-14, 20".
std::vector<std::string> sourceTexts(std::span<const trace::Origin> origins);
/// The first few of both, for a table's cell.
std::string originSummary(std::span<const trace::Origin> origins);

} // namespace solder::report
