// The one place that orders passes.

#include "passes/Pipeline.h"

#include "dialects/kernel/KernelOps.h"
#include "passes/Passes.h"
#include "passes/host/Passes.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/ControlFlow/IR/ControlFlow.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>
#include <mlir/Transforms/Passes.h>

using namespace mlir;

namespace solder {

using Kind = runtime::Target::Kind;

namespace {

std::unique_ptr<Pass> createScheduler(const Pipeline &pipeline) {
  const CompileOptions &options = pipeline.options;
  if (pipeline.target.kind == Kind::cpu) {
    const auto forced = options.schedules.find("*");
    return createChooseCpuSchedules(
        {forced == options.schedules.end() ? "" : forced->second, options.batchInvariant});
  }
  ChooseSchedulesOptions choice{{}, options.crossBlock, options.batchInvariant};
  for (const auto &[key, schedule] : options.schedules)
    choice.schedules.push_back((Twine(key) + "=" + schedule).str());
  return createChooseSchedules(choice);
}

} // namespace

void loadDialects(MLIRContext &context) {
  context.loadDialect<arith::ArithDialect, cf::ControlFlowDialect, expr::ExprDialect,
                      func::FuncDialect, kernel::KernelDialect, LLVM::LLVMDialect,
                      math::MathDialect, scf::SCFDialect, vector::VectorDialect>();
}

void Pipeline::addFusion(OpPassManager &passes, ArrayRef<int> unfused) const {
  passes.addPass(createFoldViews());
  // Equal values must be one value before anything counts uses.
  passes.addPass(createMergeEqualTensors());
  passes.addPass(createUpdateInPlace());
  passes.addPass(createDeriveMoments());
  if (options.fusion)
    passes.addPass(createSplitProducts());
  // Those leave dead ops, and may repeat a reduction.
  passes.addPass(createFoldViews());
  if (target.kind != Kind::cpu && options.fusion && !options.batchInvariant)
    passes.addPass(createSplitShortRuns());
  passes.addPass(createMergeEqualTensors());
  if (target.kind == Kind::cpu && options.fusion && !options.batchInvariant)
    passes.addPass(createPackSlices());
  passes.addPass(createContractSums({options.tf32 && target.kind != Kind::cpu}));
  constexpr std::array kWriteBlocks = {"always", "not-last-axis", "never"};
  passes.addPass(createFormFusions({options.fusion, kWriteBlocks[size_t(options.writeBlock)],
                                    llvm::to_vector(unfused), options.batchInvariant}));
  if (target.kind != Kind::cpu && options.fusion && options.onePass && !options.batchInvariant &&
      unfused.empty()) {
    passes.addPass(createChainProducts());
    passes.addPass(createFoldProducts());
  }
  if (target.kind != Kind::cpu && !options.batchInvariant)
    passes.addPass(createStoreFactors());
  passes.addPass(createOrderAxes());
  if (options.fusion && !options.batchInvariant && unfused.empty())
    passes.addPass(createMergeColumnSums());
  // Different paths through views have led to the same reads.
  passes.addPass(createCSEPass());
  if (target.kind != Kind::cpu)
    passes.addPass(createSkipDiscardedReads());
  if (target.kind == Kind::cpu && options.fusion && !options.batchInvariant)
    passes.addPass(createSplitOffTransposes());
  // Late, since it depends on the order of the fusions.
  passes.addPass(createDetourOverlaps());
  if (options.fusion && !options.batchInvariant)
    passes.addPass(createBatchFusions());
  // Last, so that all the passes from here on see each kind of fusion once.
  passes.addPass(createShareEqualFusions());
}

void Pipeline::addScheduling(OpPassManager &passes) const {
  if (target.kind != Kind::cpu && !options.batchInvariant)
    passes.addPass(createFoldInTiles());
  passes.addPass(createScheduler(*this));
  // Whether one pass pays depends on where the schedule keeps the row, and with another number of
  // passes another schedule may be best.
  if (options.onePass)
    passes.addPass(createDeriveOnePass());
  passes.addPass(createExpandMoments({/*always=*/!options.onePass}));
  passes.addPass(createScheduler(*this));
}

void Pipeline::addKernels(OpPassManager &passes) const {
  passes.addPass(createExpandPhilox());
  if (target.kind == Kind::cpu) {
    passes.addPass(createLowerByteFloats());
    passes.addPass(createEmitCpuKernels());
    return;
  }
  passes.addPass(createEmitKernels());
  if (options.mergeCopies)
    passes.addPass(createMergeCopies());
  passes.addPass(createReplaceCrossBlockReduction());
}

void Pipeline::addExpansion(OpPassManager &passes) const {
  if (target.kind == Kind::cpu) {
    passes.addPass(createExpandVectorMath());
    passes.addPass(createSpreadInstances());
    passes.addPass(createExpandRepeats());
    return;
  }
  // Before the reductions bring barriers, which copies would have to wait at.
  passes.addPass(createLowerCopies());
  // Down the ladder: a grid reduction ends in a block reduction and a warp reduction.
  passes.addPass(createLowerGridReductions());
  passes.addPass(createLowerClusterReductions());
  constexpr std::array kForms = {"automatic", "cyclic", "slots"};
  passes.addPass(createShareWarpPartials({kForms[size_t(options.warpSharing)]}));
  passes.addPass(createLowerWarpReductions());
  // Only in a kernel do neighbouring elements meet, to be converted in pairs.
  passes.addPass(createLowerByteFloats());
  passes.addPass(createApproximateMath());
  // The emitters repeat constants, row values and what a stencil's points share. Every op costs
  // time from here on, and a repeated division would count as sharing its divisor.
  passes.addPass(createCSEPass());
  passes.addPass(createShareReciprocals());
  passes.addPass(createAllocateSharedMemory({/*checkBudget=*/options.verify}));
  passes.addPass(createSpreadInstances());
  passes.addPass(createExpandRepeats());
  // After the allocation, so that merged kernels use the same shared memory.
  if (options.fusion)
    passes.addPass(createMergeLaunches());
  if (options.dependentLaunch)
    passes.addPass(createOverlapLaunches());
}

void Pipeline::addConversion(OpPassManager &passes) const {
  passes.addPass(target.kind == Kind::cpu       ? createConvertCpuToLlvm()
                 : target.kind == Kind::cudaSim ? createConvertToSim()
                                                : createConvertToNvvm());
}

} // namespace solder
