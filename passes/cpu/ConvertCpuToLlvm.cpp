#include "passes/host/HostCode.h"
#include "passes/host/Passes.h"

using namespace mlir;

namespace solder {

#define GEN_PASS_DEF_CONVERTCPUTOLLVM
#include "passes/host/Passes.h.inc"

namespace {

/// The arguments of an entry, as runtime/cpu/CpuDevice.cpp calls it.
enum EntryArgument : uint8_t { kSlots, kTask, kScratch };

void lowerEntry(func::FuncOp kernel) {
  Emitter b(kernel.getLoc(), kernel);
  host::loadArgumentsFromSlots(kernel, {b.getI64Type(), host::pointerType(b)});
  kernel.walk([&](kernel::BlockIdOp op) {
    b.setInsertionPoint(op);
    op.replaceAllUsesWith(Value(Scalar(b, kernel.getArgument(kTask)).to(op.getType())));
    op.erase();
  });
  kernel.walk([&](kernel::AllocOp op) {
    b.setInsertionPoint(op);
    Value offset = Scalar::integer(b, b.getI64Type(), int64_t(op.getOffset().value_or(0)));
    host::placeBuffer(b, op, host::advance(b, kernel.getArgument(kScratch), b.getI8Type(), offset));
    op.erase();
  });
}

struct ConvertCpuToLlvm : impl::ConvertCpuToLlvmBase<ConvertCpuToLlvm> {
  void runOnOperation() override {
    llvm::for_each(getOperation().getOps<func::FuncOp>(), lowerEntry);
    if (failed(host::convertHostCode(getOperation())))
      signalPassFailure();
  }
};

} // namespace
} // namespace solder
