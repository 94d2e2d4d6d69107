#include "passes/gpu/tile/Layout.h"

namespace solder::gpu {

TileShape::TileShape(const Factor &factor, const Format &format, int places, int depth)
    : factor(&factor), array(factor.array.value_or(Factor::Array())),
      width(kLineBytes / format.bytes()), lines(array.isTransposed ? depth : places),
      panels(divideCeilSigned(array.isTransposed ? places : depth, width)) {}

int RingLayout::offsetOf(size_t shape) const {
  return llvm::sum_of(llvm::map_range(llvm::ArrayRef(shapes).take_front(shape),
                                      [](const TileShape &x) { return x.bytes(); }));
}

TileLayout::TileLayout(const TiledProduct &product, const TileSchedule &schedule)
    : depth(kLineBytes / product.format.bytes()), width(schedule.columns),
      exchangeSums(product.kind == TiledProduct::Kind::folded && product.format.hasTensorCores()
                       ? 0
                       : schedule.groups * kGroupWarps * kExchangeRows * kExchangePitch),
      sumBytes(expr::bytesOf(product.format.sum)), teams(schedule.teams) {
  const Format &format = product.format;
  if (product.kind != TiledProduct::Kind::chain) {
    RingLayout &ring = rings.emplace_back(RingLayout{.stages = schedule.stages});
    for (const Factor &left : product.lefts)
      ring.shapes.emplace_back(left, format, schedule.rows, depth);
    for (const Factor &right : product.rights)
      ring.shapes.emplace_back(right, format, schedule.columns, depth);
    return;
  }
  constexpr int kNarrowestSums = 32;
  depth = int(llvm::alignTo(product.depth().constantTerm(), kernel::kStepBytes / format.bytes()));
  width = int(llvm::alignTo(product.values.places.extent().constantTerm(), kNarrowestSums));
  // The queries get a second stage once the keys and the values have two each.
  const int ofQueries = schedule.stages < 6 ? 1 : 2, rest = schedule.stages - ofQueries;
  rings = {{{{product.lefts.front(), format, schedule.rows, depth}}, ofQueries},
           {{{product.rights.front(), format, schedule.columns, depth}}, rest - rest / 2},
           {{{product.values, format, width, schedule.columns}}, rest / 2}};
}

int TileLayout::barriers() const {
  return teams +
         llvm::sum_of(llvm::map_range(rings, [](const RingLayout &x) { return 2 * x.stages; }));
}

int TileLayout::tileBytes() const {
  return llvm::sum_of(
      llvm::map_range(rings, [](const RingLayout &x) { return x.stages * x.stageBytes(); }));
}

int64_t TileLayout::bytes() const {
  return tileBytes() + int64_t(exchangeSums) * sumBytes +
         int64_t(llvm::alignTo(barriers() * sizeof(int64_t), kMaxAccessBytes));
}

} // namespace solder::gpu
