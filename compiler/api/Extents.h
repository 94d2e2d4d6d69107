#pragma once

// The numbers in an op's attributes that may differ between evaluations of one lazy graph, such as
// a slice's bounds. parameters.def says which parameters hold them.

#include "compiler/trace/Trace.h"

#include <functional>

namespace solder::detail {

/// Replaces each such number, in a fixed order. None is negative. Whatever changes an op's meaning
/// is left alone: a sign, or a size of 0 or 1.
void replaceExtents(trace::Op op, trace::Attributes &attributes,
                    const std::function<Formula(int64_t)> &replace);
/// Whether the op can have any.
bool hasExtents(trace::Op op);

} // namespace solder::detail
