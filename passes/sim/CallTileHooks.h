#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace solder {

/// Replaces the ops of TileOps.td with calls of the simulator. `sites` counts the places where
/// threads meet.
mlir::LogicalResult callTileHooks(mlir::func::FuncOp kernel, int64_t &sites);

} // namespace solder
