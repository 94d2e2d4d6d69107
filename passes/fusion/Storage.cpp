#include "passes/fusion/Storage.h"

#include "passes/analysis/FusionAnalysis.h"
#include "passes/analysis/Upstream.h"

using namespace mlir;
using namespace solder::expr;

namespace solder::fusion {
namespace {

/// A load of rank 3 or more whose axes are the first of this tensor's, or of its terms. It looks at
/// `budget` ops at most.
LoadOp patternOf(Value tensor, int &budget) {
  Operation *op = tensor.getDefiningOp();
  const Formulas shape = shapeOf(tensor);
  if (--budget < 0 || shape.size() < 3)
    return nullptr;
  if (auto load = dyn_cast<LoadOp>(op))
    return load;
  if (auto view = dyn_cast<ViewOp>(op)) {
    const Formulas index = view.getIndex();
    for (int axis = 0; axis < std::ssize(index); ++axis)
      if (axis >= std::ssize(shape) ||
          (shape[axis] != 1 && !index[axis].uses(axis) && !index[axis].uses(int(shape.size()))))
        return nullptr;
    return patternOf(view.getSource(), budget);
  }
  auto reduce = dyn_cast<ReduceOp>(op);
  if (reduce ? llvm::any_of(reduce.getAxes(), [&](int axis) { return axis < std::ssize(shape); })
             : !isa<MapOp, ConcatOp>(op))
    return nullptr;
  for (Value operand : op->getOperands())
    if (LoadOp load = patternOf(operand, budget))
      return load;
  return nullptr;
}

} // namespace

Type storedTypeOf(Value tensor) {
  Type computed = elementOf(tensor);
  if (computed.isInteger(1))
    return IntegerType::get(tensor.getContext(), 8);
  Type narrow = computed.isF32() ? narrowTypeOf(tensor) : nullptr;
  return narrow ? narrow : computed;
}

Formulas stridesLikeSource(Value tensor) {
  const Formulas shape = shapeOf(tensor);
  int budget = 32;
  LoadOp load = patternOf(tensor, budget);
  if (!load || load.getStrides().size() < shape.size())
    return denseStrides(shape);
  const Sizes sizes(load->getParentOfType<ModuleOp>());
  const auto given = llvm::map_to_vector(
      load.getStrides(), [&](const Formula &stride) { return std::abs(sizes.hint(stride, 2)); });
  auto order = llvm::to_vector(llvm::seq(shape.size()));
  llvm::erase_if(order, [&](size_t axis) { return shape[axis] == 1; });
  if (llvm::any_of(order,
                   [&](size_t axis) { return given[axis] == 0 || shapeOf(load)[axis] == 1; }))
    return denseStrides(shape);
  llvm::sort(order,
             [&](size_t a, size_t b) { return std::pair(given[a], b) < std::pair(given[b], a); });
  Formulas strides = denseStrides(shape);
  Formula stride = 1;
  for (const size_t axis : order)
    stride = (strides[axis] = stride) * shape[axis];
  return strides;
}

StoreOp storeForLater(Value tensor, StringRef reason) {
  return storeForLater(tensor, reason, denseStrides(shapeOf(tensor)));
}

StoreOp storeForLater(Value tensor, StringRef reason, const Formulas &strides) {
  Operation *op = tensor.getDefiningOp();
  Formulas shape = shapeOf(tensor);
  BufferOp buffer = createTemporary(op->getParentOfType<ModuleOp>(), storedTypeOf(tensor),
                                    Formula::product(shape));
  OpBuilder b(op->getContext());
  b.setInsertionPointAfter(op);
  return StoreOp::create(b, op->getLoc(), tensor, buffer, strides, nullptr,
                         b.getStringAttr(reason));
}

LoadOp loadBack(StoreOp store) {
  OpBuilder b(store);
  b.setInsertionPointAfter(store);
  return LoadOp::create(b, store.getLoc(), store.getValue().getType(), store.getBuffer(),
                        store.getStrides());
}

bool canLoadBack(StoreOp store) {
  auto buffer = store.getBuffer().getDefiningOp<BufferOp>();
  return !buffer.getAliases() && !buffer.getScattered() &&
         storedIn(store.getBuffer()) == storedTypeOf(store.getValue());
}

} // namespace solder::fusion
