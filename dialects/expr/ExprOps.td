include "dialects/expr/ExprBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Expr_Tensor : TypeDef<Expr_Dialect, "Tensor"> {
  let mnemonic = "tensor";
  let summary = "a tensor's value, whose sizes are formulas";
  let parameters = (ins "::solder::expr::Formulas":$shape, "::mlir::Type":$elementType);
  let assemblyFormat = "`<` custom<Formulas>($shape) `,` $elementType `>`";
}

def Expr_Buffer : TypeDef<Expr_Dialect, "Buffer"> {
  let mnemonic = "buffer";
  let summary = "device memory, addressed in elements";
  let parameters = (ins "::mlir::Type":$elementType);
  let assemblyFormat = "`<` $elementType `>`";
}

def Expr_Role : I32EnumAttr<"Role", "what a buffer is to the program", [
    I32EnumAttrCase<"input", 0>, I32EnumAttrCase<"output", 1>, I32EnumAttrCase<"temporary", 2>]> {
  let cppNamespace = "::solder::expr";
}

def Expr_Reduction : I32EnumAttr<"Reduction", "a kind of reduction", [
    I32EnumAttrCase<"sum", 0>, I32EnumAttrCase<"prod", 1>,
    // Integers compare as signed. NaN wins; an index is the lowest among ties, as an i64.
    I32EnumAttrCase<"max", 2>, I32EnumAttrCase<"min", 3>,
    I32EnumAttrCase<"argmax", 4>, I32EnumAttrCase<"argmin", 5>,
    // The one-pass forms, which only `--derive-one-pass` creates. Each has two results:
    // max(x) and sum(exp(x - max(x))); sum(x) and sum((x - mean(x))^2).
    I32EnumAttrCase<"max_and_exp_sum", 6>, I32EnumAttrCase<"sum_and_deviation", 7>]> {
  let cppNamespace = "::solder::expr";
}

def Expr_Scalar : AnyTypeOf<[AnySignlessInteger, AnyFloat]>;

class Expr_Op<string mnemonic, list<Trait> traits = []> : Op<Expr_Dialect, mnemonic, traits>;

//===- Memory -----------------------------------------------------------------------------------===//

def Expr_BufferOp : Expr_Op<"buffer"> {
  let summary = "An input's, an output's or a temporary's memory";
  let description = [{
    Address 0 is the element at index 0, whose byte address `alignment` divides. Addresses are
    negative where strides are. `size` counts the tensor's elements. `index` is the position among
    the program's inputs or outputs. `aliases` lists the inputs that share an output's memory, and
    `exact_aliases` those of them that also have its layout.
  }];
  let arguments = (ins Expr_Role:$role, I32Attr:$index, Expr_FormulaAttr:$size, I32Attr:$alignment,
                       OptionalAttr<DenseI32ArrayAttr>:$aliases,
                       OptionalAttr<DenseI32ArrayAttr>:$exact_aliases);
  let results = (outs Expr_Buffer:$result);
  let assemblyFormat = [{
    $role $index `size` custom<Formula>($size) `align` $alignment attr-dict `:` type($result)
  }];
}

