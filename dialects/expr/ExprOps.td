include "dialects/expr/ExprBase.td"
include "dialects/expr/ExprInterfaces.td"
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

// passes/analysis/Combiner.cpp says what each computes, and with which results.
def Expr_Reduction : I32EnumAttr<"Reduction", "a kind of reduction", [
    I32EnumAttrCase<"sum", 0>, I32EnumAttrCase<"prod", 1>,
    I32EnumAttrCase<"max", 2>, I32EnumAttrCase<"min", 3>,
    I32EnumAttrCase<"argmax", 4>, I32EnumAttrCase<"argmin", 5>,
    I32EnumAttrCase<"max_and_exp_sum", 6>, I32EnumAttrCase<"moments", 7>,
    I32EnumAttrCase<"exp_dot", 8>]> {
  let cppNamespace = "::solder::expr";
}

def Expr_Combine : I32EnumAttr<"Combine", "what becomes of an element and its update", [
    I32EnumAttrCase<"set", 0>, I32EnumAttrCase<"add", 1>, I32EnumAttrCase<"multiply", 2>,
    I32EnumAttrCase<"min", 3>, I32EnumAttrCase<"max", 4>,
    I32EnumAttrCase<"unsigned_min", 5>, I32EnumAttrCase<"unsigned_max", 6>]> {
  let cppNamespace = "::solder::expr";
}

// - `never`: no two have the same address.
// - `atomic`: on a GPU, they are applied one at a time, in any order.
// - `in_order`: on a CPU, they are applied in the order of their axis.
// - `binned`: each row's are added up in a small table, which then replaces all the elements that the
//   row could have reached.
def Expr_Collisions : I32EnumAttr<"Collisions", "how updates of one element meet", [
    I32EnumAttrCase<"never", 0>, I32EnumAttrCase<"atomic", 1>, I32EnumAttrCase<"in_order", 2>,
    I32EnumAttrCase<"binned", 3>]> {
  let cppNamespace = "::solder::expr";
}

def Expr_Scalar : AnyTypeOf<[AnySignlessInteger, AnyFloat]>;

class Expr_Tensors<list<string> overridden = []>
    : DeclareOpInterfaceMethods<Expr_TensorOp, overridden>;

class Expr_Op<string mnemonic, list<Trait> traits = []> : Op<Expr_Dialect, mnemonic, traits>;

//===- Memory -----------------------------------------------------------------------------------===//

def Expr_BufferOp : Expr_Op<"buffer"> {
  let summary = "An input's, an output's or a temporary's memory";
  let description = [{
    Address 0 is the element at index 0, whose byte address `alignment` divides. Addresses are
    negative where strides are. `size` counts the tensor's elements. `index` is the position among
    the program's inputs or outputs. `aliases` lists the inputs that share an output's memory, and
    `exact_aliases` those of them that also have its layout. With `in_pieces`, no two of its writes
    meet. With `scattered`, scatters change what was first stored in it.
  }];
  let arguments = (ins Expr_Role:$role, I32Attr:$index, Expr_FormulaAttr:$size, I32Attr:$alignment,
                       OptionalAttr<DenseI32ArrayAttr>:$aliases,
                       OptionalAttr<DenseI32ArrayAttr>:$exact_aliases, UnitAttr:$in_pieces,
                       UnitAttr:$scattered);
  let results = (outs Expr_Buffer:$result);
  let assemblyFormat = [{
    $role $index `size` custom<Formula>($size) `align` $alignment attr-dict `:` type($result)
  }];
}

