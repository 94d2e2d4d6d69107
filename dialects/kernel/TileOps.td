// The instructions that move and multiply whole tiles.
//
// A tile in shared memory is a series of panels. A panel starts at a multiple of 1024 bytes, and has
// lines of 128 bytes. The 16 bytes at place p of line l lie at place p xor (l % 8).

include "dialects/kernel/KernelBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Tile_Op<string mnemonic, list<Trait> traits = []> : Op<Kernel_Dialect, mnemonic, traits>;

def Kernel_SyncWarpOp : Tile_Op<"sync_warp"> {
  let summary = "Waits for the warp's lanes, and orders their memory accesses";
  let assemblyFormat = "attr-dict";
}

def Kernel_SetRegistersOp : Tile_Op<"set_registers"> {
  let summary = "Four warps together give up registers, or with `grows` wait for more";
  let arguments = (ins I32Attr:$count, UnitAttr:$grows);
  let assemblyFormat = "$count attr-dict";
}

//===- Barriers in shared memory ----------------------------------------------------------------===//

// An mbarrier is an i64. Its phase ends when all its arrivals and all the bytes that they expect have
// come. Then the next begins.
class Tile_MbarrierOp<string mnemonic, dag more, string rest> : Tile_Op<mnemonic> {
  let arguments = !con((ins Kernel_Buffer:$barriers, I32:$index), more);
  let assemblyFormat = "$barriers `[` $index `]` " # rest # " attr-dict `:` type($barriers)";
}

def Kernel_MbarrierInitOp : Tile_MbarrierOp<"mbarrier_init", (ins I32Attr:$arrivals),
                                            "`for` $arrivals">;

def Kernel_MbarrierArriveOp : Tile_MbarrierOp<"mbarrier_arrive",
    (ins I32Attr:$bytes, Optional<I1>:$mask), "`expect` $bytes (`if` $mask^)?"> {
  let summary = "Arrives, releasing, and makes the phase wait for `bytes` more of tile loads";
}

def Kernel_MbarrierWaitOp : Tile_MbarrierOp<"mbarrier_wait", (ins I32:$parity), "`parity` $parity"> {
  let summary = "Waits, acquiring, while the number of the phase has this parity";
}

def Kernel_MbarrierAfterCopiesOp : Tile_MbarrierOp<"mbarrier_after_copies", (ins), ""> {
  let summary = "Arrives once the thread's asynchronous copies so far have landed";
}

//===- Loads ------------------------------------------------------------------------------------===//

def Kernel_TileMapOp : Tile_Op<"tile_map", [AttrSizedOperandSegments]> {
  let summary = "Describes to the copy engine an array of 2 to 5 axes in a global buffer";
  let description = [{
    The first axis is dense, so `strides` starts with the second. They and `offset` count elements,
    and come to multiples of 16 bytes. All are constants or `size` arguments, since the host encodes
    the map. A load takes a panel of `lines` places along the second axis. With `tf32` it rounds
    each f32 to that format.
  }];
  let arguments = (ins Kernel_Buffer:$buffer, I64:$offset, Variadic<I64>:$extents,
                       Variadic<I64>:$strides, I32Attr:$lines, UnitAttr:$tf32);
  let results = (outs I64:$result);
  let assemblyFormat = [{
    $buffer `+` $offset `[` $extents `]` `strides` `[` $strides `]` `lines` $lines attr-dict `:`
    type($buffer)
  }];
  let hasVerifier = 1;
}

