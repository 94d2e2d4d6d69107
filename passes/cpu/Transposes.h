#pragma once

#include "passes/cpu/Evaluator.h"

namespace solder::cpu {

/// There are as many vectors as each has lanes.
Values transpose(Emitter &b, Values vectors);

/// A tile of a read that lies across the lines, copied to scratch memory so that it lies along
/// them.
class TransposedTile {
public:
  /// Emits the copy. Both of the tile's digits must have an extent of at least 16.
  TransposedTile(Context &context, expr::ReadOp read, const Tile &tile);

  /// Where the read's values are, for the tile's line number `line`.
  Span spanAt(const Formula &line, const Lanes &lanes) const;

  expr::ReadOp read;

private:
  void copyBlock(const Formula &line, const Formula &place);
  Span spanAt(const Formula &line, const Formula &place, int lanes) const;

  Context &context;
  Tile tile;
  int side;
  int64_t pitch;
  mlir::Value scratch;
};

} // namespace solder::cpu
