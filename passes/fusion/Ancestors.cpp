#include "passes/fusion/Ancestors.h"

using namespace mlir;
using namespace solder::expr;

namespace solder::fusion {
namespace {

/// Follows an element back through maps and views that keep the number of elements, as far as the
/// formulas stay simple. `isEnd` sees each tensor on the way.
std::pair<Value, Formulas> ancestorOf(Value tensor, Formulas index,
                                      function_ref<bool(Value, const Formulas &)> isEnd = nullptr) {
  Formula count = Formula::product(shapeOf(tensor));
  auto isWhole = [&](Value operand) {
    auto view = operand.getDefiningOp<ViewOp>();
    return !view || (!view.getPositions() && Formula::product(shapeOf(view.getSource())) == count);
  };
  while (!(isEnd && isEnd(tensor, index)) && isWhole(tensor) && llvm::none_of(index, hasQuotient)) {
    Operation *op = tensor.getDefiningOp();
    auto next = isa<MapOp>(op) ? llvm::find_if(op->getOperands(), isWhole) : op->operand_begin();
    if (!isa<MapOp, ViewOp>(op) || next == op->operand_end())
      break;
    if (auto view = dyn_cast<ViewOp>(op))
      index = substitute(view.getIndex(), index);
    tensor = *next;
  }
  return {tensor, index};
}

} // namespace

void followAncestor(Grouping &grouping, const Group &group) {
  Operation *root = group.roots.front();
  Value tensor = root->getOperand(0);
  Formulas shape = shapeOf(tensor);
  auto [ancestor, index] = ancestorOf(tensor, indexOf(shape));
  if (std::optional<Formulas> placed =
          place(shape, linearize(index, shapeOf(ancestor)), group.space))
    grouping.homes[root].index = *placed;
}

bool followFold(Grouping &grouping, const Group &guest, const Group &host) {
  Value source = host.roots.front()->getOperand(0);
  const Formulas sourceShape = shapeOf(source);
  DenseMap<Value, Formula> positions;
  ancestorOf(source, indexOf(sourceShape), [&](Value tensor, const Formulas &index) {
    positions.try_emplace(tensor, linearize(index, shapeOf(tensor)));
    return false;
  });

  Operation *root = guest.roots.front();
  const Formulas shape = shapeOf(root->getOperand(0));
  auto [common, index] =
      ancestorOf(root->getOperand(0), indexOf(shape),
                 [&](Value tensor, const Formulas &) { return positions.contains(tensor); });
  // The fold must visit each of its elements once, or the guest would miss some.
  if (!positions.contains(common) || !place(sourceShape, positions.at(common), guest.space))
    return false;
  std::optional<Formulas> placed = place(shape, linearize(index, shapeOf(common)), guest.space);
  if (!placed)
    return false;
  const Formula position = substitute(positions.at(common), delinearize(host.order, sourceShape));
  grouping.homes[root].index = substitute(*placed, {position});
  return true;
}

LoadOp denseAncestorOf(Value tensor) {
  Formulas shape = shapeOf(tensor);
  auto [ancestor, index] = ancestorOf(tensor, indexOf(shape));
  auto load = ancestor.getDefiningOp<LoadOp>();
  return load && addressOf(index, load.getStrides()) == linearize(indexOf(shape), shape) ? load
                                                                                         : nullptr;
}

bool isCrosswise(const Grouping &grouping, const Group &group, StoreOp store, const Formulas &index,
                 const Sizes &sizes) {
  constexpr int64_t kShortestSide = 16;
  auto reduce = dyn_cast<ReduceOp>(group.roots.front());
  if (!reduce || sizes.hint(group.space.rows, kShortestSide) < kShortestSide ||
      sizes.hint(group.space.columns, kShortestSide) < kShortestSide)
    return false;
  // The addresses of the first row's first two columns.
  std::array<Formula, 2> read, written;
  for (int column : {0, 1}) {
    Formulas kept = substitute(grouping.homes.at(reduce).index, {0, column});
    auto [ancestor, at] = ancestorOf(reduce.getSource(), reduce.getSourceIndex(kept, column));
    auto load = ancestor.getDefiningOp<LoadOp>();
    if (!load)
      return false;
    read[column] = addressOf(at, load.getStrides());
    written[column] = addressOf(substitute(index, {0, column}), store.getStrides());
  }
  int64_t readStep = std::abs(sizes.hint(read[1] - read[0], kShortestSide));
  int64_t writeStep = std::abs(sizes.hint(written[1] - written[0], kShortestSide));
  return std::min(readStep, writeStep) == 1 && std::max(readStep, writeStep) >= kShortestSide;
}

} // namespace solder::fusion
