#pragma once

#include "passes/gpu/tile/Memory.h"

namespace solder::gpu {

/// The instructions that bring tiles into shared memory.
class Feed {
public:
  /// A part of a factor: its first place, where its depth starts, and its array's outer
  /// coordinates.
  struct Corner {
    Formula place, depth;
    expr::Formulas outer;
  };

  static std::unique_ptr<Feed> ofEngine(const TileMemory &memory, const TileLayout &layout);
  static std::unique_ptr<Feed> ofLanes(const TileMemory &memory);
  Feed(const Feed &) = delete;
  Feed &operator=(const Feed &) = delete;
  virtual ~Feed() = default;

  /// Starts the loads of a stage, whose barrier's phase ends when they have landed.
  virtual void load(llvm::ArrayRef<Tile> tiles, llvm::ArrayRef<Corner> corners,
                    mlir::Value barrier) = 0;

protected:
  explicit Feed(const TileMemory &memory)
      : memory(memory), b(memory.kernel.b), index(memory.kernel.index) {}

  const TileMemory &memory;
  Emitter &b;
  FormulaEmitter &index;
};

} // namespace solder::gpu
