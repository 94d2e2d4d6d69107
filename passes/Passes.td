include "mlir/Pass/PassBase.td"

class SolderPass<string name> : Pass<name, "::mlir::ModuleOp">;

//===- fusion/ ----------------------------------------------------------------------------------===//

def FoldViews : SolderPass<"fold-views"> {
  let summary = "Compose chains of views, and drop those that change nothing";
}

def MergeEqualTensors : SolderPass<"merge-equal-tensors"> {
  let summary = "Make one op of those that compute the same tensor";
}

def UpdateInPlace : SolderPass<"update-in-place"> {
  let summary = "Let scatters update one another's results, outputs, and inputs that they replace";
}

def DeriveMoments : SolderPass<"derive-moments"> {
  let summary = "Compute a variance that is spelled out, and any variance's mean, as `moments`";
}

def SplitShortRuns : SolderPass<"split-short-runs"> {
  let summary = "Reduce over the outer axes first where the inner ones are short runs of memory";
}

def PackSlices : SolderPass<"pack-slices"> {
  let summary = "Store a dense copy of a narrow slice that a broadcast goes over many times";
}

def SplitProducts : SolderPass<"split-products"> {
  let summary = "Make a product of each part of a product's result, where the parts meet again";
}

def ContractSums : SolderPass<"contract-sums"> {
  let summary = "Let a product that only a sum over axes uses join it by FMAs";
  let description = [{ Runs on whole tensors, where all of a product's users can be seen. A product of
                       integers takes in their widening, so that they are stored narrow. }];
  let options = [
    Option<"tf32", "tf32", "bool", "false", "Also let its f32 factors be rounded to TF32">,
  ];
}

def FormFusions : SolderPass<"form-fusions"> {
  let summary = "Group ops on whole tensors into fusions";
  let options = [
    Option<"fuse", "fuse", "bool", "true", "If false, each op is a fusion of its own">,
    Option<"writeBlock", "write-block", "std::string", "\"always\"",
           "When a reduction's consumers join it: always, not-last-axis or never">,
    ListOption<"unfused", "unfused", "int",
               "The numbers of the reductions to keep apart from their read and write blocks">,
    Option<"batchInvariant", "batch-invariant", "bool", "false",
           "Decide nothing by the number of rows">,
  ];
}

def ChainProducts : SolderPass<"chain-products"> {
  let summary = "Make one pass of a product, a softmax of its results, and a product with that";
}

def FoldProducts : SolderPass<"fold-products"> {
  let summary = "Let a reduction along a large product's rows compute that product, and not store it";
}

def StoreFactors : SolderPass<"store-factors"> {
  let summary = "Store those factors of large products that can't be loaded in tiles as they are";
}

def OrderAxes : SolderPass<"order-axes"> {
  let summary = "Walk each fusion's rows and columns in the order that memory lies in";
}

def SkipDiscardedReads : SolderPass<"skip-discarded-reads"> {
  let summary = "Mark reads whose value a select on the position discards";
}

def MergeColumnSums : SolderPass<"merge-column-sums"> {
  let summary = "Accumulate column sums in the row fusion that reads the same data";
}

def SplitOffTransposes : SolderPass<"split-off-transposes"> {
  let summary = "Turn a tensor in a fusion of its own, where one with folds would go across it";
}

def DetourOverlaps : SolderPass<"detour-overlaps"> {
  let summary = "Write an output through a temporary if it would overwrite input still to be read";
}

def BatchFusions : SolderPass<"batch-fusions"> {
  let summary = "Keep one of the fusions that do the same work on tensors of any sizes";
  let description = [{
    Its size becomes a new symbol. It lists its `instances`: for each, the symbol's value, and the
    buffers and scalars that stand for those of the first.
  }];
}

