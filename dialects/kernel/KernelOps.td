include "dialects/kernel/KernelBase.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Kernel_Op<string mnemonic, list<Trait> traits = []> : Op<Kernel_Dialect, mnemonic, traits>;

def Kernel_Scalar : AnyTypeOf<[AnySignlessInteger, AnyFloat]>;
def Kernel_Data : AnyTypeOf<[Kernel_Scalar, FixedVectorOfRank<[1]>]>;
def Kernel_Index : AnyTypeOf<[I32, I64]>;

//===- Instructions: what is left for NVVM and the simulator ------------------------------------===//

class Kernel_IdOp<string mnemonic> : Kernel_Op<mnemonic, [Pure]> {
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}
def Kernel_ThreadIdOp : Kernel_IdOp<"thread_id">;
def Kernel_BlockIdOp : Kernel_IdOp<"block_id">;

def Kernel_AllocOp : Kernel_Op<"alloc"> {
  let summary = "Uninitialized memory for `size` elements, aligned to 16 bytes";
  let description = [{
    `--allocate-shared-memory` gives a shared one its `offset` in bytes in the block's dynamic
    shared memory. `--replace-cross-block-reduction` turns a global one into an argument.
  }];
  let arguments = (ins Expr_FormulaAttr:$size, OptionalAttr<I64Attr>:$offset);
  let results = (outs Kernel_Buffer:$result);
  let assemblyFormat = "custom<Formula>($size) attr-dict `:` type($result)";
  let hasVerifier = 1;
}

// An access is at element `index + offset`, with `index` signed. It moves 1, 2, 4, 8 or 16 bytes
// and is aligned to that size. If `mask` is false, memory is not touched.
defvar kAccess = "$buffer `[` $index `+` $offset `]` (`if` $mask^)? attr-dict `:` "
                 # "type($buffer) `,` type($index)";

def Kernel_LoadOp : Kernel_Op<"load"> {
  let summary = "Loads a scalar or a vector; zeros if masked off";
  let description = [{
    `readonly` promises that nothing writes the address during the launch. `streaming` hints that
    it won't be read again.
  }];
  let arguments = (ins Arg<Kernel_Buffer, "", [MemRead]>:$buffer, Kernel_Index:$index,
                       I64Attr:$offset, Optional<I1>:$mask, UnitAttr:$readonly,
                       UnitAttr:$streaming);
  let results = (outs Kernel_Data:$result);
  let assemblyFormat = kAccess # "`->` type($result)";
  let hasVerifier = 1;
}

def Kernel_StoreOp : Kernel_Op<"store"> {
  let arguments = (ins Kernel_Data:$value, Arg<Kernel_Buffer, "", [MemWrite]>:$buffer,
                       Kernel_Index:$index, I64Attr:$offset, Optional<I1>:$mask);
  let assemblyFormat = !strconcat("$value `,` ", kAccess, "`,` type($value)");
  let hasVerifier = 1;
}

// `expr`'s enum, which is generated there.
def Kernel_CombineAttr : SignlessIntegerAttrBase<I32, "an expr::Combine"> {
  let returnType = "::solder::expr::Combine";
  let convertFromStorage = "static_cast<::solder::expr::Combine>($_self.getInt())";
  let constBuilderCall = "$_builder.getI32IntegerAttr(static_cast<int32_t>($0))";
}

def Kernel_AtomicOp : Kernel_Op<"atomic"> {
  let summary = "Updates each element at once, while other threads may too, and orders nothing";
  let description = [{
    It sets anything, adds floats and integers of 32 or 64 bits, and takes the extrema of such
    integers. Only what is set may be a vector, and from sm_90 on a sum of f32 in global memory.
  }];
  let arguments = (ins Kernel_CombineAttr:$combine, Kernel_Data:$value,
                       Arg<Kernel_Buffer, "", [MemRead, MemWrite]>:$buffer, Kernel_Index:$index,
                       I64Attr:$offset, Optional<I1>:$mask);
  let assemblyFormat = !strconcat("custom<Combine>($combine) $value `,` ", kAccess, "`,` type($value)");
  let hasVerifier = 1;
}

