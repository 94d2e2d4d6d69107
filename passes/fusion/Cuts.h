#pragma once

#include "passes/fusion/Grouping.h"

namespace solder::fusion {

/// Decides which values are stored rather than computed where they are needed, and adds their
/// stores and loads to the module. Gives what is then left for each store and fold to compute.
Cones placeCuts(mlir::ModuleOp module, const GroupingRules &rules);

} // namespace solder::fusion
