#include "passes/gpu/row/ColumnTotals.h"

#include "passes/analysis/Combiner.h"

using namespace mlir;
using namespace solder::expr;

namespace solder::gpu {
namespace {

/// Gives `visit` each point's number, its frame, and its place among the frame's columns.
void forEachPoint(ColumnTotals::Frames frames, function_ref<void(size_t, Frame &, size_t)> visit) {
  size_t number = 0;
  for (Frame *frame : frames)
    for (size_t column = 0; column < frame->columns.size(); ++column)
      visit(number++, *frame, column);
}

} // namespace

ColumnTotals::ColumnTotals(KernelBuilder &kernel, BodyEmitter &body, FusionOp fusion,
                           int64_t sharedElements, Frames frames)
    : kernel(kernel), body(body), sums(fusion.getOps<AccumulateOp>()) {
  for (Frame *frame : frames)
    points += frame->columns.size();
  carried.resize(sharedElements == 0 ? sums.size() * points : 0);
  for (auto [number, sum] : llvm::enumerate(sums)) {
    Type type = sum.getValue().getType();
    if (sharedElements != 0)
      buffers.push_back(allocate(kernel.b, type, kernel::Space::shared, sharedElements));
    set(number, frames,
        Values(points, Combiner::of(sum.getKind()).identity(kernel.b, type, {})[0]));
  }
}

ColumnTotals::Values ColumnTotals::get(size_t sum, Frames frames) {
  if (buffers.empty())
    return Values(ArrayRef(carried).slice(sum * points, points));
  Values totals(points);
  Accesses loads(kernel.b, kernel.index);
  forEachPoint(frames, [&](size_t point, Frame &frame, size_t column) {
    loads.load({buffers[sum]}, frame.columns[column], frame.mask, totals[point]);
  });
  loads.emitLoads();
  return totals;
}

void ColumnTotals::set(size_t sum, Frames frames, const Values &totals) {
  Accesses stores(kernel.b, kernel.index);
  forEachPoint(frames, [&](size_t point, Frame &frame, size_t column) {
    if (buffers.empty())
      carried[sum * points + point] = totals[point];
    else
      stores.store({buffers[sum]}, frame.columns[column], frame.mask, totals[point]);
  });
  stores.emitStores();
}

void ColumnTotals::add(ArrayRef<Operation *> roots, Frames frames) {
  for (auto [number, sum] : llvm::enumerate(sums)) {
    if (!llvm::is_contained(roots, sum))
      continue;
    Values totals = get(number, frames);
    forEachPoint(frames, [&](size_t point, Frame &frame, size_t column) {
      Combiner::Chunk terms{{}, {totals[point], body.valueAt(sum.getValue(), frame, 0, column)}};
      totals[point] = Combiner::of(sum.getKind()).summarize(kernel.b, terms).front();
    });
    set(number, frames, totals);
  }
}

void ColumnTotals::write(const Formula &walker, Frames frames) {
  for (auto [number, sum] : llvm::enumerate(sums)) {
    Values totals = get(number, frames);
    Accesses stores(kernel.b, kernel.index);
    forEachPoint(frames, [&](size_t point, Frame &frame, size_t column) {
      stores.store(body.memoryOf(sum.getBuffer()),
                   substitute(sum.getAddress(), {walker, frame.columns[column]}), frame.mask,
                   totals[point]);
    });
    stores.emitStores();
  }
}

} // namespace solder::gpu
