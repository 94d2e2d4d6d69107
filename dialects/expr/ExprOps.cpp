#include "dialects/expr/ExprOps.h"

using namespace mlir;

namespace solder::expr {
namespace {

void printFormulas(OpAsmPrinter &printer, Operation *, FormulasAttr formulas) {
  expr::printFormulas(printer, formulas.getValue());
}

ParseResult parseFormulas(OpAsmParser &parser, FormulasAttr &formulas) {
  Formulas values;
  ParseResult result = expr::parseFormulas(parser, values);
  formulas = FormulasAttr::get(parser.getContext(), values);
  return result;
}

void printGuards(OpAsmPrinter &printer, Operation *op, FormulasAttr guards) {
  if (guards.getValue().empty())
    return;
  printer << " guards ";
  printFormulas(printer, op, guards);
}

ParseResult parseGuards(OpAsmParser &parser, FormulasAttr &guards) {
  guards = FormulasAttr::get(parser.getContext(), {});
  return succeeded(parser.parseOptionalKeyword("guards")) ? parseFormulas(parser, guards)
                                                          : success();
}

LogicalResult verifyElement(Operation *op, Value buffer, Type element) {
  Type stored = storedIn(buffer);
  if (stored != element)
    return op->emitOpError("accesses a buffer of ") << stored << " as " << element;
  return success();
}

LogicalResult verifyStrided(Operation *op, Value tensor, Value buffer, const Formulas &strides) {
  if (strides.size() != shapeOf(tensor).size())
    return op->emitOpError("needs one stride for each axis");
  Type stored = storedIn(buffer), computed = elementOf(tensor);
  bool converts =
      (stored.isInteger(8) && computed.isInteger(1)) || (isNarrowFloat(stored) && computed.isF32());
  return converts ? success() : verifyElement(op, buffer, computed);
}

LogicalResult verifyVariables(Operation *op, const Formula &formula, size_t count) {
  if (count < 63 && formula.variables() >> count != 0)
    return op->emitOpError("uses an undefined variable in ") << formula.str();
  return success();
}

LogicalResult verifyAlongAxis(AlongAxis op) {
  if (op.getTensors().empty() || op.getAxis() >= shapeOf(op.getTensors().front()).size())
    return op.emitOpError("needs a tensor, and an axis below its rank");
  for (Value tensor : llvm::concat<Value>(op.getTensors(), op->getResults()))
    if (shapeOf(tensor) != shapeOf(op.getTensors().front()))
      return op.emitOpError("needs tensors of one shape");
  return success();
}

LogicalResult verifyCombiner(Operation *op, SmallVector<Type> members) {
  Block &body = op->getRegion(0).front();
  if (!isa<YieldOp>(body.back()) || !llvm::equal(body.back().getOperandTypes(), members) ||
      op->getNumResults() != members.size())
    return op->emitOpError("must yield and give one tuple");
  members.append(SmallVector<Type>(members));
  if (!llvm::equal(body.getArgumentTypes(), members))
    return op->emitOpError("needs a body that takes two tuples");
  return success();
}

} // namespace

LogicalResult ScatterOp::verify() {
  if (!elementOf(getPositions()).isInteger(64) || getIndex().size() != getStrides().size())
    return emitOpError("needs i64 positions, and one stride for each formula");
  if (!getBuffer().getDefiningOp<BufferOp>().getScattered())
    return emitOpError("needs a buffer that is marked as scattered");
  return verifyAlongAxis(*this);
}

LogicalResult ScanOp::verifyRegions() {
  if (failed(verifyAlongAxis(*this)))
    return failure();
  return verifyCombiner(*this, llvm::map_to_vector(AlongAxis(*this).getTensors(), elementOf));
}

LogicalResult PrefixOp::verifyRegions() {
  return verifyCombiner(*this, llvm::to_vector(getOperandTypes()));
}

LogicalResult SortOp::verify() {
  if (getNumResults() != AlongAxis(*this).getTensors().size() + (getDigit() ? 1 : 0))
    return emitOpError("needs a result for each tensor, and with a digit one more");
  return verifyAlongAxis(*this);
}

LogicalResult LoadOp::verify() {
  return verifyStrided(*this, getResult(), getBuffer(), getStrides());
}

LogicalResult StoreOp::verify() {
  return verifyStrided(*this, getValue(), getBuffer(), getStrides());
}

LogicalResult MapOp::verifyRegions() {
  if (getBody()->getNumArguments() != getInputs().size())
    return emitOpError("needs one block argument for each operand");
  for (auto [input, argument] : llvm::zip(getInputs(), getBody()->getArguments()))
    if (shapeOf(input) != shapeOf(getResult()) || elementOf(input) != argument.getType())
      return emitOpError("needs operands of the result's shape and the block arguments' types");
  auto yield = dyn_cast<YieldOp>(getBody()->back());
  if (!yield || !llvm::equal(yield.getOperandTypes(), std::array{elementOf(getResult())}))
    return emitOpError("must yield the result's element type");
  return success();
}

LogicalResult ViewOp::verify() {
  if (getIndex().size() != shapeOf(getSource()).size())
    return emitOpError("needs one formula for each axis of the source");
  if (elementOf(getSource()) != elementOf(getResult()))
    return emitOpError("can't change the element type");
  if (getPositions() &&
      (shapeOf(getPositions()) != shapeOf(getResult()) || !elementOf(getPositions()).isInteger(64)))
    return emitOpError("needs i64 positions of the result's shape");
  size_t variables = shapeOf(getResult()).size() + (getPositions() ? 1 : 0);
  for (const Formula &formula : getIndex())
    if (failed(verifyVariables(*this, formula, variables)))
      return failure();
  return success();
}

LogicalResult ConcatOp::verify() {
  Formulas expected = shapeOf(getResult());
  if (getInputs().empty() || getAxis() >= expected.size())
    return emitOpError("needs an operand, and an axis below the rank");
  for (Value input : getInputs()) {
    Formulas shape = shapeOf(input);
    if (shape.size() == expected.size())
      shape[getAxis()] = expected[getAxis()];
    if (shape != expected || elementOf(input) != elementOf(getResult()))
      return emitOpError("needs operands that differ from the result only along its axis");
  }
  return success();
}

LogicalResult ReduceOp::verify() {
  Formulas shape = shapeOf(getSource());
  for (int axis : llvm::reverse(getAxes())) {
    if (!llvm::is_sorted(getAxes()) || size_t(axis) >= shape.size())
      return emitOpError("needs sorted axes below the rank");
    shape.erase(shape.begin() + axis);
  }
  if (shape != shapeOf(getResult()))
    return emitOpError("has the wrong result shape");
  return success();
}

LogicalResult FusionOp::verifyRegions() {
  for (Operation &op : *getBody())
    if ((op.getNumRegions() != 0 && !isa<PrefixOp>(op)) ||
        llvm::any_of(op.getResultTypes(), [](Type type) { return !type.isIntOrFloat(); }))
      return op.emitOpError("is not a scalar op, so it can't be in a fusion");
  return success();
}

LogicalResult ReadOp::verify() {
  size_t variables = FusionOp::kFirstPosition + getPositions().size();
  return success(succeeded(verifyVariables(*this, getAddress(), variables)) &&
                 succeeded(verifyElement(*this, getBuffer(), getType())));
}

LogicalResult WriteOp::verify() {
  return success(succeeded(verifyVariables(*this, getAddress(), FusionOp::kFirstPosition)) &&
                 succeeded(verifyElement(*this, getBuffer(), getValue().getType())));
}

LogicalResult AccumulateOp::verify() {
  FusionOp fusion = getParentOp();
  if (!fusion.getWalkers() && !(fusion.getSchedule() && fusion.getColumns() == 1))
    return emitOpError("needs a fusion with walkers, or a map with a schedule");
  return verifyElement(*this, getBuffer(), getValue().getType());
}

} // namespace solder::expr

#define GET_OP_CLASSES
#include "dialects/expr/ExprOps.cpp.inc"
