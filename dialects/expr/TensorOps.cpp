// Each tensor op's answers to the `TensorOp` interface.

#include "dialects/expr/ExprOps.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>

using namespace mlir;

#include "dialects/expr/ExprInterfaces.cpp.inc"

namespace solder::expr {
namespace {

/// For one element of a sort by a digit, and of a whole sort of a thousand.
constexpr int kDigitInstructions = 60, kSortInstructions = 240;

/// The variable for what the index of `result` leaves open.
Formula openVariable(Value result, const Formula &extent) {
  return Formula::variable(int(shapeOf(result).size()), extent);
}

Formulas anywhereAlong(Value result, unsigned axis) {
  Formulas index = indexOf(shapeOf(result));
  index[axis] = openVariable(result, shapeOf(result)[axis]);
  return index;
}

} // namespace

OperandRange AlongAxis::getTensors() {
  OperandRange all = getOperation()->getOperands();
  return all.take_front(llvm::count_if(all.getTypes(), llvm::IsaPred<TensorType>));
}

bool isLongFunction(Operation &op) {
  using namespace math;
  return isa<SinOp, CosOp, TanOp, PowFOp, Atan2Op, AsinhOp, AcoshOp, AtanhOp, arith::RemFOp>(op);
}

int instructionsOf(Operation &op) {
  using namespace math;
  if (isa<arith::ConstantOp, arith::TruncIOp, ScalarOp, YieldOp>(op))
    return 0;
  // An index mostly fits 32 bits.
  if (isa<EvalOp>(op))
    return 1;
  if (auto prefix = dyn_cast<PrefixOp>(op))
    return 2 * llvm::sum_of(llvm::map_range(*prefix.getBody(), instructionsOf));
  if (auto arrange = dyn_cast<ArrangeOp>(op))
    return arrange.getDigit() ? kDigitInstructions : kSortInstructions;
  // Four neighbours share the work.
  if (isa<PhiloxOp>(op))
    return 12;
  int count = 1;
  if (isLongFunction(op))
    count = 40;
  else if (isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>(op))
    count = 20;
  else if (isa<arith::DivFOp, SqrtOp, RsqrtOp, ExpOp, Exp2Op>(op))
    count = 8;
  else if (isa_and_nonnull<MathDialect>(op.getDialect()) &&
           !isa<AbsFOp, FmaOp, CopySignOp, FloorOp, CeilOp, RoundEvenOp, TruncOp>(op))
    count = 20;
  bool isWide = op.getNumResults() > 0 && op.getResult(0).getType().getIntOrFloatBitWidth() == 64;
  return !isWide ? count : count > 1 ? 3 * count : 2;
}

Formulas MapOp::getOperandIndex(unsigned /*operand*/) { return indexOf(shapeOf(*this)); }
bool MapOp::isAligned(unsigned /*operand*/) { return true; }
int MapOp::getCost() {
  int instructions = llvm::sum_of(llvm::map_range(*getBody(), instructionsOf));
  return std::max(instructions, int(!getInputs().empty()));
}

Formulas ViewOp::getOperandIndex(unsigned operand) {
  return isAligned(operand) ? indexOf(shapeOf(*this)) : getIndex();
}
/// The positions are.
bool ViewOp::isAligned(unsigned operand) { return operand != 0; }
int ViewOp::getCost() { return getPositions() ? 1 : 0; }

Formula ConcatOp::getOffset(unsigned piece) {
  Formula offset;
  for (Value earlier : getInputs().take_front(piece))
    offset = offset + shapeOf(earlier)[getAxis()];
  return offset;
}
Formulas ConcatOp::getOperandIndex(unsigned operand) {
  Formulas index = indexOf(shapeOf(*this));
  bool isFlat = shapeOf(getInputs()[operand])[getAxis()] == 1;
  index[getAxis()] = isFlat ? 0 : index[getAxis()] - getOffset(operand);
  return index;
}
/// For any piece but the first, the first guard tells it from those before it.
Formulas ConcatOp::getOperandGuards(unsigned operand) {
  Formula position = indexOf(shapeOf(*this))[getAxis()];
  Formulas guards;
  if (operand > 0)
    guards.push_back(position - getOffset(operand));
  if (operand + 1 < getInputs().size())
    guards.push_back(getOffset(operand + 1) - 1 - position);
  return guards;
}
int ConcatOp::getCost() { return 0; }

Formulas ReduceOp::getReducedShape() {
  Formulas shape = shapeOf(getSource()), reduced;
  for (int axis : getAxes())
    reduced.push_back(shape[axis]);
  return reduced;
}
Formulas ReduceOp::getSourceIndex(const Formulas &kept, const Formula &position) {
  Formulas index = kept;
  for (auto [axis, i] : llvm::zip(getAxes(), delinearize(position, getReducedShape())))
    index.insert(index.begin() + axis, i);
  return index;
}
Formulas ReduceOp::getOperandIndex(unsigned /*operand*/) {
  return getSourceIndex(indexOf(shapeOf(*this)),
                        openVariable(*this, Formula::product(getReducedShape())));
}
int ReduceOp::getCost() { return 1; }
int ReduceOp::getRepeats() { return int(Formula::product(getReducedShape()).constantTerm()); }

Formulas ScanOp::getOperandIndex(unsigned /*operand*/) {
  return anywhereAlong(getResult(0), getAxis());
}
int ScanOp::getCost() { return 2 * llvm::sum_of(llvm::map_range(*getBody(), instructionsOf)); }
bool ScanOp::isOrdered() { return true; }

Formulas SortOp::getOperandIndex(unsigned /*operand*/) {
  return anywhereAlong(getResult(0), getAxis());
}
int SortOp::getCost() { return getDigit() ? kDigitInstructions : kSortInstructions; }
bool SortOp::isOrdered() { return true; }

} // namespace solder::expr