def Expr_LoadOp : Expr_Op<"load", [Pure]> {
  let summary = "The tensor that an input buffer holds before the program runs";
  let arguments = (ins Expr_Buffer:$buffer, Expr_FormulasAttr:$strides);
  let results = (outs Expr_Tensor:$result);
  let assemblyFormat = [{
    $buffer `strides` custom<Formulas>($strides) attr-dict `:` type($buffer) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Expr_StoreOp : Expr_Op<"store"> {
  let summary = "Makes a tensor an output";
  let arguments = (ins Expr_Tensor:$value, Expr_Buffer:$buffer, Expr_FormulasAttr:$strides);
  let assemblyFormat = [{
    $value `,` $buffer `strides` custom<Formulas>($strides) attr-dict `:` type($value) `->`
    type($buffer)
  }];
  let hasVerifier = 1;
}

//===- Whole tensors ----------------------------------------------------------------------------===//

def Expr_MapOp : Expr_Op<"map", [Pure, SingleBlock, IsolatedFromAbove]> {
  let summary = "Computes each element from the same element of each operand";
  let description = [{
    The operands have the result's shape. In the body, variable `iK` is the index along axis K.
  }];
  let arguments = (ins Variadic<Expr_Tensor>:$inputs);
  let results = (outs Expr_Tensor:$result);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "`(` $inputs `)` attr-dict `:` functional-type($inputs, $result) $region";
  let hasRegionVerifier = 1;
}

def Expr_YieldOp : Expr_Op<"yield", [Pure, Terminator, HasParent<"MapOp">]> {
  let arguments = (ins Expr_Scalar:$value);
  let assemblyFormat = "$value attr-dict `:` type($value)";
}

def Expr_ViewOp : Expr_Op<"view", [Pure]> {
  let summary = "A reshape, transpose, broadcast, slice, flip or gather, as an index map";
  let description = [{
    `index` has one formula for each axis of the source, where `iK` is the index along the result's
    axis K. A gather has `positions`, a tensor of the result's shape whose elements are in range;
    the variable after the last axis stands for its element.
  }];
  let arguments = (ins Expr_Tensor:$source, Optional<Expr_Tensor>:$positions,
                       Expr_FormulasAttr:$index);
  let results = (outs Expr_Tensor:$result);
  let assemblyFormat = [{
    $source `` custom<Formulas>($index) (`at` $positions^)? attr-dict `:`
    functional-type(operands, $result)
  }];
  let hasVerifier = 1;
}

def Expr_ConcatOp : Expr_Op<"concat", [Pure]> {
  let summary = "Joins tensors along an axis; padding joins constants";
  let arguments = (ins Variadic<Expr_Tensor>:$inputs, I32Attr:$axis);
  let results = (outs Expr_Tensor:$result);
  let assemblyFormat = "$inputs `axis` $axis attr-dict `:` functional-type($inputs, $result)";
  let hasVerifier = 1;
}

def Expr_ReduceOp : Expr_Op<"reduce", [Pure]> {
  let summary = "Reduces and drops some axes";
  let arguments = (ins Expr_Reduction:$kind, Expr_Tensor:$source, DenseI32ArrayAttr:$axes);
  let results = (outs Expr_Tensor:$result);
  let assemblyFormat = "$kind $source `axes` $axes attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

//===- Fusions ----------------------------------------------------------------------------------===//

def Expr_FusionOp : Expr_Op<"fusion", [SingleBlock, NoTerminator, NoRegionArguments]> {
  let summary = "One kernel: scalar code over a space of rows x columns";
  let description = [{
    In the body `i0` is the row and `i1` the column. Rows are independent, and folds reduce along a
    row. An elementwise fusion has one column. Either size may be 0 at run time.

    The body is a graph, not a loop nest: a value depends on the row, the column, both or neither,
    and is computed once for each. A value that uses a fold's result needs a later pass over the
    row than that fold, which is how read, reduce and write blocks chain.

    No buffer is both read and written, except that an output may have exact aliases. Each element
    of those is read only at the point that overwrites it, and such reads must all come first.

    `endings` says why the fusion grew no further.
  }];
  let arguments = (ins Expr_FormulaAttr:$rows, Expr_FormulaAttr:$columns,
                       OptionalAttr<StrArrayAttr>:$endings);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    custom<Formula>($rows) `x` custom<Formula>($columns) attr-dict-with-keyword $region
  }];
  let extraClassDeclaration = [{
    static constexpr int kRow = 0, kColumn = 1;
    /// In an op with `positions`, variable `kFirstPosition + K` stands for the Kth of them.
    static constexpr int kFirstPosition = 2;
    Formula row() { return Formula::variable(kRow, getRows()); }
    Formula column() { return Formula::variable(kColumn, getColumns()); }
  }];
  let hasRegionVerifier = 1;
}

def Expr_ScalarOp : Expr_Op<"scalar", [Pure]> {
  let summary = "The value of a host scalar input, in its stored type";
  let arguments = (ins I32Attr:$index);
  let results = (outs Expr_Scalar:$result);
  let assemblyFormat = "$index attr-dict `:` type($result)";
}

def Expr_EvalOp : Expr_Op<"eval", [Pure]> {
  let summary = "A formula's value as an i64, or as an i1 whether it is at least 0";
  let arguments = (ins Expr_FormulaAttr:$formula, Variadic<I64>:$positions);
  let results = (outs AnyTypeOf<[I64, I1]>:$result);
  let assemblyFormat = [{
    custom<Formula>($formula) (`at` `(` $positions^ `)`)? attr-dict `:` type($result)
  }];
}

def Expr_ReadOp : Expr_Op<"read", [Pure, AttrSizedOperandSegments, HasParent<"FusionOp">]> {
  let summary = "Reads one element";
  let description = [{
    Where some guard is negative the address may be out of bounds: nothing is read, and the result
    is 0. Where `needed` is false the address is valid but the result is unused, so the read may be
    skipped.
  }];
  let arguments = (ins Expr_Buffer:$buffer, Expr_FormulaAttr:$address, Variadic<I64>:$positions,
                       Expr_FormulasAttr:$guards, Optional<I1>:$needed);
  let results = (outs Expr_Scalar:$result);
  let assemblyFormat = [{
    $buffer `[` custom<Formula>($address) `]` (`at` `(` $positions^ `)`)? ``
    custom<Guards>($guards) (`needed` $needed^)? attr-dict `:` type($buffer) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Expr_FoldOp : Expr_Op<"fold", [Pure, HasParent<"FusionOp">]> {
  let summary = "Reduces a value over the row's columns";
  let arguments = (ins Expr_Reduction:$kind, Expr_Scalar:$value);
  let results = (outs Variadic<Expr_Scalar>:$results);
  let assemblyFormat = "$kind $value attr-dict `:` type($value) `->` type($results)";
  let hasVerifier = 1;
}

class Expr_SinkOp<string mnemonic> : Expr_Op<mnemonic, [HasParent<"FusionOp">]> {
  let arguments = (ins Expr_Scalar:$value, Expr_Buffer:$buffer, Expr_FormulaAttr:$address);
  let assemblyFormat = [{
    $value `,` $buffer `[` custom<Formula>($address) `]` attr-dict `:` type($value) `->`
    type($buffer)
  }];
  let hasVerifier = 1;
}

def Expr_WriteOp : Expr_SinkOp<"write"> {
  let summary = "Writes one element for each point, or for each row if the address has no `i1`";
}

def Expr_AccumulateOp : Expr_SinkOp<"accumulate"> {
  let summary = "Sums a value down the columns, into partial sums (GPU only)";
  let description = [{
    The fusion's `slots` attribute deals its rows out among that many slots. The sum over a slot's
    rows goes to `address`, in which `i0` stands for the slot.
  }];
}

def Expr_ReportOp : Expr_Op<"report"> {
  let summary = "Sets the error flag if `fault` holds: an index was out of range";
  let arguments = (ins I1:$fault);
  let assemblyFormat = "$fault attr-dict";
}