def Expr_LoadOp : Expr_Op<"load", [Pure]> {
  let summary = "The tensor that an input holds before the program runs, or that was stored above";
  let arguments = (ins Expr_Buffer:$buffer, Expr_FormulasAttr:$strides);
  let results = (outs Expr_Tensor:$result);
  let assemblyFormat = [{
    $buffer `strides` custom<Formulas>($strides) attr-dict `:` type($buffer) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Expr_StoreOp : Expr_Op<"store"> {
  let summary = "Puts a tensor into an output or a temporary";
  let description = [{
    Several stores may each fill a piece of one buffer, from their `offset` on. The pieces never
    overlap. A store that is loaded back has a `reason`, which says why.
  }];
  let arguments = (ins Expr_Tensor:$value, Expr_Buffer:$buffer, Expr_FormulasAttr:$strides,
                       OptionalAttr<Expr_FormulaAttr>:$offset, OptionalAttr<StrAttr>:$reason);
  let assemblyFormat = [{
    $value `,` $buffer `strides` custom<Formulas>($strides) attr-dict `:` type($value) `->`
    type($buffer)
  }];
  let hasVerifier = 1;
}

def Expr_ScatterOp : Expr_Op<"scatter", [Expr_AlongAxis]> {
  let summary = "Updates elements of a buffer, at positions that a tensor gives";
  let description = [{
    `index` has one formula for each of `strides`, where `iK` is the index along axis K of `value`.
    The variable after the last axis stands for the element of `positions`, which is below `extent`.
    Where that is negative, nothing happens.
  }];
  let arguments = (ins Expr_Tensor:$value, Expr_Tensor:$positions, Expr_Buffer:$buffer,
                       Variadic<Expr_Buffer>:$after, Expr_Combine:$combine,
                       Expr_Collisions:$collisions, I32Attr:$axis, Expr_FormulaAttr:$extent,
                       Expr_FormulasAttr:$index, Expr_FormulasAttr:$strides);
  let assemblyFormat = [{
    $combine $value `,` $buffer `` custom<Formulas>($index) `at` $positions `below`
    custom<Formula>($extent) `strides` custom<Formulas>($strides) `axis` $axis `collide` $collisions
    (`after` $after^)? attr-dict `:` type(operands)
  }];
  let hasVerifier = 1;
}

//===- Whole tensors ----------------------------------------------------------------------------===//

def Expr_MapOp : Expr_Op<"map", [Pure, SingleBlock, IsolatedFromAbove, Expr_Tensors<["isAligned"]>]> {
  let summary = "Computes each element from the same element of each operand";
  let description = [{
    The operands have the result's shape. In the body, variable `iK` is the index along axis K.
  }];
  let arguments = (ins Variadic<Expr_Tensor>:$inputs);
  let results = (outs Expr_Tensor:$result);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "`(` $inputs `)` attr-dict `:` functional-type($inputs, $result) $region";
  let extraClassDeclaration = [{
    ::mlir::Value getYielded() { return getBody()->back().getOperand(0); }
  }];
  let hasRegionVerifier = 1;
}

def Expr_YieldOp : Expr_Op<"yield",
    [Pure, Terminator, ParentOneOf<["MapOp", "ScanOp", "PrefixOp"]>]> {
  let arguments = (ins Variadic<Expr_Scalar>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

def Expr_ViewOp : Expr_Op<"view", [Pure, Expr_Tensors<["isAligned"]>]> {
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

def Expr_ConcatOp : Expr_Op<"concat", [Pure, Expr_Tensors<["getOperandGuards"]>]> {
  let summary = "Joins tensors along an axis; padding joins constants";
  let arguments = (ins Variadic<Expr_Tensor>:$inputs, I32Attr:$axis);
  let results = (outs Expr_Tensor:$result);
  let assemblyFormat = "$inputs `axis` $axis attr-dict `:` functional-type($inputs, $result)";
  let extraClassDeclaration = [{
    /// Where a piece starts along the axis.
    Formula getOffset(unsigned piece);
  }];
  let hasVerifier = 1;
}

def Expr_ReduceOp : Expr_Op<"reduce", [Pure, Expr_Tensors<["getRepeats"]>]> {
  let summary = "Reduces and drops some axes; `member` picks one of the reduction's results";
  let arguments = (ins Expr_Reduction:$kind, Expr_Tensor:$source, DenseI32ArrayAttr:$axes,
                       DefaultValuedAttr<I32Attr, "0">:$member);
  let results = (outs Expr_Tensor:$result);
  let assemblyFormat = "$kind $source `axes` $axes attr-dict `:` type($source) `->` type($result)";
  let extraClassDeclaration = [{
    /// The sizes of the reduced axes.
    Formulas getReducedShape();
    /// The index into the source, from that into the result and a position along the reduced axes.
    Formulas getSourceIndex(const Formulas &kept, const Formula &position);
  }];
  let hasVerifier = 1;
}

class Expr_OrderedOp<string mnemonic, dag more, list<Trait> traits = []>
    : Expr_Op<mnemonic, !listconcat([Pure, Expr_AlongAxis, Expr_Tensors<["isOrdered"]>], traits)> {
  let arguments = !con((ins Variadic<AnyTypeOf<[Expr_Tensor, Expr_Buffer]>>:$inputs, I32Attr:$axis),
                       more);
  let results = (outs Variadic<Expr_Tensor>:$results);
  string head = "`(` $inputs `)` `axis` $axis attr-dict `:` functional-type($inputs, $results)";
}

def Expr_ScanOp : Expr_OrderedOp<"scan", (ins), [SingleBlock, IsolatedFromAbove]> {
  let summary = "Combines each tuple of elements with all that come before it along an axis";
  let description = [{ The body takes an earlier tuple and then a later one, and is associative. }];
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = head # " $region";
  let hasRegionVerifier = 1;
}

def Expr_SortOp : Expr_OrderedOp<"sort", (ins OptionalAttr<DenseI32ArrayAttr>:$digit)> {
  let summary = "Puts tuples of unsigned integers in rising order along a short axis";
  let description = [{
    Tuples compare by their first member, then by the next. `digit` is a first bit and a count of
    up to 8 bits of the first member. With it, a further result, of i32, says how many earlier tuples
    have the same digit, and the device chooses the order: a GPU groups by digit, and a CPU doesn't.
  }];
  let assemblyFormat = head;
  let extraClassDeclaration = [{
    /// The longest axis, without a `digit`.
    static constexpr int64_t kLongest = 4096;
  }];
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
    row than that fold, which is how read, reduce and write blocks chain. So does one that uses an
    `arrange`. A `prefix` runs within a pass, and again in each later pass that needs it.

    No buffer is both read and written, except that an output may have exact aliases. Each element
    of those is read only at the point that overwrites it, and such reads must all come first.

    Passes leave these notes on it:
    - `endings`: why it grew no further.
    - `reductions`: the `expr.reduce` ops that its folds came from, numbered in the module's order.
    - `walkers`: among how many workers its rows are dealt out, for `expr.accumulate`.
    - `schedule`, `tuning_key` and `candidates`: as `solder explain` shows them.
    - `batch_invariant`: its schedule must not depend on its number of rows.
    - `row_in_cache`: on a CPU, later passes over a row find it in the cache.
    - `mechanisms`: what `solder explain` lists under "uses".
    - `instances`: it runs once for each of these, as `--batch-fusions` describes.
    - `number`: by which its kernels refer to it.
  }];
  let arguments = (ins Expr_FormulaAttr:$rows, Expr_FormulaAttr:$columns,
                       OptionalAttr<StrArrayAttr>:$endings,
                       DefaultValuedOptionalAttr<DenseI32ArrayAttr, "{}">:$reductions,
                       OptionalAttr<I64Attr>:$walkers, OptionalAttr<StrAttr>:$schedule,
                       OptionalAttr<StrAttr>:$tuning_key, OptionalAttr<StrArrayAttr>:$candidates,
                       UnitAttr:$batch_invariant, UnitAttr:$row_in_cache,
                       OptionalAttr<StrArrayAttr>:$mechanisms, OptionalAttr<I32Attr>:$number,
                       OptionalAttr<ArrayAttr>:$instances);
  let builders = [OpBuilder<(ins "const Formula &":$rows, "const Formula &":$columns,
                                 "::llvm::ArrayRef<::llvm::StringRef>":$endings), [{
    auto &properties = $_state.getOrAddProperties<Properties>();
    properties.rows = $_builder.getAttr<FormulaAttr>(rows);
    properties.columns = $_builder.getAttr<FormulaAttr>(columns);
    properties.endings = $_builder.getStrArrayAttr(endings);
    $_state.addRegion();
  }]>];
  let skipDefaultBuilders = 1;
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

def Expr_BeginOriginalOp : Expr_Op<"begin_original"> {
  let summary = "Comes before a fusion that is repeated, and before all that passes make of it";
  let arguments = (ins I32Attr:$id);
  let assemblyFormat = "$id attr-dict";
}

def Expr_EndOriginalOp : Expr_Op<"end_original"> {
  let assemblyFormat = "attr-dict";
}

def Expr_RepeatOp : Expr_Op<"repeat"> {
  let summary = "Does the work of original `id` again, on other tensors and host scalars";
  let description = [{
    `arguments` has two rows: what the original names, and what stands for that here. Its fusions'
    `number`s are those of the original's plus `renumbering`.
  }];
  let arguments = (ins I32Attr:$id, ArrayAttr:$arguments, OptionalAttr<StrArrayAttr>:$endings,
                       DefaultValuedAttr<I32Attr, "0">:$renumbering);
  let assemblyFormat = "$id $arguments attr-dict";
}

def Expr_ScalarOp : Expr_Op<"scalar", [Pure, Expr_OrderFree]> {
  let summary = "The value of a host scalar input, in its stored type";
  let description = [{ With `site`, it is instead the i64 tag that stands for trace node `index`. }];
  let arguments = (ins I32Attr:$index, UnitAttr:$site);
  let results = (outs Expr_Scalar:$result);
  let assemblyFormat = "(`site` $site^)? $index attr-dict `:` type($result)";
}

def Expr_EvalOp : Expr_Op<"eval", [Pure, Expr_OrderFree]> {
  let summary = "A formula's value as an i64, or as an i1 whether it is at least 0";
  let arguments = (ins Expr_FormulaAttr:$formula, Variadic<I64>:$positions);
  let results = (outs AnyTypeOf<[I64, I1]>:$result);
  let assemblyFormat = [{
    custom<Formula>($formula) (`at` `(` $positions^ `)`)? attr-dict `:` type($result)
  }];
}

def Expr_PhiloxOp : Expr_Op<"philox", [Pure, Expr_OrderFree]> {
  let summary = "Word number `word`, of 4, that Philox4x32-10 makes of a key and a counter";
  let description = [{ `counter` and `stream` are the lower and the upper half of its counter. }];
  let arguments = (ins I64:$key, I64:$counter, I64:$stream, I64:$word);
  let results = (outs I32:$result);
  let assemblyFormat = "$key `,` $counter `,` $stream `,` $word attr-dict";
}

def Expr_ReadOp : Expr_Op<"read",
    [Pure, Expr_OrderFree, AttrSizedOperandSegments, HasParent<"FusionOp">]> {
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
  let summary = "Reduces a value over the row's columns. Some kinds take a weight with it";
  let arguments = (ins Expr_Reduction:$kind, Expr_Scalar:$value, Optional<AnyFloat>:$weight);
  let results = (outs Variadic<Expr_Scalar>:$results);
  let assemblyFormat = [{
    $kind $value (`by` $weight^ `:` type($weight))? attr-dict `:` type($value) `->` type($results)
  }];
}

def Expr_StepOp : Expr_Op<"step", [Pure, HasParent<"FusionOp">]> {
  let summary = "The position, below `extent`, that an `expr.dot` sums over";
  let description = [{ What is computed from it may reach anything else only through that op. }];
  let arguments = (ins I64Attr:$extent);
  let results = (outs I64:$result);
  let assemblyFormat = "$extent attr-dict";
}

def Expr_DotOp : Expr_Op<"dot", [Pure, HasParent<"FusionOp">,
                                 AllTypesMatch<["lhs", "rhs", "result"]>]> {
  let summary = "A product within one point: the sum of `lhs * rhs` over all values of `step`";
  let description = [{ With `tf32` the factors may be rounded to that format. }];
  let arguments = (ins Expr_Scalar:$lhs, Expr_Scalar:$rhs, I64:$step, UnitAttr:$tf32);
  let results = (outs Expr_Scalar:$result);
  let assemblyFormat = "$lhs `,` $rhs `over` $step attr-dict `:` type($result)";
}

def Expr_PrefixOp : Expr_Op<"prefix", [Pure, SingleBlock, IsolatedFromAbove, HasParent<"FusionOp">]> {
  let summary = "An `expr.scan` along the row";
  let arguments = (ins Variadic<Expr_Scalar>:$values);
  let results = (outs Variadic<Expr_Scalar>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "`(` $values `)` attr-dict `:` functional-type($values, $results) $region";
  let hasRegionVerifier = 1;
}

def Expr_ArrangeOp : Expr_Op<"arrange", [Pure, HasParent<"FusionOp">]> {
  let summary = "An `expr.sort` along the row";
  let arguments = (ins Variadic<AnySignlessInteger>:$values, OptionalAttr<DenseI32ArrayAttr>:$digit);
  let results = (outs Variadic<AnySignlessInteger>:$results);
  let assemblyFormat = "`(` $values `)` attr-dict `:` functional-type($values, $results)";
}

class Expr_SinkOp<string mnemonic, dag more = (ins)>
    : Expr_Op<mnemonic, [Expr_OrderFree, HasParent<"FusionOp">]> {
  let arguments =
      !con((ins Expr_Scalar:$value, Expr_Buffer:$buffer, Expr_FormulaAttr:$address), more);
  let assemblyFormat = [{
    $value `,` $buffer `[` custom<Formula>($address) `]` attr-dict `:` type($value) `->`
    type($buffer)
  }];
  let hasVerifier = 1;
}

def Expr_WriteOp : Expr_SinkOp<"write"> {
  let summary = "Writes one element for each point, or for each row if the address has no `i1`";
}

def Expr_AccumulateOp : Expr_SinkOp<"accumulate",
    (ins DefaultValuedAttr<Expr_Reduction, "Reduction::sum">:$kind)> {
  let summary = "Reduces a value down the columns, into partial totals";
  let description = [{
    The fusion's rows are dealt out among its `walkers`, or else among the tiles of its schedule.
    The total over a walker's rows goes to `address`, in which `i0` stands for the walker. The kind's
    state is a single value.
  }];
  let assemblyFormat = [{
    ($kind^)? $value `,` $buffer `[` custom<Formula>($address) `]` attr-dict `:` type($value) `->`
    type($buffer)
  }];
}

def Expr_UpdateOp : Expr_Op<"update", [HasParent<"FusionOp">]> {
  let summary = "One element of an `expr.scatter`";
  let description = [{
    It happens once for each value of `point`, whatever its operands vary with. In `address`, `i2`
    stands for `position`. A 16-bit float's `value` is an f32, unless it is only set.
  }];
  let arguments = (ins Expr_Scalar:$value, Expr_Buffer:$buffer, I64:$position,
                       Expr_Combine:$combine, Expr_Collisions:$collisions, Expr_FormulaAttr:$extent,
                       Expr_FormulaAttr:$address, Expr_FormulaAttr:$point);
  let assemblyFormat = [{
    $combine $value `,` $buffer `[` custom<Formula>($address) `]` `at` $position `below`
    custom<Formula>($extent) `for` custom<Formula>($point) `collide` $collisions attr-dict `:`
    type($value) `->` type($buffer)
  }];
  let extraClassDeclaration = [{
    bool isBinned() { return getCollisions() == Collisions::binned; }
  }];
}

def Expr_ReportOp : Expr_Op<"report", [Expr_OrderFree]> {
  let summary = "Sets the error flag if `fault` holds: an index was out of range";
  let description = [{
    `bound` is the size of the axis. An `index` within it means that the value is not known. A map's
    report has no `site`, so that equal maps merge; in a fusion it gets that of its location.
  }];
  let arguments = (ins I1:$fault, I64:$index, I64:$bound, Optional<I64>:$site);
  let assemblyFormat = "$fault `,` $index `of` $bound (`at` $site^)? attr-dict";
}