def Kernel_LoadTileOp : Tile_Op<"load_tile"> {
  let summary = "Starts copying a panel to byte `index`, with zeros for what lies outside the array";
  let description = [{ All of the panel's bytes count at the mbarrier. }];
  let arguments = (ins I64:$map, Variadic<I32>:$corner, Kernel_Buffer:$tiles, I32:$index,
                       Kernel_Buffer:$barriers, I32:$barrier);
  let assemblyFormat = [{
    $map `[` $corner `]` `to` $tiles `[` $index `]` `signal` $barriers `[` $barrier `]` attr-dict `:`
    type($tiles) `,` type($barriers)
  }];
  let hasVerifier = 1;
}

def Kernel_FillChunkOp : Tile_Op<"fill_chunk"> {
  let summary = "Starts filling 16 bytes at byte `index`: `bytes` from `source`, and then zeros";
  let arguments = (ins Kernel_Buffer:$source, AnyTypeOf<[I32, I64]>:$source_index, I32:$bytes,
                       Kernel_Buffer:$tiles, I32:$index);
  let assemblyFormat = [{
    $bytes `from` $source `[` $source_index `]` `to` $tiles `[` $index `]` attr-dict `:`
    type($source) `,` type($source_index) `->` type($tiles)
  }];
}

def Kernel_LoadMatricesOp : Tile_Op<"load_matrices"> {
  let summary = "A warp loads four matrices of 8 x 8 halves";
  let description = [{
    Lane 8m + r names the byte at which row r of matrix m starts. Of each matrix, a lane gets the word
    at row lane / 4 and column lane % 4 * 2; with `transposes`, that of its transpose.
  }];
  let arguments = (ins Kernel_Buffer:$tiles, I32:$index, UnitAttr:$transposes);
  let results = (outs I32:$word0, I32:$word1, I32:$word2, I32:$word3);
  let assemblyFormat = "$tiles `[` $index `]` attr-dict `:` type($tiles)";
}

def Kernel_LoadChunkOp : Tile_Op<"load_chunk"> {
  let summary = "Loads 1, 2 or 4 elements at byte `index + offset`, which is aligned to them all";
  let arguments = (ins Kernel_Buffer:$tiles, I32:$index, I32Attr:$offset);
  let results = (outs Variadic<AnyTypeOf<[F32, F64, I32, I64]>>:$results);
  let assemblyFormat = "$tiles `[` $index `+` $offset `]` attr-dict `:` type($tiles) `->` type($results)";
}

//===- Products ---------------------------------------------------------------------------------===//

def Kernel_GroupMmaOp : Tile_Op<"group_mma", [AttrSizedOperandSegments]> {
  let summary = "Four warps start multiplying a matrix of 64 rows by the transpose of another";
  let description = [{
    Both have `steps` times 32 bytes of `format` in each row. The right one has two rows for each
    result. The products are added to `sums`, if there are any and `adds` isn't false. Only
    `await_mma` and another `group_mma` may use the results.

    A matrix starts at a byte of `tiles`, and its panels are `pitch` bytes apart. Its rows are lines;
    if it is `transposed`, its columns are. The left one may instead be `words`, four for each step.

    Each warp has 16 rows. With g = lane / 4 and q = lane % 4, a lane's results 4j to 4j + 3 lie at
    (g, 8j + 2q), (g, 8j + 2q + 1), (g + 8, 8j + 2q) and (g + 8, 8j + 2q + 1). Its words are laid out
    as the tall side of an `mma`, which also explains the formats.
  }];
  let arguments = (ins TypeAttrOf<AnyTypeOf<[AnyFloat, I8]>>:$format, I32Attr:$steps,
                       Kernel_Buffer:$tiles,
                       Optional<I32>:$left, I32Attr:$left_pitch, UnitAttr:$left_transposed,
                       Variadic<I32>:$words, I32:$right, I32Attr:$right_pitch,
                       UnitAttr:$right_transposed, Variadic<Kernel_Sum>:$sums, Optional<I1>:$adds,
                       UnitAttr:$left_unsigned, UnitAttr:$right_unsigned);
  let results = (outs Variadic<Kernel_Sum>:$results);
  let assemblyFormat = [{
    $format $tiles (`[` $left^ `]`)? (`(` $words^ `)`)? `by` `[` $right `]`
    (`plus` `(` $sums^ `:` type($sums) `)`)? (`if` $adds^)? attr-dict `:` type($tiles) `->`
    type($results)
  }];
  let hasVerifier = 1;
}

def Kernel_AwaitMmaOp : Tile_Op<"await_mma"> {
  let summary = "Waits for all but the warp's `pending` last `group_mma`s, and hands on their sums";
  let arguments = (ins I32Attr:$pending, Variadic<Kernel_Sum>:$sums);
  let results = (outs Variadic<Kernel_Sum>:$results);
  let assemblyFormat = "$pending (`(` $sums^ `:` type($sums) `)` `->` type($results))? attr-dict";
}
