#pragma once

// Values that are stored whatever it costs.

#include "passes/fusion/Groups.h"

namespace solder::fusion {

/// Makes `op` read each computed operand from memory.
void storeOperands(mlir::Operation *op, const Folds &folds);
/// Stores each factor of a product that comes from a norm. The norm needs a kernel anyway, which
/// can then spare every tile of the product the same work.
void storeNormedFactors(mlir::ModuleOp module, const Folds &folds);
/// Stores each factor of a large product, and each bias or mask of its softmax, that comes from a
/// lookup or is stored anyway. Tiles leave no place to check an index or store an operand.
void storeAwkwardOperands(mlir::ModuleOp module);
/// Stores a value wherever one more reshape would be too many for an address.
void limitReshapes(mlir::ModuleOp module, const Folds &folds);

} // namespace solder::fusion
