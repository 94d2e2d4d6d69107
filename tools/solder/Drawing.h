#pragma once

#include "compiler/codegen/Compile.h"

#include <iosfwd>

namespace solder::cli {

/// For each kernel: what it computes and moves, its schedule, and why its fusion ended.
void describeKernels(const codegen::Request &request, const codegen::Result &result,
                     std::ostream &out);
/// The trace as a Graphviz graph, with a box around each kernel's ops.
void drawKernels(const codegen::Request &request, const codegen::Result &result, std::ostream &out);

} // namespace solder::cli
