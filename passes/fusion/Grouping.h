#pragma once

#include "passes/fusion/Groups.h"

namespace solder::fusion {

struct GroupingRules : Settings {
  Folds folds;
  /// Why the consumers of one of those may not join its kernel. Empty if they may.
  std::function<llvm::StringRef(mlir::Operation *)> whyClosed;
  /// What may share a kernel with a scan or a sort.
  std::function<Company(expr::AlongAxis)> companyOf;
};

/// Gives each root a home. Every other op is computed wherever it is needed.
/// Without `cones`, any amount of work is taken to fit a kernel.
Grouping groupOps(mlir::ModuleOp module, const GroupingRules &rules, const Cones &cones = Cones());

} // namespace solder::fusion
