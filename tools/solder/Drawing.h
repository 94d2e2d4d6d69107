#pragma once

#include "compiler/report/Explanation.h"

#include <iosfwd>

namespace solder::cli {

/// The trace as a Graphviz graph, with a box around each kernel's ops.
void drawKernels(const report::Explanation &explanation, std::ostream &out);

} // namespace solder::cli
