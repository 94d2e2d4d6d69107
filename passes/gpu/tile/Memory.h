#pragma once

#include "passes/gpu/tile/Layout.h"

namespace solder::gpu {

using Values = llvm::SmallVector<mlir::Value>;

/// A tile in shared memory, or some of its places.
struct Tile {
  const TileShape *shape = nullptr;
  /// An i32.
  Scalar byte;
};

/// A block's shared memory, as one of its threads sees it.
struct TileMemory {
  /// A byte of `tiles`, as an i32 and a constant.
  struct Address {
    Scalar index;
    int offset;

    Scalar whole() const { return index + index.like(offset); }
  };

  Scalar word(const Formula &x) const { return kernel.index.emit(x).to(kernel.b.getI32Type()); }
  /// Of the element at `along` in a line, which may lie in a later panel.
  Address inLine(const Tile &tile, const Formula &line, const Formula &along) const;
  Address at(const Tile &tile, const Formula &place, const Formula &depth) const;
  /// Loads `count` elements from there on, along the line.
  Values load(const Tile &tile, const Formula &place, const Formula &depth, int count) const;

  KernelBuilder &kernel;
  const Format &format;
  mlir::Value tiles, barriers, exchange;
  /// The thread's number within its group.
  Formula thread;
};

} // namespace solder::gpu
