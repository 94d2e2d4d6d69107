#pragma once

#include "passes/analysis/Sizes.h"

namespace solder::fusion {

/// Renumbers the points along `variable` so that its axes run in the memory order of one access:
/// the largest write in an elementwise fusion, else the largest access for the rows, and for
/// the columns the first that covers a row.
void orderAxes(expr::FusionOp fusion, int variable, const Sizes &sizes);

} // namespace solder::fusion
