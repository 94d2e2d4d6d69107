#pragma once

#include "passes/gpu/tile/TileBlock.h"

namespace solder::gpu {

/// A warp's sums, and what becomes of them.
struct Epilogue {
  /// The axis that the sums' columns lie along, and the tile's first place on it.
  ProductAxis axis;
  Formula firstColumn;
  /// For each product, the lane's sums, layer by layer.
  std::vector<Values> sums;
  /// Values that go with the lane's two rows of a single layer.
  std::vector<std::array<mlir::Value, 2>> ofRows;
  /// A fold's result at a point, from each product's sum there and then each of `ofRows`.
  llvm::function_ref<mlir::Value(mlir::OpResult, llvm::ArrayRef<mlir::Value>)> resultOf;
};

/// Runs what follows the folds.
void emitEpilogue(TileBlock &block, const TileBlock::Place &place, const Epilogue &epilogue);

/// Runs `finish` on the merged `state` of all parts, in the warp that comes last. The same warp of
/// each part's block calls this, with the number of their `tile` among `tiles`.
void joinParts(TileBlock &block, const Formula &tile, const Formula &tiles, const Formula &part,
               const Values &state,
               llvm::function_ref<Values(mlir::ValueRange, mlir::ValueRange)> merge,
               llvm::function_ref<void(const Values &)> finish);

} // namespace solder::gpu
