#include "passes/gpu/row/RowTile.h"

using namespace mlir;

namespace solder::gpu {

RowTile::RowTile(KernelBuilder &kernel, BodyEmitter &body, const Traits &traits, int rows,
                 int64_t elements, const Formula &tile, const Formula &thread, int threads)
    : kernel(kernel), body(body), traits(traits), rows(rows), threads(threads), elements(elements),
      tile(tile), thread(thread) {
  for (Access access : traits.accesses)
    if (traits.isDense(access))
      tiles[access.op] = allocate(kernel.b, access.buffer.getType().getElementType(),
                                  kernel::Space::shared, elements);
  noteMechanism(kernel.function, "short rows through a shared tile");
}

void RowTile::copyIn() {
  copy(/*outwards=*/false);
  kernel::BarrierOp::create(kernel.b);
}

void RowTile::copyOut() {
  if (llvm::none_of(tiles, [](auto &entry) { return isa<expr::WriteOp>(entry.first); }))
    return;
  kernel::BarrierOp::create(kernel.b);
  copy(/*outwards=*/true);
}

std::optional<std::pair<Value, Formula>> RowTile::locate(Operation *access, const Formula &row,
                                                         const Formula &column) const {
  if (!tiles.contains(access))
    return std::nullopt;
  return std::pair(tiles.at(access), (row - tile * rows) * traits.columns + column);
}

void RowTile::copy(bool outwards) {
  FormulaEmitter &index = kernel.index;
  Formula start = tile * rows * traits.columns;
  Formula count = Formula::min(traits.rows - tile * rows, rows) * traits.columns;
  if (traits.rows.exactDiv(rows))
    count = traits.columns * rows;
  for (Access access : traits.accesses) {
    if (access.isWrite != outwards || !tiles.contains(access.op))
      continue;
    Accesses::Memory global = body.memoryOf(access.buffer), shared{tiles[access.op]};
    auto move = [&](const Formula &first, int width, Value mask) {
      Accesses accesses(kernel.b, index);
      SmallVector<Value> values(width);
      for (int i = 0; i < width; ++i)
        accesses.load(outwards ? shared : global, first + i + (outwards ? 0 : start), mask,
                      values[i]);
      accesses.emitLoads();
      for (int i = 0; i < width; ++i)
        accesses.store(outwards ? global : shared, first + i + (outwards ? start : 0), mask,
                       values[i]);
      accesses.emitStores();
    };
    int width = kernel::kMaxAccessBytes / access.bytes;
    for (int64_t first = 0; first < elements / width; first += threads)
      move((thread + first) * width, width, index.less(thread + first, count / width));
    // Only the last block's span can end in part of a vector.
    if (Formula leftover = count % width; leftover != 0)
      move(count - leftover + thread, 1, index.less(thread, leftover));
  }
}

} // namespace solder::gpu
