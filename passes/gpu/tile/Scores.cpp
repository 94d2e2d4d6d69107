#include "passes/gpu/tile/Scores.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

using namespace mlir;
using namespace solder::expr;

namespace solder::gpu {
namespace {

/// A quad has so many neighbouring columns, of which each lane has two.
constexpr int kQuadColumns = 2 * kQuadLanes;

} // namespace

Frame Scores::rowsOf(TileBlock &block, const Share &rows, ArrayRef<Operation *> ops) {
  Frame frame{.rows = rows.offsets()};
  block.body.evaluate(
      llvm::filter_to_vector(ops, [&](Operation *op) { return !block.traits.of(op).column; }),
      frame);
  return frame;
}

Scores::Scores(TileBlock &block, Frame &rows, const Formula &first, int count)
    : last(Formula::min(first + count, block.traits.columns) - 1), block(block), first(first),
      isInside(block.index.holds(block.traits.columns - first - count)) {
  for (int column = 0; column < count; column += kQuadColumns)
    llvm::append_range(columns, consecutive(first + column + block.laneInQuad * 2, 2));
  frame = {.rows = rows.rows, .columns = columns, .parent = &rows};
}

Frame Scores::clamped() {
  Frame own{.rows = frame.rows, .columns = {}, .parent = &frame};
  for (size_t column = 0; column < columns.size(); column += 2)
    llvm::append_range(
        own.columns,
        shareOf(block.index, block.product.columns(), columns[column] / 2, 2).offsets());
  return own;
}

void Scores::preload(ArrayRef<Operation *> ops) {
  const Traits &traits = block.traits;
  const auto reads = llvm::filter_to_vector(ops, [&](Operation *op) {
    return isa<ReadOp>(op) && traits.of(op).column &&
           !frame.values.contains(op->getResult(0).getAsOpaquePointer()) &&
           !llvm::is_contained(traits.coneOf(op), traits.dot);
  });
  if (reads.empty())
    return;
  SmallVector<size_t> counts;
  auto load = [&](Frame own) {
    block.body.preload(ops, own, [&](const Access &x) { return llvm::is_contained(reads, x.op); });
    Values all;
    counts.clear();
    for (Operation *read : reads) {
      const auto &values = own.values.at(read->getResult(0).getAsOpaquePointer());
      all.append(values);
      counts.push_back(values.size());
    }
    return all;
  };
  const Values all = branch(
      block.index, block.b, isInside,
      [&] { return load({.rows = frame.rows, .columns = columns, .parent = &frame}); },
      [&] { return load(clamped()); });
  ArrayRef<Value> rest = all;
  for (auto [read, count] : llvm::zip_equal(reads, counts)) {
    frame.values[read->getResult(0).getAsOpaquePointer()].assign(rest.take_front(count));
    rest = rest.drop_front(count);
  }
}

void Scores::setSums(ArrayRef<Value> sums, int offset, bool staysWide) {
  const size_t ofLayer = sums.size() / block.layers;
  SmallVector<Value, 8> values;
  for (size_t row = 0; row < frame.rows.size(); ++row)
    for (size_t column = 0; column < columns.size(); ++column)
      values.push_back(
          sums[row / 2 * ofLayer + offset / 2 + column / 2 * 4 + row % 2 * 2 + column % 2]);
  const Value dot = DotOp(block.traits.dot);
  frame.values[dot.getAsOpaquePointer()] = values;
  for (Operation *rounding : dot.getUsers())
    if (staysWide && isa<arith::TruncFOp>(rounding) &&
        rounding->getResult(0).getType() == block.product.format.element)
      for (Operation *widening : rounding->getUsers())
        if (isa<arith::ExtFOp>(widening) && widening->getResult(0).getType().isF32())
          frame.values[widening->getResult(0).getAsOpaquePointer()] = values;
}

Values Scores::valuesOf(const Masked &masked, Value showsAll, Value hidden) {
  Emitter &b = block.b;
  const SmallVector<Operation *> ops = opsAfterProducts(masked.core);
  preload(ops);
  block.body.evaluate(ops, frame);
  Values values;
  for (size_t row = 0; row < frame.rows.size(); ++row)
    for (size_t column = 0; column < columns.size(); ++column)
      values.push_back(block.body.valueAt(masked.core, frame, row, column));

  auto hide = [&](Value isNeedless, function_ref<Value(size_t, size_t)> shows,
                  function_ref<void()> prepare) {
    auto hideSome = [&] {
      prepare();
      Values kept = values;
      for (auto [number, x] : llvm::enumerate(kept))
        if (const Scalar stays(b, shows(number / columns.size(), number % columns.size())); stays)
          x = select(stays, {b, x}, {b, hidden});
      return kept;
    };
    values = branch(block.index, b, isNeedless, [&] { return values; }, hideSome);
  };
  // What is computed within the branch must not be found later.
  const Frame before = frame;
  hide(
      showsAll,
      [&](size_t row, size_t column) { return masked.showsAt(block, frame, row, column); },
      [&] {
        preload(masked.conditionOps());
        block.body.evaluate(masked.conditionOps(), frame);
      });
  frame = before;
  hide(
      isInside,
      [&](size_t, size_t column) {
        return block.index.less(columns[column], block.traits.columns);
      },
      [] {});
  return values;
}

} // namespace solder::gpu