def DeriveOnePass : SolderPass<"derive-one-pass"> {
  let summary = "Merge a max with its sum of exponentials, and with the sums that they weigh";
  let description = [{ Leaves alone a fusion whose schedule keeps the row in one block's registers. }];
}

def ExpandMoments : SolderPass<"expand-moments"> {
  let summary = "Compute `moments` in two passes of plain sums where the row stays at hand";
  let options = [Option<"always", "always", "bool", "false", "Do so wherever the row is kept">];
}

//===- emit/ ------------------------------------------------------------------------------------===//

def ExpandPhilox : SolderPass<"expand-philox"> {
  let summary = "Spell out the rounds of the random generator";
}

def LowerByteFloats : SolderPass<"lower-byte-floats"> {
  let summary = "Hold 8-bit floats as integers, and expand their conversions";
}

def SpreadInstances : SolderPass<"spread-instances"> {
  let summary = "Give each instance of a batched kernel a range of its blocks, and its own arguments";
}

def ShareEqualFusions : SolderPass<"share-equal-fusions"> {
  let summary = "Replace a fusion that equals an earlier one, but for its tensors, with a repeat";
}

def ExpandRepeats : SolderPass<"expand-repeats"> {
  let summary = "Replace each repeat with launches of the kernels that its original has become";
}

//===- gpu/ -------------------------------------------------------------------------------------===//

def FoldInTiles : SolderPass<"fold-in-tiles"> {
  let summary = "Let a whole tensor's reduction that also transposes it go through shared tiles";
}

def ChooseSchedules : SolderPass<"choose-schedules"> {
  let summary = "Give each fusion a GPU schedule, a tuning key and candidates";
  let options = [
    ListOption<"schedules", "schedules", "std::string", "Forced schedules, each as KEY=SCHEDULE">,
    Option<"crossBlock", "cross-block", "bool", "true", "Allow reductions through global memory">,
    Option<"batchInvariant", "batch-invariant", "bool", "false",
           "Reduce a row in the same order whatever the number of rows">,
  ];
}

def EmitKernels : SolderPass<"emit-kernels"> {
  let summary = "Replace each scheduled fusion with a kernel";
}

//===- gpu/lower/ -------------------------------------------------------------------------------===//

def MergeCopies : SolderPass<"merge-copies"> {
  let summary = "Turn a load that is only stored into a copy, and merge neighbouring copies";
}

def ReplaceCrossBlockReduction : SolderPass<"replace-cross-block-reduction"> {
  let summary = "Fold the blocks' partials in the same launch; make global temporaries arguments";
}

def LowerGridReductions : SolderPass<"lower-grid-reductions"> {
  let summary = "Expand grid reductions, arrivals and barriers";
}

def LowerClusterReductions : SolderPass<"lower-cluster-reductions"> {
  let summary = "Expand cluster reductions into stores to distributed shared memory";
}

def ShareWarpPartials : SolderPass<"share-warp-partials"> {
  let summary = "Expand block reductions: warps that share an output tile combine in shared memory";
  let options = [
    Option<"form", "form", "std::string", "\"automatic\"", "automatic, cyclic or slots">,
  ];
}

def LowerWarpReductions : SolderPass<"lower-warp-reductions"> {
  let summary = "Expand warp reductions into shuffles";
}

def LowerCopies : SolderPass<"lower-copies"> {
  let summary = "Make global-to-shared copies asynchronous, with their waits; expand the others";
}

def ApproximateMath : SolderPass<"approximate-math"> {
  let summary = "Express f32 functions in special-function instructions";
}

def ShareReciprocals : SolderPass<"share-reciprocals"> {
  let summary = "Find correctly rounded f32 quotients from the reciprocal of a shared divisor";
}

def AllocateSharedMemory : SolderPass<"allocate-shared-memory"> {
  let summary = "Give each shared buffer its offset";
  let options = [
    Option<"checkBudget", "check-budget", "bool", "true", "Fail if a kernel passes its schedule's count">,
  ];
}

def MergeLaunches : SolderPass<"merge-launches"> {
  let summary = "Run small independent kernels side by side, as ranges of one launch's blocks";
}

def OverlapLaunches : SolderPass<"overlap-launches"> {
  let summary = "Let each kernel start, and fetch its constant inputs, before the last has ended";
}

def ConvertToNvvm : SolderPass<"convert-to-nvvm"> {
  let summary = "Lower kernels to the LLVM dialect, with NVVM intrinsics and libdevice calls";
}
