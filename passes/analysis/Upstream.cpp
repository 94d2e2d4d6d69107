#include "passes/analysis/Upstream.h"

#include <llvm/ADT/SetVector.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/IR/Matchers.h>

using namespace mlir;
using namespace solder::expr;

namespace solder {
namespace {

/// It looks at `budget` ops at most.
Type narrowTypeOf(Value value, int &budget);

/// A choice, such as a lookup's of NaN for a bad index, fits what both its sides do.
Type narrowTypeOfChoice(arith::SelectOp choice, int &budget) {
  Value one = choice.getTrueValue(), other = choice.getFalseValue();
  if (matchPattern(one, m_Constant()))
    std::swap(one, other);
  const Type type = narrowTypeOf(one, budget);
  APFloat number(0.0F);
  if (!type || !matchPattern(other, m_ConstantFloat(&number)))
    return type && type == narrowTypeOf(other, budget) ? type : nullptr;
  bool isInexact = false;
  number.convert(cast<FloatType>(type).getFloatSemantics(), APFloat::rmNearestTiesToEven,
                 &isInexact);
  return isInexact ? nullptr : type;
}

Type narrowTypeOf(Value value, int &budget) {
  if (auto input = dyn_cast<BlockArgument>(value)) {
    auto map = dyn_cast<MapOp>(input.getOwner()->getParentOp());
    return map ? narrowTypeOf(map.getInputs()[input.getArgNumber()], budget) : nullptr;
  }
  Operation *op = value.getDefiningOp();
  if (auto widening = dyn_cast<arith::ExtFOp>(op))
    return widening.getIn().getType();
  if (--budget < 0)
    return nullptr;
  if (auto choice = dyn_cast<arith::SelectOp>(op))
    return narrowTypeOfChoice(choice, budget);
  if (auto load = dyn_cast<LoadOp>(op))
    return isNarrowFloat(storedIn(load.getBuffer())) ? storedIn(load.getBuffer()) : nullptr;
  if (auto view = dyn_cast<ViewOp>(op))
    return narrowTypeOf(view.getSource(), budget);
  if (auto concat = dyn_cast<ConcatOp>(op)) {
    auto types = llvm::map_to_vector(concat.getInputs(),
                                     [&](Value piece) { return narrowTypeOf(piece, budget); });
    return llvm::all_equal(types) ? types.front() : nullptr;
  }
  auto map = dyn_cast<MapOp>(op);
  return map ? narrowTypeOf(map.getYielded(), budget) : nullptr;
}

} // namespace

SmallVector<Operation *> coneThroughMaps(Value tensor, size_t limit) {
  llvm::SetVector<Operation *> cone;
  cone.insert(tensor.getDefiningOp());
  for (size_t i = 0; i < cone.size() && cone.size() < limit; ++i)
    if (isa<MapOp, ViewOp>(cone[i]))
      for (Value operand : cone[i]->getOperands())
        cone.insert(operand.getDefiningOp());
  return llvm::to_vector(cone.getArrayRef().take_front(limit));
}

Type narrowTypeOf(Value value) {
  int budget = 256;
  return narrowTypeOf(value, budget);
}

} // namespace solder
