#include "dialects/kernel/TileOps.h"

#include <mlir/IR/Builders.h>

using namespace mlir;

#define GET_OP_CLASSES
#include "dialects/kernel/TileOps.cpp.inc"

namespace solder::kernel {

SmallVector<TileMapOp> tileMapsOf(Operation *kernel) {
  SmallVector<TileMapOp> maps;
  kernel->walk([&](TileMapOp map) { maps.push_back(map); });
  return maps;
}

bool needsOwnArchitecture(Operation *root) {
  auto stopAtOne = [](Operation *op) {
    return isa<GroupMmaOp, SetRegistersOp>(op) ? WalkResult::interrupt() : WalkResult::advance();
  };
  return root->walk(stopAtOne).wasInterrupted();
}

LogicalResult TileMapOp::verify() {
  const size_t rank = getExtents().size();
  if (rank < 2 || rank > 5 || getStrides().size() != rank - 1)
    return emitOpError("needs 2 to 5 extents, and a stride for each but the first");
  if (getLines() == 0 || getLines() > 256)
    return emitOpError("needs 1 to 256 lines");
  return success();
}

LogicalResult LoadTileOp::verify() {
  auto map = getMap().getDefiningOp<TileMapOp>();
  if (!map || map.getExtents().size() != getCorner().size())
    return emitOpError("needs a tile map, and a coordinate for each of its axes");
  return success();
}

LogicalResult GroupMmaOp::verify() {
  const size_t count = getNumResults();
  if (count == 0 || count % 4 != 0 || count > 128 ||
      (!getSums().empty() && getSums().size() != count))
    return emitOpError("needs a multiple of 4 results up to 128, and as many sums or none");
  if (getWords().size() != (getLeft() ? 0 : 4 * getSteps()))
    return emitOpError("needs either a left tile or four words for each step");
  if (expr::bytesOf(getFormat()) != 2 && (getLeftTransposed() || getRightTransposed()))
    return emitOpError("can transpose only 16-bit floats");
  return success();
}

} // namespace solder::kernel
