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

void loadDialects(MLIRContext &context) {
  context.loadDialect<arith::ArithDialect, cf::ControlFlowDialect, expr::ExprDialect,
                      func::FuncDialect, kernel::KernelDialect, LLVM::LLVMDialect,
                      math::MathDialect, scf::SCFDialect, vector::VectorDialect>();
}

void Pipeline::addFusion(OpPassManager &passes, ArrayRef<int> unfused) const {
  passes.addPass(createFoldViews());
  // Equal values must be one value before anything counts uses.
  passes.addPass(createCSEPass());
  passes.addPass(createSimplifyArithmetic());
  constexpr std::array kWriteBlocks = {"always", "not-last-axis", "never"};
  passes.addPass(createFormFusions({options.fusion, kWriteBlocks[size_t(options.writeBlock)],
                                    llvm::to_vector(unfused), options.batchInvariant}));
  passes.addPass(createOrderAxes());
  if (options.fusion && !options.batchInvariant && unfused.empty())
    passes.addPass(createMergeColumnSums());
  // Different paths through views have led to the same reads.
  passes.addPass(createCSEPass());
  passes.addPass(createSkipDiscardedReads());
  // Last, since it depends on the order of the fusions.
  passes.addPass(createStageOverlaps());
}

void Pipeline::addScheduling(OpPassManager &passes) const {
  if (target.kind == Kind::cpu) {
    const auto forced = options.schedules.find("*");
    const ChooseCpuSchedulesOptions choice{forced == options.schedules.end() ? "" : forced->second,
                                           options.batchInvariant};
    passes.addPass(createChooseCpuSchedules(choice));
    if (options.onePass) {
      passes.addPass(createDeriveOnePass());
      passes.addPass(createChooseCpuSchedules(choice));
    }
    return;
  }
  ChooseSchedulesOptions choice{{}, options.crossBlock, options.batchInvariant};
  for (const auto &[key, schedule] : options.schedules)
    choice.schedules.push_back(key + "=" +
                               schedule); // NOLINT(performance-inefficient-string-concatenation)
  passes.addPass(createChooseSchedules(choice));
  if (!options.onePass)
    return;
  // Whether one pass pays depends on where the schedule keeps the row, and once it has been
  // derived there may be no need to keep the row at all.
  passes.addPass(createDeriveOnePass());
  passes.addPass(createChooseSchedules(choice));
}

void Pipeline::addKernels(OpPassManager &passes) const {
  if (target.kind == Kind::cpu) {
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
  passes.addPass(createApproximateMath());
  passes.addPass(createAllocateSharedMemory());
  // The emitters repeat constants and row values, and every op costs time from here on.
  passes.addPass(createCSEPass());
  // After the allocation, so that merged kernels use the same shared memory.
  if (options.fusion)
    passes.addPass(createMergeLaunches());
}

void Pipeline::addConversion(OpPassManager &passes) const {
  passes.addPass(target.kind == Kind::cpu       ? createConvertCpuToLlvm()
                 : target.kind == Kind::cudaSim ? createConvertToSim()
                                                : createConvertToNvvm());
}

} // namespace solder
