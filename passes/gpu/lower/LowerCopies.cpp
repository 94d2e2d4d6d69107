#include "passes/Passes.h"
#include "passes/gpu/lower/Effects.h"
#include "passes/gpu/lower/Reductions.h"

#include <mlir/Interfaces/LoopLikeInterface.h>

using namespace mlir;

namespace solder {
#define GEN_PASS_DEF_LOWERCOPIES
#include "passes/Passes.h.inc"
namespace {

using namespace kernel;

void lower(CopyOp copy) {
  Emitter b(copy.getLoc(), copy);
  gpu::Span from = gpu::sourceOf(copy), to = gpu::targetOf(copy);
  Type element = elementOf(from.buffer);
  if (spaceOf(from.buffer) == Space::global && spaceOf(to.buffer) == Space::shared &&
      from.count * bytesOf(element) >= 4) {
    AsyncCopyOp::create(b, from.buffer, from.index, from.offset, to.buffer, to.index, to.offset,
                        from.count, copy.getMask());
    noteMechanism(copy, "asynchronous copies");
  } else {
    Value data = LoadOp::create(b, from.count == 1 ? element : VectorType::get(from.count, element),
                                from.buffer, from.index, from.offset, copy.getMask());
    StoreOp::create(b, data, to.buffer, to.index, to.offset, copy.getMask());
  }
  copy.erase();
}

using Pending = SmallVector<AsyncCopyOp>;

/// Whether `op` has to wait for one of the copies. Copies in flight together never overlap.
bool dependsOn(Operation *op, const Pending &pending) {
  if (isa<AsyncCopyOp>(op) || pending.empty())
    return false;
  if (op->hasTrait<OpTrait::HasRecursiveMemoryEffects>())
    return llvm::any_of(op->getRegions(), [&](Region &region) {
      return llvm::any_of(region.getOps(),
                          [&](Operation &inner) { return dependsOn(&inner, pending); });
    });
  return isa<func::ReturnOp>(op) || llvm::any_of(pending, [&](AsyncCopyOp copy) {
           return gpu::mayTouch(op, {copy.getTarget()}) || gpu::mayWrite(op, {copy.getSource()});
         });
}

/// Waits as late as possible. Gives the copies that are still in flight at the block's end.
Pending placeWaits(Block &block) {
  Pending pending;
  auto waitBefore = [&](Operation *op) {
    Emitter b(op->getLoc(), op);
    AwaitCopiesOp::create(b);
    pending.clear();
  };
  for (Operation &op : block) {
    if (dependsOn(&op, pending))
      waitBefore(&op);
    if (auto copy = dyn_cast<AsyncCopyOp>(op))
      pending.push_back(copy);
    for (Region &region : op.getRegions())
      for (Block &inner : region)
        pending.append(placeWaits(inner));
  }
  if (isa<LoopLikeOpInterface>(block.getParentOp()) && dependsOn(block.getParentOp(), pending))
    waitBefore(block.getTerminator());
  return pending;
}

struct LowerCopies : impl::LowerCopiesBase<LowerCopies> {
  void runOnOperation() override {
    llvm::for_each(gpu::collect<CopyOp>(getOperation()), lower);
    for (auto function : getOperation().getOps<func::FuncOp>())
      for (Block &block : function)
        placeWaits(block);
  }
};

} // namespace
} // namespace solder
