#pragma once

#include "dialects/kernel/KernelOps.h"

#define GET_OP_CLASSES
#include "dialects/kernel/TileOps.h.inc"

namespace solder::kernel {

/// The bytes of a panel's line, and of one step of a `group_mma` along it.
inline constexpr int kLineBytes = 128, kStepBytes = 32;
/// What a panel's start is a multiple of.
inline constexpr int kPanelAlignment = 1024;
/// The threads and the rows of a `group_mma`.
inline constexpr int kGroupThreads = 128, kGroupRows = 64;

/// A kernel's tile maps, in the order of its parameters for them.
llvm::SmallVector<TileMapOp> tileMapsOf(mlir::Operation *kernel);
/// Whether there are ops within `root` that only sm_90a has.
bool needsOwnArchitecture(mlir::Operation *root);

} // namespace solder::kernel
