#ifndef SOLDER_EXPR_BASE
#define SOLDER_EXPR_BASE

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"

def Expr_Dialect : Dialect {
  let name = "expr";
  let cppNamespace = "::solder::expr";
  let summary = "Whole tensors, and the fusions that they are grouped into";
  let description = [{
    A program is a module whose body lists these ops. Before `--form-fusions` they are ops on
    whole tensors. After it there are only buffers and fusions, which run in order.

    Values have the types that they are computed in: `i1` for bool, `f32` for the narrow floats,
    and signless integers. Buffers have the types that are stored: `i8` for bool, and narrow floats.
    `load` and `store` convert between the two.
  }];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

def Expr_FormulaAttr : AttrDef<Expr_Dialect, "Formula"> {
  let mnemonic = "formula";
  let summary = "an integer formula of symbolic sizes and loop variables";
  let parameters = (ins "::solder::Formula":$value);
  let assemblyFormat = "`<` custom<Formula>($value) `>`";
  let returnType = "::solder::Formula";
  let convertFromStorage = "$_self.getValue()";
  let constBuilderCall = "::solder::expr::FormulaAttr::get($_builder.getContext(), $0)";
}

def Expr_FormulasAttr : AttrDef<Expr_Dialect, "Formulas"> {
  let mnemonic = "formulas";
  let summary = "a list of formulas";
  let parameters = (ins "::solder::expr::Formulas":$value);
  let assemblyFormat = "`<` custom<Formulas>($value) `>`";
  let returnType = "::solder::expr::Formulas";
  let convertFromStorage = "$_self.getValue()";
  let constBuilderCall = "::solder::expr::FormulasAttr::get($_builder.getContext(), $0)";
}

def Expr_NodeAttr : AttrDef<Expr_Dialect, "Node"> {
  let mnemonic = "node";
  let summary = "in a location, the trace node that an op comes from";
  let parameters = (ins "int":$id);
  let assemblyFormat = "`<` $id `>`";
}

#endif