def Kernel_DrawOp : Kernel_Op<"draw"> {
  let summary = "Adds to an i32 or i64 at once and gives the old value, but orders nothing";
  let arguments = (ins Kernel_Index:$value, Arg<Kernel_Buffer, "", [MemRead, MemWrite]>:$buffer,
                       Kernel_Index:$index, I64Attr:$offset, Optional<I1>:$mask);
  let results = (outs Kernel_Index:$result);
  let assemblyFormat = !strconcat("$value `,` ", kAccess, "`,` type($value) `->` type($result)");
}

def Kernel_CollectOp : Kernel_Op<"collect"> {
  let summary = "Spins until neighbouring global i64s all have `epoch` as their upper half";
  let description = [{
    It gives their lower halves; zeros if masked off. The blocks that set them must have started.
  }];
  let arguments = (ins I32:$epoch, Kernel_Buffer:$buffer, Kernel_Index:$index, I64Attr:$offset,
                       Optional<I1>:$mask);
  let results = (outs Variadic<I32>:$results);
  let assemblyFormat = !strconcat("$epoch `,` ", kAccess, "`->` type($results)");
}

def Kernel_ClusterStoreOp : Kernel_Op<"cluster_store"> {
  let summary = "Stores a 32- or 64-bit scalar to the shared memory of block `rank` of the cluster";
  let description = [{ A block's rank is its id modulo the cluster's size. }];
  let arguments = (ins Kernel_Scalar:$value, Arg<Kernel_Buffer, "", [MemWrite]>:$buffer,
                       Kernel_Index:$index, I64Attr:$offset, I32:$rank, Optional<I1>:$mask);
  let assemblyFormat = !strconcat("$value `,` `block` $rank ", kAccess, "`,` type($value)");
}

def Kernel_PrefetchOp : Kernel_Op<"prefetch"> {
  let summary = "Hints that a global address will soon be read";
  let arguments = (ins Kernel_Buffer:$buffer, Kernel_Index:$index, I64Attr:$offset,
                       Optional<I1>:$mask);
  let assemblyFormat = kAccess;
}

class Kernel_TransferOp<string mnemonic> : Kernel_Op<mnemonic> {
  let arguments = (ins Arg<Kernel_Buffer, "", [MemRead]>:$source, Kernel_Index:$source_index,
                       I64Attr:$source_offset, Arg<Kernel_Buffer, "", [MemWrite]>:$target,
                       Kernel_Index:$target_index, I64Attr:$target_offset, I64Attr:$count,
                       Optional<I1>:$mask);
  let assemblyFormat = [{
    $count `from` $source `[` $source_index `+` $source_offset `]` `to` $target `[` $target_index
    `+` $target_offset `]` (`if` $mask^)? attr-dict `:` type($source) `,` type($source_index) `->`
    type($target) `,` type($target_index)
  }];
  let hasVerifier = 1;
}

def Kernel_AsyncCopyOp : Kernel_TransferOp<"async_copy"> {
  let summary = "Starts copying `count` elements (4, 8 or 16 bytes) from global to shared memory";
}

def Kernel_AwaitCopiesOp : Kernel_Op<"await_copies"> {
  let summary = "Waits for all of this thread's asynchronous copies";
  let assemblyFormat = "attr-dict";
}

def Kernel_ShuffleOp : Kernel_Op<"shuffle"> {
  let summary = "The value of the lane whose number is this one's xor `lanes`; all 32 take part";
  let arguments = (ins I32:$value, I32Attr:$lanes);
  let results = (outs I32:$result);
  let assemblyFormat = "$value `xor` $lanes attr-dict";
}

def Kernel_ShuffleFromOp : Kernel_Op<"shuffle_from"> {
  let summary = "The value of the lane whose number is `lane`; all 32 take part";
  let arguments = (ins I32:$value, I32:$lane);
  let results = (outs I32:$result);
  let assemblyFormat = "$value `lane` $lane attr-dict";
}

