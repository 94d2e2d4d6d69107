#pragma once

#include "passes/emit/Tuples.h"
#include "passes/gpu/tile/Memory.h"

namespace solder::gpu {

/// The instructions that multiply tiles in shared memory.
class Multiplier {
public:
  /// A left factor of 64 rows for each layer, or one in registers.
  struct Left {
    llvm::SmallVector<Tile, 2> layers;
    Values words;

    size_t count() const { return words.empty() ? layers.size() : 1; }
  };

  /// By `wgmma`; by `mma.sync`; and by each lane's own arithmetic.
  static std::unique_ptr<Multiplier> ofGroups(const TileMemory &memory);
  static std::unique_ptr<Multiplier> ofWarps(const TileMemory &memory, bool isForAnyCard);
  static std::unique_ptr<Multiplier> ofLanes(const TileMemory &memory);
  Multiplier(const Multiplier &) = delete;
  Multiplier &operator=(const Multiplier &) = delete;
  virtual ~Multiplier() = default;

  /// Starts a product for each layer, and adds them to `sums` if there are any, unless `adds`
  /// is false. It may be null.
  virtual Values multiply(const Left &left, const Tile &right, int columns, int depth,
                          mlir::ValueRange sums, mlir::Value adds) = 0;
  /// Waits for all but the last `pending` layers. `sums` are results of those.
  virtual Values await(int /*pending*/, mlir::ValueRange sums) {
    kernel::SyncWarpOp::create(b);
    return sums;
  }
  /// Moves finished sums to the lanes where `kernel.group_mma` leaves them. `warp` counts through
  /// the block's groups.
  virtual Values arrange(const TileShape & /*left*/, const TileShape & /*right*/,
                         const Formula & /*warp*/, mlir::ValueRange sums) {
    return sums;
  }

protected:
  explicit Multiplier(const TileMemory &memory)
      : memory(memory), format(memory.format), b(memory.kernel.b), index(memory.kernel.index) {}

  Values orZeros(mlir::ValueRange sums, mlir::Value adds, const Left &left, int columns) {
    const Values zeros(left.count() * columns / 2, Scalar::zero(b, format.sum));
    return sums.empty() ? zeros : Values(chooseTuple(b, adds, sums, zeros));
  }

  const TileMemory &memory;
  const Format &format;
  Emitter &b;
  FormulaEmitter &index;
};

} // namespace solder::gpu
