#include "passes/gpu/tile/Memory.h"

using namespace mlir;

namespace solder::gpu {

TileMemory::Address TileMemory::inLine(const Tile &tile, const Formula &line,
                                       const Formula &along) const {
  constexpr int kLineChunks = kLineBytes / kMaxAccessBytes;
  const int ofChunk = kMaxAccessBytes / format.bytes();
  const Formula rest = line * kLineBytes + along / tile.shape->width * tile.shape->pitch() +
                       along % ofChunk * format.bytes();
  const Scalar chunk = word(along / ofChunk % kLineChunks) ^ word(line % kLineChunks);
  const Scalar inTile = word(rest - rest.constantTerm()) + chunk * chunk.like(kMaxAccessBytes);
  return {tile.byte + inTile, int(rest.constantTerm())};
}

TileMemory::Address TileMemory::at(const Tile &tile, const Formula &place,
                                   const Formula &depth) const {
  return tile.shape->array.isTransposed ? inLine(tile, depth, place) : inLine(tile, place, depth);
}

Values TileMemory::load(const Tile &tile, const Formula &place, const Formula &depth,
                        int count) const {
  const int each = std::min(count, kMaxAccessBytes / format.bytes());
  Values elements;
  for (int first = 0; first < count; first += each) {
    const Address address = tile.shape->array.isTransposed ? at(tile, place + first, depth)
                                                           : at(tile, place, depth + first);
    llvm::append_range(
        elements, kernel::LoadChunkOp::create(kernel.b, SmallVector<Type>(each, format.element),
                                              tiles, address.index, address.offset)
                      .getResults());
  }
  return elements;
}

} // namespace solder::gpu