def Kernel_MatchOp : Kernel_Op<"match"> {
  let summary = "A bit for each lane with the same value, which has `bits` bits; all 32 take part";
  let arguments = (ins I32:$value, I32Attr:$bits);
  let results = (outs I32:$result);
  let assemblyFormat = "$value `bits` $bits attr-dict";
}

def Kernel_HalfFormat : TypeAttrOf<AnyTypeOf<[F16, BF16]>>;

// Each word is two floats of `format`, and each result is correctly rounded.
class Kernel_PairOp<string mnemonic> : Kernel_Op<mnemonic, [Pure]> {
  let arguments = (ins Kernel_HalfFormat:$format, I32:$lhs, I32:$rhs);
  let results = (outs I32:$result);
  let assemblyFormat = "$format $lhs `,` $rhs attr-dict";
}
def Kernel_AddPairOp : Kernel_PairOp<"add_pair">;
def Kernel_MultiplyPairOp : Kernel_PairOp<"multiply_pair">;

def Kernel_JoinPairOp : Kernel_Op<"join_pair", [Pure]> {
  let summary = "The word that holds two 16-bit values";
  let arguments = (ins AnyTypeOf<[I16, F16, BF16]>:$low, AnyTypeOf<[I16, F16, BF16]>:$high);
  let results = (outs I32:$result);
  let assemblyFormat = "$low `,` $high attr-dict `:` type($low) `,` type($high)";
}

def Kernel_Word : AnyTypeOf<[I32, F64]>;

def Kernel_MmaOp : Kernel_Op<"mma", [
    AllTypesMatch<["tall0", "tall1", "tall2", "tall3", "flat0", "flat1"]>,
    AllTypesMatch<["sum0", "sum1", "sum2", "sum3", "result0", "result1", "result2", "result3"]>]> {
  let summary = "Adds a matrix of 16 rows times the transpose of one of 8 to 16 x 8 sums";
  let description = [{
    All 32 lanes take part. A row has 8 words, each an f64 or 32 bits of neighbouring elements of
    `format`. With g = lane / 4 and q = lane % 4, a lane has these words of these rows:

        tall    (g, q)    (g + 8, q)    (g, q + 4)    (g + 8, q + 4)
        flat    (g, q)    (g, q + 4)
        sums    (g, 2q)   (g, 2q + 1)   (g + 8, 2q)   (g + 8, 2q + 1)

    Of an f32 only the upper 19 bits count, which is TF32. Sums of i8 wrap, and the tall side is the
    left one. Before sm_90, f64 must be multiplied `in_quarters`.
  }];
  let arguments = (ins TypeAttrOf<AnyTypeOf<[F16, BF16, I8, F32, F64]>>:$format,
                       Kernel_Word:$tall0, Kernel_Word:$tall1, Kernel_Word:$tall2,
                       Kernel_Word:$tall3, Kernel_Word:$flat0, Kernel_Word:$flat1,
                       Kernel_Sum:$sum0, Kernel_Sum:$sum1, Kernel_Sum:$sum2, Kernel_Sum:$sum3,
                       UnitAttr:$left_unsigned, UnitAttr:$right_unsigned, UnitAttr:$in_quarters);
  let results = (outs Kernel_Sum:$result0, Kernel_Sum:$result1, Kernel_Sum:$result2,
                      Kernel_Sum:$result3);
  let assemblyFormat = [{
    $format `(` $tall0 `,` $tall1 `,` $tall2 `,` $tall3 `)` `by` `(` $flat0 `,` $flat1 `)` `plus`
    `(` $sum0 `,` $sum1 `,` $sum2 `,` $sum3 `)` attr-dict `:` type($tall0) `->` type($result0)
  }];
}

def Kernel_BarrierOp : Kernel_Op<"barrier"> {
  let summary = "Waits for all of the block's threads, and orders their memory accesses";
  let assemblyFormat = "attr-dict";
}

