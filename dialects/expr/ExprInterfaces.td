#ifndef SOLDER_EXPR_INTERFACES
#define SOLDER_EXPR_INTERFACES

include "mlir/IR/OpBase.td"

def Expr_TensorOp : OpInterface<"TensorOp"> {
  let cppNamespace = "::solder::expr";
  let description = [{
    An op that computes one tensor from others. This is all that grouping and the cost model ask of
    it, and `--form-fusions` refuses an op that can't answer.
  }];
  let methods = [
    InterfaceMethod<[{
        The index into an operand that an element of the result needs. Variable `iK` is the index
        along the result's axis K. The variable after those stands for whatever they leave open,
        such as the place along a reduced axis.
      }], "::solder::expr::Formulas", "getOperandIndex", (ins "unsigned":$operand)>,
    InterfaceMethod<"An element needs the operand only where each of these is at least 0.",
      "::solder::expr::Formulas", "getOperandGuards", (ins "unsigned":$operand), "", "return {};">,
    InterfaceMethod<"Whether that index is always the result's own.",
      "bool", "isAligned", (ins "unsigned":$operand), "", "return false;">,
    InterfaceMethod<"The instructions for one element, or for one term of it.", "int", "getCost">,
    InterfaceMethod<"The terms of one element, if they are unrolled.",
      "int", "getRepeats", (ins), "", "return 1;">,
    InterfaceMethod<[{
        Whether an element depends on its neighbours' results, as in a scan, so that elements can't
        be computed in any order or repeatedly.
      }], "bool", "isOrdered", (ins), "", "return false;">,
  ];
}

def Expr_AlongAxis : OpInterface<"AlongAxis"> {
  let cppNamespace = "::solder::expr";
  let description = [{
    A scan, a sort or a scatter. Its tensors all have one shape, and their elements meet only along
    one axis. It runs after all that has been written above to the buffers among its operands.
  }];
  let methods = [InterfaceMethod<"", "uint32_t", "getAxis">];
  let extraClassDeclaration = [{
    /// Those of its operands that are not buffers. They come first.
    ::mlir::OperandRange getTensors();
  }];
}

def Expr_OrderFree : OpInterface<"OrderFree"> {
  let cppNamespace = "::solder::expr";
  let description = [{
    An op in a fusion that looks at one point only, as `arith` and `math` ops do. Passes reorder
    the points only around such ops and folds.
  }];
}

#endif
