#include "passes/host/HostCode.h"
#include "passes/host/Passes.h"
#include "runtime/sim/Hooks.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>
#include <mlir/IR/TypeUtilities.h>

using namespace mlir;
using namespace solder::kernel;

namespace solder {

#define GEN_PASS_DEF_CONVERTTOSIM
#include "passes/host/Passes.h.inc"

namespace {

namespace sim = runtime::sim;

/// The arguments of `sim::Entry`.
enum EntryArgument : uint8_t { kSlots, kThread, kBlock, kSharedMemory };

/// An element of a buffer, as the ops that access memory name it.
struct Place {
  Value buffer, index;
  int64_t offset = 0;

  static Place of(auto op) { return {op.getBuffer(), op.getIndex(), int64_t(op.getOffset())}; }
};

int64_t bytesOf(AllocOp alloc) {
  return alloc.getSize().constantTerm() * kernel::bytesOf(elementOf(alloc));
}

class Lowering {
public:
  explicit Lowering(func::FuncOp function) : function(function), b(function.getLoc(), function) {}

  LogicalResult run() {
    host::loadArgumentsFromSlots(function, {b.getI32Type(), b.getI32Type(), host::pointerType(b)});
    // Backwards, so that an allocation still tells its accesses its size.
    SmallVector<Operation *> ops;
    function.walk([&](Operation *op) { ops.push_back(op); });
    for (Operation *op : llvm::reverse(ops)) {
      const std::string library = host::libraryFunctionFor(op);
      if (library.empty() && !isa<KernelDialect>(op->getDialect()))
        continue;
      b.setInsertionPoint(op);
      b.setLoc(op->getLoc());
      const FailureOr<Value> result =
          library.empty() ? lowerKernelOp(op) : call(library, op->getOperands());
      if (failed(result))
        return op->emitOpError("must be expanded or allocated before the simulator can run it");
      if (*result)
        op->getResult(0).replaceAllUsesWith(*result);
      op->erase();
    }
    return success();
  }

private:
  FailureOr<Value> lowerKernelOp(Operation *op) {
    return llvm::TypeSwitch<Operation *, FailureOr<Value>>(op)
        .Case<ThreadIdOp, BlockIdOp, AllocOp, LoadOp, StoreOp, ClusterStoreOp, PrefetchOp,
              AsyncCopyOp, AwaitCopiesOp, ShuffleOp, BarrierOp, ClusterArriveOp, ClusterWaitOp,
              AtomicAddOp, AwaitFlipOp, ApproxOp>([&](auto known) { return lower(known); })
        .Default(FailureOr<Value>());
  }

  Scalar number(int64_t value) { return Scalar::integer(b, b.getI64Type(), value); }
  Scalar widened(Value value) { return Scalar(b, value).to(b.getI64Type()); }
  Value call(StringRef name, ValueRange operands) {
    return host::callImport(b, name, operands, operands.front().getType());
  }

  Value hookAddress(StringRef hook, const Place &place, int64_t width, Value last) {
    auto alloc = place.buffer.getDefiningOp<AllocOp>();
    Value offset = (widened(place.index) + number(place.offset)) *
                   number(kernel::bytesOf(elementOf(place.buffer)));
    return host::callImport(b, hook,
                            {host::pointerTo(b, place.buffer), number(alloc ? bytesOf(alloc) : 0),
                             offset, number(width), last},
                            host::pointerType(b));
  }

  Value checkedAddress(const Place &place, int64_t width, sim::Access direction) {
    const Space space = spaceOf(place.buffer);
    const int where = space == Space::shared ? sim::kShared : 0;
    return hookAddress(sim::kAccessHook, place, width,
                       number(direction | (space == Space::local ? sim::kLocal : where)));
  }

  /// Emits `body` so that it runs only if `mask` holds; if not, its result is zero.
  Value masked(Value mask, Type result, function_ref<Value()> body) {
    if (!mask)
      return body();
    auto branch =
        scf::IfOp::create(b, result ? TypeRange(result) : TypeRange(), mask, bool(result));
    b.setInsertionPointToStart(branch.thenBlock());
    Value value = body();
    if (!result)
      return {};
    scf::YieldOp::create(b, value);
    b.setInsertionPointToStart(branch.elseBlock());
    scf::YieldOp::create(b, Value(arith::ConstantOp::create(b, b.getZeroAttr(result))));
    return branch.getResult(0);
  }

  Value store(Value value, Value address) {
    LLVM::StoreOp::create(b, value, address, /*alignment=*/1);
    return {};
  }

  Value lower(ThreadIdOp /*op*/) { return function.getArgument(kThread); }
  Value lower(BlockIdOp /*op*/) { return function.getArgument(kBlock); }

