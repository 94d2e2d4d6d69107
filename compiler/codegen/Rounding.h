#pragma once

// Where 16-bit floats are rounded. They stay in f32 between arithmetic ops, but whatever decides on
// one must see the value that storing it would leave.

#include "compiler/trace/Trace.h"

namespace solder::codegen {

/// Whether the node takes its arguments rounded to their dtypes.
bool decides(const trace::Node &node);
/// For each node, whether rounding it to its dtype is known to change nothing.
std::vector<bool> findRounded(const std::vector<trace::Node> &nodes);

} // namespace solder::codegen
