#pragma once

// The trace file format, version 1.

#include "compiler/trace/Trace.h"

namespace solder::trace {

/// Reads and checks a whole trace. Throws `Error`, naming the place and the cause.
Trace load(std::string_view json);

/// Text from which `load` makes a trace with the same meaning, with one op a line.
std::string save(const Trace &trace);

/// A number as a trace spells it.
std::string scalarText(const Scalar &value);
/// What `save` calls each node. A constant's name is its value.
std::vector<std::string> nodeNames(const Trace &trace);

} // namespace solder::trace
