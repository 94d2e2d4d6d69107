#pragma once

// What a block keeps in shared memory.

#include "passes/gpu/tile/Schedule.h"

namespace solder::gpu {

/// A part of a factor, as panels.
struct TileShape {
  TileShape(const Factor &factor, const Format &format, int places, int depth);

  int pitch() const { return lines * kLineBytes; }
  int bytes() const { return panels * pitch(); }
  /// Where the places from `first` on start, which is a multiple of 64.
  int offsetOf(int first) const {
    return array.isTransposed ? first / width * pitch() : first * kLineBytes;
  }

  const Factor *factor;
  Factor::Array array;
  /// The elements of a line.
  int width;
  int lines, panels;
};

/// Stages that are filled and emptied in turn. Each holds one tile of every shape.
struct RingLayout {
  int offsetOf(size_t shape) const;
  int stageBytes() const { return offsetOf(shapes.size()); }

  llvm::SmallVector<TileShape, 2> shapes;
  int stages = 1;
};

struct TileLayout {
  /// Each warp passes its sums to the epilogue through so many rows, of so many sums.
  static constexpr int kExchangeRows = 8, kExchangePitch = 72;
  /// The rings of a chain. Other products have one.
  enum Ring : uint8_t { kQueries, kKeys, kValues };

  TileLayout(const TiledProduct &product, const TileSchedule &schedule);

  /// Two for each stage, and one for each team.
  int barriers() const;
  int tileBytes() const;
  int64_t bytes() const;

  llvm::SmallVector<RingLayout, 3> rings;
  /// How much of the first product's depth a stage holds.
  int depth;
  /// The columns of the sums that the epilogue gets.
  int width;
  int exchangeSums, sumBytes, teams;
};

} // namespace solder::gpu
