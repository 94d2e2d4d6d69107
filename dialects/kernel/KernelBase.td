#ifndef SOLDER_KERNEL_BASE
#define SOLDER_KERNEL_BASE

include "dialects/expr/ExprBase.td"
include "mlir/IR/EnumAttr.td"

def Kernel_Dialect : Dialect {
  let name = "kernel";
  let cppNamespace = "::solder::kernel";
  let summary = "One GPU thread's work";
  let description = [{
    A kernel is a `func.func` with a `kernel.launch` attribute, whose arguments each have a
    `kernel.argument` attribute and are buffers or i64s. Its body mixes these ops with `arith`,
    `math`, `scf`, `vector.extract` and `vector.from_elements`. Grids and blocks are
    one-dimensional, and a block is a whole number of warps.
  }];
  let dependentDialects = ["::solder::expr::ExprDialect"];
  let hasOperationAttrVerify = 1;
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

class Kernel_Enum<string name, string summary, list<string> cases>
    : I32EnumAttr<name, summary,
                  !foreach(i, !range(cases), I32EnumAttrCase<cases[i], i>)> {
  let cppNamespace = "::solder::kernel";
}

def Kernel_Space : Kernel_Enum<"Space", "a memory space", ["global", "shared"]>;

def Kernel_ArgumentKind : Kernel_Enum<"ArgumentKind", "what the runtime passes", [
    "input", "output", "temporary", "workspace", "zeroed_workspace", "error_flag", "scalar", "size",
    "site"]>;

def Kernel_Function : Kernel_Enum<"Function", "a special-function instruction", [
    "exp2", "reciprocal", "rsqrt"]>;

def Kernel_Buffer : TypeDef<Kernel_Dialect, "Buffer"> {
  let mnemonic = "buffer";
  let summary = "memory that is global, or shared by a block";
  let parameters = (ins "::mlir::Type":$elementType, EnumParameter<Kernel_Space>:$space);
  let assemblyFormat = "`<` $elementType `,` $space `>`";
}

// What tensor cores add up in.
def Kernel_Sum : AnyTypeOf<[F32, F64, I32]>;

def Kernel_LaunchAttr : AttrDef<Kernel_Dialect, "Launch"> {
  let mnemonic = "launch";
  let summary = "how a kernel is launched";
  let description = [{
    `resident` blocks must fit one multiprocessor together, which limits registers.
  }];
  let parameters = (ins "::solder::Formula":$blocks, "int":$threads, "int":$cluster,
                        "int":$resident);
  let assemblyFormat = [{
    `<` `blocks` custom<Formula>($blocks) `threads` $threads `cluster` $cluster `resident`
    $resident `>`
  }];
}

def Kernel_ArgumentAttr : AttrDef<Kernel_Dialect, "Argument"> {
  let mnemonic = "argument";
  let summary = "what one kernel argument is";
  let description = [{
    `value` is the index of an input, output, temporary or scalar, a workspace's size in bytes, or
    the size itself.
  }];
  let parameters = (ins EnumParameter<Kernel_ArgumentKind>:$kind, "::solder::Formula":$value);
  let assemblyFormat = "`<` $kind custom<Formula>($value) `>`";
}

def Kernel_PartitionAttr : AttrDef<Kernel_Dialect, "Partition"> {
  let mnemonic = "partition";
  let summary = "how a block's threads are laid over an output tile and a reduced axis";
  let description = [{
    A thread's index is a number with one digit for each axis, the first varying fastest. Its digits
    along the `split` axes form its rank, which picks a part of the reduced axis. Its other digits
    form its group, which picks the outputs. Axes that end inside a warp are powers of two.
  }];
  let parameters = (ins ArrayRefParameter<"int">:$extents, "::mlir::DenseBoolArrayAttr":$split);
  let assemblyFormat = "`<` `[` $extents `]` `split` $split `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    int threads() const;
    /// How many threads share each output, and how many such groups a block has.
    int ranks() const;
    int groups() const { return threads() / ranks(); }
    /// The bits of the lane number in which the lanes that share an output differ.
    int laneMask() const;
    int sharingLanes() const;
    /// 1 if each warp owns its part of the output tile.
    int sharingWarps() const { return ranks() / sharingLanes(); }
    Formula rankOf(const Formula &thread) const;
    Formula groupOf(const Formula &thread) const;
  }];
}

#endif
