#pragma once

#include "passes/schedule/BodyEmitter.h"

namespace solder::schedule {

/// Moves a block's short rows between global and shared memory as one span, at full width, however
/// odd the rows' length is.
class RowStage {
public:
  /// The block has `rows` rows, none longer than `maxLength`, from row `rows * tile`.
  RowStage(KernelBuilder &kernel, BodyEmitter &body, const Traits &traits, int rows,
           int64_t maxLength, const Formula &tile, const Formula &thread, int threads);
  void copyIn();
  void copyOut();
  /// Where a staged access finds this point.
  std::optional<std::pair<mlir::Value, Formula>> locate(mlir::Operation *access, const Formula &row,
                                                        const Formula &column) const;

private:
  void copy(bool outwards);

  KernelBuilder &kernel;
  BodyEmitter &body;
  const Traits &traits;
  int rows, threads;
  int64_t maxLength;
  Formula tile, thread;
  llvm::DenseMap<mlir::Operation *, mlir::Value> tiles;
};

} // namespace solder::schedule
