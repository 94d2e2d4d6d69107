#include "passes/cpu/Transposes.h"

#include "passes/host/HostCode.h"

using namespace mlir;

namespace solder::cpu {
namespace {

/// A block at the end of an axis moves back to fit, so it needs no mask but may start before its
/// tile. Scratch memory has room for that. The margin also keeps the pitch from a power of two.
constexpr int64_t kMargin = 32;

} // namespace

// Each round interleaves the first half of the vectors with the second.
Values transpose(Emitter &b, Values vectors) {
  const int side = int(vectors.size());
  for (int round = 1; round < side; round *= 2) {
    Values next;
    for (int i = 0; i < side; ++i)
      next.push_back(shuffle(b, vectors[i / 2], vectors[(side + i) / 2], side, [&](int lane) {
        return lane % 2 * side + (i % 2 * side + lane) / 2;
      }));
    vectors = next;
  }
  return vectors;
}

TransposedTile::TransposedTile(Context &context, expr::ReadOp read, const Tile &tile)
    : read(read), context(context), tile(tile),
      side(std::clamp(
          context.memory.isa.registerBytes() / std::max(expr::bytesOf(read.getType()), 4), 2, 16)),
      pitch(context.schedule.rows.tileLength.constantTerm() + kMargin),
      scratch(context.scratch(read.getType(),
                              pitch * (context.schedule.rows.tileLines.constantTerm() + kMargin))) {
  FormulaEmitter &index = context.index;
  index.loop(Formula::ceilDiv(tile.length, side), {}, [&](const Formula &along, ValueRange) {
    return index.loop(Formula::ceilDiv(tile.lines, side), {},
                      [&](const Formula &across, ValueRange) {
                        copyBlock(Formula::min(across * side, tile.lines - side),
                                  Formula::min(along * side, tile.length - side) + tile.start);
                        return Values();
                      });
  });
}

void TransposedTile::copyBlock(const Formula &line, const Formula &place) {
  Emitter &b = context.b;
  FormulaEmitter &index = context.index;
  const Walk &rows = context.schedule.rows;
  const Formula origin = rows.originOf(index, named(index, tile.firstLine + line, rows.lines()));
  const Formula first = laneVariable(context.kernel, place, rows.extent());
  const Formula address =
      expr::substitute(read.getAddress(), {origin + first * rows.digits.front().weight, 0});
  const Formula stride = slopeOf(address, first.asAtom()->id).value_or(0);
  Value source = host::pointerTo(b, context.kernel.buffer(read.getBuffer()));

  Type bits = b.getIntegerType(read.getType().getIntOrFloatBitWidth());
  Values vectors;
  for (int i = 0; i < side; ++i) {
    vectors.push_back(
        context.inputs.load(context.spanAt(source, bits, address + stride * i, side)));
    // No hardware prefetcher follows so many short streams.
    context.memory.prefetch(context.spanAt(source, bits, address + stride * (i + side), 1).pointer,
                            1);
  }
  for (auto [i, vector] : llvm::enumerate(transpose(b, vectors)))
    context.memory.store(vector, spanAt(line + int64_t(i), place, side));
}

Span TransposedTile::spanAt(const Formula &line, const Formula &place, int lanes) const {
  return context.spanAt(scratch, expr::ReadOp(read).getType(),
                        (line + kMargin) * pitch + place - tile.start + kMargin, lanes);
}

Span TransposedTile::spanAt(const Formula &line, const Lanes &lanes) const {
  return spanAt(line, lanes.place, lanes.count);
}

} // namespace solder::cpu
