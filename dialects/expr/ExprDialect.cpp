// The dialect's types and attributes, and the helpers for their formulas.

#include "dialects/expr/ExprOps.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/DialectImplementation.h>

using namespace mlir;

#include "dialects/expr/ExprDialect.cpp.inc"
#include "dialects/expr/ExprEnums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/expr/ExprAttrs.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/expr/ExprTypes.cpp.inc"

namespace solder::expr {

void ExprDialect::initialize() {
  addAttributes<FormulaAttr, FormulasAttr, NodeAttr>();
  addTypes<TensorType, BufferType>();
  addOperations<
#define GET_OP_LIST
#include "dialects/expr/ExprOps.cpp.inc"
      >();
}

void printFormula(AsmPrinter &printer, const Formula &formula) {
  if (formula.isConstant())
    printer << formula.constantTerm();
  else
    printer.printString(formula.serialize());
}

ParseResult parseFormula(AsmParser &parser, Formula &formula) {
  std::string text;
  SMLoc location = parser.getCurrentLocation();
  if (failed(parser.parseOptionalString(&text))) {
    int64_t value = 0;
    ParseResult result = parser.parseInteger(value);
    formula = value;
    return result;
  }
  std::optional<Formula> parsed = Formula::parse(text);
  if (!parsed)
    return parser.emitError(location, "malformed formula: ") << text;
  formula = *parsed;
  return success();
}

void printFormulas(AsmPrinter &printer, const Formulas &formulas) {
  printer << "[";
  llvm::interleaveComma(formulas, printer, [&](const Formula &f) { printFormula(printer, f); });
  printer << "]";
}

ParseResult parseFormulas(AsmParser &parser, Formulas &formulas) {
  return parser.parseCommaSeparatedList(
      AsmParser::Delimiter::Square, [&] { return parseFormula(parser, formulas.emplace_back()); });
}

void printFormula(OpAsmPrinter &printer, Operation *, FormulaAttr formula) {
  printFormula(printer, formula.getValue());
}

ParseResult parseFormula(OpAsmParser &parser, FormulaAttr &formula) {
  Formula value;
  ParseResult result = parseFormula(parser, value);
  formula = FormulaAttr::get(parser.getContext(), value);
  return result;
}

Formulas denseStrides(const Formulas &shape) {
  Formulas strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;)
    strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Formulas indexOf(const Formulas &shape) {
  Formulas index;
  for (auto [axis, size] : llvm::enumerate(shape))
    index.push_back(Formula::variable(int(axis), size));
  return index;
}

Formula linearize(const Formulas &index, const Formulas &shape) {
  Formula position;
  for (auto [i, size] : llvm::zip_equal(index, shape))
    position = position * size + i;
  return position;
}

Formulas delinearize(const Formula &position, const Formulas &shape) {
  Formulas index(shape.size());
  size_t first =
      llvm::find_if(shape, [](const Formula &size) { return size != 1; }) - shape.begin();
  Formula stride = 1, inner = position;
  for (size_t axis = shape.size(); axis-- > first;) {
    stride = stride * shape[axis];
    Formula outer = axis == first ? Formula(0) : position / stride;
    index[axis] = inner - outer * shape[axis];
    inner = outer;
  }
  return index;
}

Formula substitute(const Formula &formula, ArrayRef<Formula> values) {
  if (formula.variables() == 0)
    return formula;
  return formula.substitute([&](const Atom &atom) -> std::optional<Formula> {
    if (atom.kind == Atom::Kind::variable && size_t(atom.id) < values.size())
      return values[atom.id];
    return std::nullopt;
  });
}

Formulas substitute(const Formulas &formulas, ArrayRef<Formula> values) {
  Formulas result;
  for (const Formula &formula : formulas)
    result.push_back(substitute(formula, values));
  return result;
}

void rewriteFormulas(Operation *root, function_ref<Formula(const Formula &)> rewrite) {
  root->walk([&](Operation *op) {
    if (!isa<ExprDialect>(op->getDialect()))
      return;
    for (NamedAttribute named : op->getAttrDictionary()) {
      if (auto one = dyn_cast<FormulaAttr>(named.getValue())) {
        op->setAttr(named.getName(), FormulaAttr::get(op->getContext(), rewrite(one.getValue())));
      } else if (auto many = dyn_cast<FormulasAttr>(named.getValue())) {
        Formulas formulas = many.getValue();
        llvm::transform(formulas, formulas.begin(), rewrite);
        op->setAttr(named.getName(), FormulasAttr::get(op->getContext(), formulas));
      }
    }
  });
}

} // namespace solder::expr