def Kernel_ClusterArriveOp : Kernel_Op<"cluster_arrive"> {
  let summary = "Arrives at the cluster's barrier; if `relaxed`, without ordering memory";
  let arguments = (ins UnitAttr:$relaxed);
  let assemblyFormat = "attr-dict";
}

def Kernel_ClusterWaitOp : Kernel_Op<"cluster_wait"> {
  let summary = "Waits until all of the cluster's threads have arrived";
  let assemblyFormat = "attr-dict";
}

def Kernel_ReleaseNextOp : Kernel_Op<"release_next"> {
  let summary = "The next kernel may start once all of this one's blocks have come here";
  let assemblyFormat = "attr-dict";
}

def Kernel_AwaitPreviousOp : Kernel_Op<"await_previous"> {
  let summary = "Waits until the previous kernel has ended, and its writes can be seen";
  let assemblyFormat = "attr-dict";
}

def Kernel_AtomicAddOp : Kernel_Op<"atomic_add"> {
  let summary = "Adds to a global i32, acquiring and releasing, and gives the old value";
  let arguments = (ins I32:$value, Kernel_Buffer:$buffer, I32:$index);
  let results = (outs I32:$result);
  let assemblyFormat = "$value `,` $buffer `[` $index `]` attr-dict `:` type($buffer)";
}

def Kernel_AwaitFlipOp : Kernel_Op<"await_flip"> {
  let summary = "Spins, acquiring, until a global i32's top bit differs from that of `old`";
  let arguments = (ins I32:$old, Kernel_Buffer:$buffer, I32:$index);
  let assemblyFormat = "$old `,` $buffer `[` $index `]` attr-dict `:` type($buffer)";
}

def Kernel_ApproxOp : Kernel_Op<"approx", [Pure]> {
  let summary = "A fast f32 function";
  let description = [{
    `exp2` and `reciprocal` flush subnormal operands and results to zero. All are good to 2 ULP.
  }];
  let arguments = (ins Kernel_Function:$function, F32:$operand);
  let results = (outs F32:$result);
  let assemblyFormat = "$function $operand attr-dict";
}

def Kernel_ByteFloat : AnyTypeOf<[F8E4M3FN, F8E5M2]>;

def Kernel_EncodePairOp : Kernel_Op<"encode_pair", [Pure]> {
  let summary = "The bytes of two numbers, rounded to an 8-bit float";
  let description = [{ What overflows becomes the largest finite number, and any NaN 0x7f. }];
  let arguments = (ins TypeAttrOf<Kernel_ByteFloat>:$format, F32:$low, F32:$high);
  let results = (outs I16:$result);
  let assemblyFormat = "$format $low `,` $high attr-dict";
}

def Kernel_DecodePairOp : Kernel_Op<"decode_pair", [Pure]> {
  let summary = "Two 8-bit floats as the bits of two f16";
  let arguments = (ins TypeAttrOf<Kernel_ByteFloat>:$format, I16:$bytes);
  let results = (outs I32:$result);
  let assemblyFormat = "$format $bytes attr-dict";
}

//===- Whole operations, which the GPU passes expand --------------------------------------------===//

def Kernel_CopyOp : Kernel_TransferOp<"copy"> {
  let summary = "Copies `count` elements between global or shared buffers";
  let description = [{
    Copies into one shared buffer must not overlap unless an access or a barrier lies between them.
  }];
}

// A reduction's state is a tuple, and its `combiner` merges two states, commutatively. A thread
// works on `outputs` neighbouring outputs at once, so it has that many tuples, one after another.
class Kernel_ReduceOp<string mnemonic, dag extra = (ins)> : Kernel_Op<mnemonic, [SingleBlock]> {
  let arguments = !con((ins Variadic<Kernel_Scalar>:$values, Kernel_PartitionAttr:$partition),
                       extra);
  let results = (outs Variadic<Kernel_Scalar>:$results);
  let regions = (region SizedRegion<1>:$combiner);
  let assemblyFormat = [{
    $values `over` $partition attr-dict `:` functional-type($values, $results) $combiner
  }];
  let hasRegionVerifier = 1;
}

