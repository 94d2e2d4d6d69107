#pragma once

#include "passes/fusion/Groups.h"

namespace solder::fusion {

struct GroupingRules : Settings {
  std::function<bool(expr::ReduceOp)> fusesRead, fusesWrite;
};

/// Decides which fusions there are. Every op without a home is recomputed where it is needed, and
/// so is one whose home is not in an earlier stage.
Grouping groupOps(mlir::ModuleOp module, const GroupingRules &rules);

} // namespace solder::fusion
