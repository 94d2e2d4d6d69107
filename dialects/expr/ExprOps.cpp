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
  Type stored = cast<BufferType>(buffer.getType()).getElementType();
  if (stored != element)
    return op->emitOpError("accesses a buffer of ") << stored << " as " << element;
  return success();
}

LogicalResult verifyStrided(Operation *op, Value tensor, Value buffer, const Formulas &strides) {
  if (strides.size() != shapeOf(tensor).size())
    return op->emitOpError("needs one stride for each axis");
  Type stored = cast<BufferType>(buffer.getType()).getElementType(), computed = elementOf(tensor);
  bool converts = (stored.isInteger(8) && computed.isInteger(1)) ||
                  ((stored.isF16() || stored.isBF16()) && computed.isF32());
  return converts ? success() : verifyElement(op, buffer, computed);
}

LogicalResult verifyVariables(Operation *op, const Formula &formula, size_t count) {
  if (count < 63 && formula.variables() >> count != 0)
    return op->emitOpError("uses an undefined variable in ") << formula.str();
  return success();
}

SmallVector<Type> resultTypesOf(Reduction kind, Type operand) {
  if (kind == Reduction::argmax || kind == Reduction::argmin)
    return {IntegerType::get(operand.getContext(), 64)};
  bool isPair = kind == Reduction::max_and_exp_sum || kind == Reduction::sum_and_deviation;
  return SmallVector<Type>(isPair ? 2 : 1, operand);
}

} // namespace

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
  if (!yield || yield.getValue().getType() != elementOf(getResult()))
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
  if (shape != shapeOf(getResult()) ||
      resultTypesOf(getKind(), elementOf(getSource())) != SmallVector<Type>{elementOf(getResult())})
    return emitOpError("has the wrong result type");
  return success();
}

LogicalResult FusionOp::verifyRegions() {
  for (Operation &op : *getBody())
    if (op.getNumRegions() != 0 ||
        llvm::any_of(op.getResultTypes(), [](Type type) { return !type.isIntOrFloat(); }))
      return op.emitOpError("is not a scalar op, so it can't be in a fusion");
  return success();
}

LogicalResult ReadOp::verify() {
  size_t variables = FusionOp::kFirstPosition + getPositions().size();
  return success(succeeded(verifyVariables(*this, getAddress(), variables)) &&
                 succeeded(verifyElement(*this, getBuffer(), getType())));
}

LogicalResult FoldOp::verify() {
  if (!llvm::equal(getResultTypes(), resultTypesOf(getKind(), getValue().getType())))
    return emitOpError("has the wrong result types");
  return success();
}

LogicalResult WriteOp::verify() {
  return success(succeeded(verifyVariables(*this, getAddress(), FusionOp::kFirstPosition)) &&
                 succeeded(verifyElement(*this, getBuffer(), getValue().getType())));
}

LogicalResult AccumulateOp::verify() {
  if (!(*this)->getParentOp()->hasAttrOfType<FormulaAttr>("slots"))
    return emitOpError("needs a fusion with slots");
  return verifyElement(*this, getBuffer(), getValue().getType());
}

} // namespace solder::expr

#define GET_OP_CLASSES
#include "dialects/expr/ExprOps.cpp.inc"