def Kernel_WarpReduceOp : Kernel_ReduceOp<"warp_reduce"> {
  let summary = "Merges the states of the lanes that share outputs; each gets the result";
}

def Kernel_BlockReduceOp : Kernel_ReduceOp<"block_reduce", (ins UnitAttr:$leaders_only)> {
  let summary = "Merges the states of the warps that share outputs, after a `warp_reduce`";
  let description = [{ With `leaders_only`, only the threads of rank 0 need the result. }];
}

def Kernel_ClusterReduceOp : Kernel_ReduceOp<"cluster_reduce", (ins UnitAttr:$leaders_only)> {
  let summary = "Merges the states of the cluster's blocks, after a `block_reduce`";
  let description = [{ With `leaders_only`, only the first block's threads of rank 0 need it. }];
}

class Kernel_PartialsOp<string mnemonic, dag extra>
    : Kernel_Op<mnemonic, [SingleBlock, AttrSizedOperandSegments]> {
  // One buffer of partials for each member of the tuple, shaped [parts, pitch]. The thread's
  // outputs start at column `output`, which is a multiple of their number.
  dag common = (ins Variadic<Kernel_Buffer>:$partials, Variadic<Kernel_Scalar>:$identity,
                    I32:$output, I32:$parts, I32:$pitch, Kernel_PartitionAttr:$partition);
  let arguments = !con(common, extra);
  let results = (outs Variadic<Kernel_Scalar>:$results);
  let regions = (region SizedRegion<1>:$combiner);
  string head = "`(` $partials `)` `[` $output `]` `parts` $parts `pitch` $pitch";
  string tail = [{
    `identity` `(` $identity `:` type($identity) `)` `over` $partition attr-dict `:`
    functional-type($partials, $results) $combiner
  }];
  let hasRegionVerifier = 1;
}

def Kernel_CrossBlockReduceOp : Kernel_PartialsOp<"cross_block_reduce",
    (ins I32:$part, I32:$tile, Expr_FormulaAttr:$tiles, UnitAttr:$everywhere)> {
  let summary = "A reduction over a loop that is bound to blocks";
  let description = [{
    `parts` blocks work on output tile `tile`, and this one, number `part`, has stored its partials.
    Nothing yet orders those stores before this op, so it can't run until it is replaced. Without
    `everywhere`, the ops after it need to run in only one of those blocks.
  }];
  let assemblyFormat = !strconcat(head, " `part` $part `tile` $tile `of` custom<Formula>($tiles)", tail);
}

def Kernel_GridReduceOp : Kernel_PartialsOp<"grid_reduce", (ins UnitAttr:$leaders_only)> {
  let summary = "The block folds all the partials of its outputs, in a fixed order";
  let assemblyFormat = !strconcat(head, tail);
}

def Kernel_GridArriveOp : Kernel_Op<"grid_arrive"> {
  let summary = "Counts the block in; true in the last of `parts` blocks, which resets the counter";
  let arguments = (ins Kernel_Buffer:$counters, I32:$tile, I32:$parts);
  let results = (outs I1:$result);
  let assemblyFormat = "$counters `[` $tile `]` `of` $parts attr-dict `:` type($counters)";
}

def Kernel_GridBarrierOp : Kernel_Op<"grid_barrier"> {
  let summary = "Waits for all `parts` blocks of the tile; needs a cooperative launch";
  let arguments = (ins Kernel_Buffer:$counters, I32:$tile, I32:$part, I32:$parts);
  let assemblyFormat = "$counters `[` $tile `]` $part `of` $parts attr-dict `:` type($counters)";
}

def Kernel_YieldOp : Kernel_Op<"yield", [Pure, Terminator, ReturnLike]> {
  let summary = "Gives a combiner's merged state";
  let arguments = (ins Variadic<Kernel_Scalar>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}
