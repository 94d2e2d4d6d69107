#pragma once

#include "passes/gpu/BodyEmitter.h"

namespace solder::gpu {

/// Moves a block's short rows between global and shared memory as one span, at full width, however
/// odd the rows' length is.
class RowTile {
public:
  /// The block has `rows` rows from row `rows * tile` on, which fit in `elements`.
  RowTile(KernelBuilder &kernel, BodyEmitter &body, const Traits &traits, int rows,
          int64_t elements, const Formula &tile, const Formula &thread, int threads);
  void copyIn();
  void copyOut();
  /// Where an access that goes through a tile finds this point.
  std::optional<std::pair<mlir::Value, Formula>> locate(mlir::Operation *access, const Formula &row,
                                                        const Formula &column) const;

private:
  void copy(bool outwards);

  KernelBuilder &kernel;
  BodyEmitter &body;
  const Traits &traits;
  int rows, threads;
  int64_t elements;
  Formula tile, thread;
  llvm::DenseMap<mlir::Operation *, mlir::Value> tiles;
};

} // namespace solder::gpu
