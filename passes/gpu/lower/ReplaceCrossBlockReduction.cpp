#include "passes/Passes.h"
#include "passes/gpu/lower/Reductions.h"

#include <mlir/Dialect/SCF/IR/SCF.h>

using namespace mlir;

namespace solder {
#define GEN_PASS_DEF_REPLACECROSSBLOCKREDUCTION
#include "passes/Passes.h.inc"
namespace {

using kernel::ArgumentKind;
using kernel::CrossBlockReduceOp;

Value addWorkspace(func::FuncOp function, ArgumentKind kind, Type element, const Formula &count) {
  MLIRContext *context = function.getContext();
  return insertArgument(function,
                        kernel::ArgumentAttr::get(context, kind, count * expr::bytesOf(element)),
                        kernel::BufferType::get(context, element, kernel::Space::global));
}

LogicalResult check(CrossBlockReduceOp op, func::FuncOp function) {
  if (op->getParentOp() != function)
    return op.emitOpError("must be at the kernel's top level, where every block reaches it once");
  if (!llvm::all_of(op.getPartials(), [](Value x) { return x.getDefiningOp<kernel::AllocOp>(); }))
    return op.emitOpError("needs its partials in temporaries from kernel.alloc");
  for (Operation *later = op->getNextNode(); later && !op.getEverywhere();
       later = later->getNextNode())
    if (isa<CrossBlockReduceOp, kernel::ClusterReduceOp>(later))
      return op.emitOpError("must be marked `everywhere`, since the blocks meet again after it");
  return success();
}

void replace(CrossBlockReduceOp op, func::FuncOp function) {
  Emitter b(op.getLoc(), op);
  Value counters =
      addWorkspace(function, ArgumentKind::zeroed_workspace, b.getI32Type(), op.getTiles());
  if (op.getEverywhere()) {
    kernel::GridBarrierOp::create(b, counters, op.getTile(), op.getPart(), op.getParts());
    function->setAttr(kernel::kCooperativeAttr, b.getUnitAttr());
    noteMechanism(op, "cross-block reduction (grid barrier)");
  } else {
    // The write block, which is all that follows, runs in the last block to arrive.
    Value isLast =
        kernel::GridArriveOp::create(b, b.getI1Type(), counters, op.getTile(), op.getParts());
    Block *last = scf::IfOp::create(b, isLast, /*withElseRegion=*/false).thenBlock();
    last->getOperations().splice(last->begin(), function.front().getOperations(), op->getIterator(),
                                 function.front().getTerminator()->getIterator());
    b.setInsertionPoint(op);
    noteMechanism(op, "cross-block reduction (last block)");
  }
  auto grid = kernel::GridReduceOp::create(b, op.getResultTypes(), op.getPartials(),
                                           op.getIdentity(), op.getOutput(), op.getParts(),
                                           op.getPitch(), op.getPartition(), !op.getEverywhere());
  grid.getCombiner().takeBody(op.getCombiner());
  op.replaceAllUsesWith(grid);
  op.erase();
}

struct ReplaceCrossBlockReduction
    : impl::ReplaceCrossBlockReductionBase<ReplaceCrossBlockReduction> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      auto reductions = gpu::collect<CrossBlockReduceOp>(function);
      if (llvm::any_of(reductions,
                       [&](CrossBlockReduceOp op) { return failed(check(op, function)); }))
        return signalPassFailure();
      for (auto alloc : gpu::collect<kernel::AllocOp>(function)) {
        if (kernel::spaceOf(alloc) != kernel::Space::global)
          continue;
        alloc.replaceAllUsesWith(addWorkspace(function, ArgumentKind::workspace,
                                              kernel::elementOf(alloc), alloc.getSize()));
        alloc.erase();
      }
      for (CrossBlockReduceOp op : reductions)
        replace(op, function);
    }
  }
};

} // namespace
} // namespace solder
