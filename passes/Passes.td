include "mlir/Pass/PassBase.td"

class SolderPass<string name> : Pass<name, "::mlir::ModuleOp">;

//===- fusion/ ----------------------------------------------------------------------------------===//

def FoldViews : SolderPass<"fold-views"> {
  let summary = "Compose chains of views, and drop those that change nothing";
}

def SimplifyArithmetic : SolderPass<"simplify-arithmetic"> {
  let summary = "Decide once which ops contract to an FMA and which may be approximate";
  let description = [{
    Runs on whole tensors, so that a value that fusions recompute has the same bits in each. An op
    gets `afn` if it reaches the outputs only through a rounding to 16 bits. A division gets `arcp`
    unless its quotient is rounded, compared or cast to an integer.
  }];
}

def FormFusions : SolderPass<"form-fusions"> {
  let summary = "Group ops on whole tensors into fusions";
  let options = [
    Option<"fuse", "fuse", "bool", "true", "If false, each op is a fusion of its own">,
    Option<"writeBlock", "write-block", "std::string", "\"always\"",
           "When a reduction's consumers join it: always, not-last-axis or never">,
    ListOption<"unfused", "unfused", "int",
               "Trace nodes of the reductions to keep apart from their read and write blocks">,
    Option<"batchInvariant", "batch-invariant", "bool", "false",
           "Decide nothing by the number of rows">,
  ];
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

def StageOverlaps : SolderPass<"stage-overlaps"> {
  let summary = "Write an output through a temporary if it would overwrite input still to be read";
}

def DeriveOnePass : SolderPass<"derive-one-pass"> {
  let summary = "Merge a max with its sum of exponentials, and a mean with its variance";
  let description = [{ Leaves alone a fusion whose schedule keeps the row in one block's registers. }];
}

//===- schedule/ --------------------------------------------------------------------------------===//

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

//===- gpu/ -------------------------------------------------------------------------------------===//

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
  let summary = "Express f32 functions and divisions in special-function instructions";
}

def AllocateSharedMemory : SolderPass<"allocate-shared-memory"> {
  let summary = "Give each shared buffer its offset";
}

def MergeLaunches : SolderPass<"merge-launches"> {
  let summary = "Run small independent kernels side by side, as ranges of one launch's blocks";
}

def ConvertToNvvm : SolderPass<"convert-to-nvvm"> {
  let summary = "Lower kernels to the LLVM dialect, with NVVM intrinsics and libdevice calls";
}
