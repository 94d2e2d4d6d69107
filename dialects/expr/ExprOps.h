#pragma once

#include "runtime/base/Formula.h"

#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/OpImplementation.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

namespace solder {

inline llvm::hash_code hash_value(const Formula &formula) { return formula.hash(); }
inline llvm::hash_code hash_value(const std::vector<Formula> &formulas) {
  return llvm::hash_combine_range(formulas);
}

namespace expr {
using Formulas = std::vector<Formula>;
} // namespace expr
} // namespace solder

#include "dialects/expr/ExprDialect.h.inc"
#include "dialects/expr/ExprEnums.h.inc"
#include "dialects/expr/ExprInterfaces.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/expr/ExprAttrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/expr/ExprTypes.h.inc"
#define GET_OP_CLASSES
#include "dialects/expr/ExprOps.h.inc"

namespace solder::expr {

/// A constant is written as an integer, and any other formula as a string.
void printFormula(mlir::AsmPrinter &printer, const Formula &formula);
mlir::ParseResult parseFormula(mlir::AsmParser &parser, Formula &formula);
void printFormulas(mlir::AsmPrinter &printer, const Formulas &formulas);
mlir::ParseResult parseFormulas(mlir::AsmParser &parser, Formulas &formulas);
void printFormula(mlir::OpAsmPrinter &printer, mlir::Operation *, FormulaAttr formula);
mlir::ParseResult parseFormula(mlir::OpAsmParser &parser, FormulaAttr &formula);

inline Formulas shapeOf(mlir::Value tensor) {
  return mlir::cast<TensorType>(tensor.getType()).getShape();
}
inline mlir::Type elementOf(mlir::Value tensor) {
  return mlir::cast<TensorType>(tensor.getType()).getElementType();
}
inline mlir::Type storedIn(mlir::Value buffer) {
  return mlir::cast<BufferType>(buffer.getType()).getElementType();
}
inline int bytesOf(mlir::Type scalar) { return int(scalar.getIntOrFloatBitWidth() + 7) / 8; }
/// Whether it is a float that is only stored, and computed in f32.
inline bool isNarrowFloat(mlir::Type scalar) {
  return mlir::isa<mlir::FloatType>(scalar) && scalar.getIntOrFloatBitWidth() < 32;
}

/// Whether updates that collide so must each belong to one row's worker.
inline bool needsOwnRows(Collisions collisions) { return collisions >= Collisions::in_order; }

/// Whether it is one of the math functions that take a hundred instructions, slow paths included.
bool isLongFunction(mlir::Operation &op);
/// Roughly the time that a scalar op takes, in simple 32-bit instructions.
int instructionsOf(mlir::Operation &op);

/// The row-major strides of this shape.
Formulas denseStrides(const Formulas &shape);
/// The variables `i0`, `i1`, ... that index a tensor of this shape.
Formulas indexOf(const Formulas &shape);
/// The row-major position of `index`, and its inverse.
Formula linearize(const Formulas &index, const Formulas &shape);
Formulas delinearize(const Formula &position, const Formulas &shape);
/// Replaces each variable `iK` with `values[K]`, where there is one.
Formula substitute(const Formula &formula, llvm::ArrayRef<Formula> values);
Formulas substitute(const Formulas &formulas, llvm::ArrayRef<Formula> values);
/// Rewrites every formula in the attributes of `root` and of the ops inside it.
void rewriteFormulas(mlir::Operation *root, llvm::function_ref<Formula(const Formula &)> rewrite);

} // namespace solder::expr