  FailureOr<Value> lower(AllocOp op) {
    Value pointer;
    if (spaceOf(op) == Space::local)
      pointer = host::stackSlot(b, b.getI8Type(), bytesOf(op));
    else if (const std::optional<int64_t> offset = op.getOffset())
      pointer =
          host::advance(b, function.getArgument(kSharedMemory), b.getI8Type(), number(*offset));
    else
      return failure();
    host::placeBuffer(b, op, pointer);
    return Value();
  }

  Value lower(LoadOp op) {
    return masked(op.getMask(), op.getType(), [&]() -> Value {
      Value address = checkedAddress(Place::of(op), kernel::bytesOf(op.getType()), sim::kLoad);
      return LLVM::LoadOp::create(b, op.getType(), address, /*alignment=*/1);
    });
  }

  Value lower(StoreOp op) {
    return masked(op.getMask(), {}, [&] {
      const int64_t width = kernel::bytesOf(op.getValue().getType());
      return store(op.getValue(), checkedAddress(Place::of(op), width, sim::kStore));
    });
  }

  Value lower(ClusterStoreOp op) {
    return masked(op.getMask(), {}, [&] {
      const int64_t width = kernel::bytesOf(op.getValue().getType());
      return store(op.getValue(),
                   hookAddress(sim::kRemoteHook, Place::of(op), width, widened(op.getRank())));
    });
  }

  static Value lower(PrefetchOp /*op*/) { return {}; }

  Value lower(AsyncCopyOp op) {
    return masked(op.getMask(), {}, [&] {
      const int64_t width = int64_t(op.getCount()) * kernel::bytesOf(elementOf(op.getSource()));
      const Place source{op.getSource(), op.getSourceIndex(), int64_t(op.getSourceOffset())};
      const Place target{op.getTarget(), op.getTargetIndex(), int64_t(op.getTargetOffset())};
      return host::callImport(b, sim::kCopyHook,
                              {checkedAddress(target, width, sim::kStore),
                               checkedAddress(source, width, sim::kLoad), number(width)});
    });
  }

  Value lower(AwaitCopiesOp /*op*/) { return host::callImport(b, sim::kAwaitCopiesHook, {}); }

  Value lower(ShuffleOp op) {
    Value other = host::callImport(b, sim::kShuffleHook,
                                   {widened(op.getValue()), number(op.getLanes()), number(sites++)},
                                   b.getI64Type());
    return Scalar(b, other).to(b.getI32Type());
  }

  Value lower(BarrierOp /*op*/) {
    return host::callImport(b, sim::kBarrierHook, Value(number(sites++)));
  }
  Value lower(ClusterArriveOp op) {
    return host::callImport(b, sim::kArriveHook, Value(number(op.getRelaxed() ? 1 : 0)));
  }
  Value lower(ClusterWaitOp /*op*/) { return host::callImport(b, sim::kWaitHook, {}); }

  /// Only one fiber runs at a time, so nothing can come between the load and the store.
  Value lower(AtomicAddOp op) {
    Value address = checkedAddress({op.getBuffer(), op.getIndex()}, sizeof(int32_t), sim::kStore);
    const Scalar old(b, LLVM::LoadOp::create(b, b.getI32Type(), address));
    store(old + old.with(op.getValue()), address);
    return old;
  }

  Value lower(AwaitFlipOp op) {
    Value address = checkedAddress({op.getBuffer(), op.getIndex()}, sizeof(int32_t), sim::kLoad);
    return host::callImport(b, sim::kAwaitFlipHook, {address, widened(op.getOld())});
  }

  static Scalar flushed(const Scalar &x) {
    return select(absolute(x) < x.like(std::numeric_limits<float>::min()), x * x.like(0), x);
  }

  /// Flushes as the GPU does, so that a kernel which relies on subnormals fails here too.
  Value lower(ApproxOp op) {
    const Scalar x(b, op.getOperand());
    switch (op.getFunction()) {
    case Function::exp2:
      return flushed(x.with(call("exp2f", Value(x))));
    case Function::reciprocal:
      return flushed(x.like(1) / flushed(x));
    case Function::sqrt:
      return apply<math::SqrtOp>(x);
    case Function::rsqrt:
      return x.like(1) / apply<math::SqrtOp>(x);
    }
    return {};
  }

  func::FuncOp function;
  Emitter b;
  int64_t sites = 0;
};

struct ConvertToSim : impl::ConvertToSimBase<ConvertToSim> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (failed(Lowering(function).run()))
        return signalPassFailure();
    if (failed(host::convertHostCode(getOperation())))
      signalPassFailure();
  }
};

} // namespace
} // namespace solder
