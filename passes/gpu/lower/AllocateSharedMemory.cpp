#include "passes/Passes.h"
#include "passes/gpu/lower/Reductions.h"

using namespace mlir;

namespace solder {
#define GEN_PASS_DEF_ALLOCATESHAREDMEMORY
#include "passes/Passes.h.inc"
namespace {

struct AllocateSharedMemory : impl::AllocateSharedMemoryBase<AllocateSharedMemory> {
  using AllocateSharedMemoryBase::AllocateSharedMemoryBase;

  void runOnOperation() override {
    int64_t limit = targetOf(getOperation()).sharedBytesPerBlock;
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      int64_t bytes = 0;
      for (auto alloc : gpu::collect<kernel::AllocOp>(function)) {
        if (kernel::spaceOf(alloc) != kernel::Space::shared)
          continue;
        alloc.setOffset(bytes);
        bytes += int64_t(
            llvm::alignTo(alloc.getSize().constantTerm() * expr::bytesOf(kernel::elementOf(alloc)),
                          kernel::kMaxAccessBytes));
      }
      if (bytes > limit) {
        function.emitError("needs ")
            << bytes << " bytes of shared memory, but a block has " << limit;
        return signalPassFailure();
      }
      auto budget = function->getAttrOfType<IntegerAttr>(kernel::kSharedBudgetAttr);
      if (checkBudget && budget && bytes > budget.getInt()) {
        function.emitError("takes ")
            << bytes << " bytes of shared memory, but was scheduled for " << budget.getInt();
        return signalPassFailure();
      }
      function->setAttr(kernel::kSharedBytesAttr, Builder(function).getI64IntegerAttr(bytes));
    }
  }
};

} // namespace
} // namespace solder
