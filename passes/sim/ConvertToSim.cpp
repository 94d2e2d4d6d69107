#include "dialects/kernel/TileOps.h"
#include "passes/emit/ByteFloat.h"
#include "passes/emit/Tuples.h"
#include "passes/host/HalfFloats.h"
#include "passes/host/HostCode.h"
#include "passes/host/Passes.h"
#include "passes/sim/CallTileHooks.h"
#include "runtime/sim/Hooks.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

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
    if (failed(callTileHooks(function, sites)))
      return failure();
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
      if (auto collect = dyn_cast<CollectOp>(op)) {
        lower(collect);
        continue;
      }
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
              AtomicAddOp, AwaitFlipOp, ApproxOp, AtomicOp, DrawOp, ShuffleFromOp, MatchOp,
              EncodePairOp, DecodePairOp, JoinPairOp, AddPairOp, MultiplyPairOp>(
            [&](auto known) { return lower(known); })
        // Its launches run one after another.
        .Case<ReleaseNextOp, AwaitPreviousOp>([](auto) { return Value(); })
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

  Value checkedAddress(const Place &place, int64_t width, sim::Access direction,
                       bool isAtomic = false) {
    const int where = spaceOf(place.buffer) == Space::shared ? sim::kShared
                      : isAtomic                             ? 0
                                                             : sim::kExclusive;
    return hookAddress(sim::kAccessHook, place, width, number(direction | where));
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
    const std::optional<int64_t> offset = op.getOffset();
    if (!offset)
      return failure();
    host::placeBuffer(
        b, op,
        host::advance(b, function.getArgument(kSharedMemory), b.getI8Type(), number(*offset)));
    return Value();
  }

  Value lower(LoadOp op) {
    return masked(op.getMask(), op.getType(), [&]() -> Value {
      Value address = checkedAddress(Place::of(op), kernel::bytesOf(op.getType()),
                                     op.getReadonly() ? sim::kReadonly : sim::kLoad);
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

  Value shuffle(Value value, Value lanes) {
    Value other = host::callImport(b, sim::kShuffleHook, {widened(value), lanes, number(sites++)},
                                   b.getI64Type());
    return Scalar(b, other).to(b.getI32Type());
  }
  Value lower(ShuffleOp op) { return shuffle(op.getValue(), number(op.getLanes())); }
  Value lower(ShuffleFromOp op) {
    const Scalar own = widened(function.getArgument(kThread));
    return shuffle(op.getValue(), own ^ widened(op.getLane()));
  }
  Value lower(MatchOp op) {
    const Scalar value = widened(op.getValue());
    return Scalar(b, call(sim::kMatchHook, {value, number(sites++)})).to(b.getI32Type());
  }

  Value lower(BarrierOp /*op*/) {
    return host::callImport(b, sim::kBarrierHook, Value(number(sites++)));
  }
  Value lower(ClusterArriveOp op) {
    return host::callImport(b, sim::kArriveHook, Value(number(op.getRelaxed() ? 1 : 0)));
  }
  Value lower(ClusterWaitOp /*op*/) { return host::callImport(b, sim::kWaitHook, {}); }

  /// Only one fiber runs at a time, so nothing can come between the load and the store.
  Value update(Value address, expr::Combine combine, Value value) {
    const Scalar old(b, LLVM::LoadOp::create(b, value.getType(), address, /*alignment=*/1));
    store(updated(combine, old, old.with(value)), address);
    return old;
  }
  Value atomicAddress(const Place &place, Type data, sim::Access direction = sim::kStore) {
    return checkedAddress(place, kernel::bytesOf(data), direction, /*isAtomic=*/true);
  }

  Value lower(AtomicAddOp op) {
    Value address = atomicAddress({op.getBuffer(), op.getIndex()}, op.getType());
    host::callImport(b, sim::kSynchronizeHook, address);
    return update(address, expr::Combine::add, op.getValue());
  }

  Value lower(AtomicOp op) {
    return masked(op.getMask(), {}, [&] {
      update(atomicAddress(Place::of(op), op.getValue().getType()), op.getCombine(), op.getValue());
      return Value();
    });
  }

  Value lower(DrawOp op) {
    return masked(op.getMask(), op.getType(), [&] {
      return update(atomicAddress(Place::of(op), op.getType()), expr::Combine::add, op.getValue());
    });
  }

  Value lower(AwaitFlipOp op) {
    Value address = atomicAddress({op.getBuffer(), op.getIndex()}, b.getI32Type(), sim::kLoad);
    return host::callImport(b, sim::kAwaitFlipHook, {address, widened(op.getOld())});
  }

  void lower(CollectOp op) {
    for (OpResult result : op.getResults()) {
      b.setInsertionPoint(op);
      result.replaceAllUsesWith(masked(op.getMask(), result.getType(), [&]() -> Value {
        Place place = Place::of(op);
        place.offset += result.getResultNumber();
        Value address = atomicAddress(place, b.getI64Type(), sim::kLoad);
        host::callImport(b, sim::kAwaitEpochHook, {address, widened(op.getEpoch())});
        return Scalar(b, LLVM::LoadOp::create(b, b.getI64Type(), address)).to(result.getType());
      }));
    }
    op.erase();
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
    case Function::rsqrt:
      return x.like(1) / apply<math::SqrtOp>(x);
    }
    return {};
  }

  Value joined(const Scalar &low, const Scalar &high) {
    const Type both = b.getIntegerType(2 * low.width());
    const Scalar upper = high.asUnsigned().to(both), lower = low.asUnsigned().to(both);
    return apply<arith::ShLIOp>(upper, upper.like(low.width())) | lower;
  }

  Value lower(EncodePairOp op) {
    const ByteFloat format(op.getFormat());
    const Scalar low = format.encodeSaturating({b, op.getLow()});
    return joined(low, format.encodeSaturating({b, op.getHigh()}));
  }

  Value lower(DecodePairOp op) {
    const Scalar bytes(b, op.getBytes());
    auto half = [&](int shift) {
      const Scalar byte = apply<arith::ShRUIOp>(bytes, bytes.like(shift)).to(b.getI8Type());
      return ByteFloat(op.getFormat()).decode(byte).to(b.getF16Type()).bitcast(b.getI16Type());
    };
    const Scalar low = half(0);
    return joined(low, half(8));
  }

  Value lower(JoinPairOp op) {
    const Scalar low = Scalar(b, op.getLow()).bitcast(b.getI16Type());
    return joined(low, Scalar(b, op.getHigh()).bitcast(b.getI16Type()));
  }

  /// A word's lower or upper float, as an f32.
  Scalar halfOf(Value word, Type format, int place) {
    const Scalar both(b, word);
    const Scalar bits = apply<arith::ShRUIOp>(both, both.like(16 * place)).to(b.getI16Type());
    return host::widenedHalf(bits, format);
  }

  Value onHalves(auto op, Scalar (*combine)(const Scalar &, const Scalar &)) {
    const Type format = op.getFormat();
    auto half = [&](int place) {
      const Scalar lhs = halfOf(op.getLhs(), format, place);
      const Scalar wide = combine(lhs, halfOf(op.getRhs(), format, place));
      return host::halfBitsOf(wide, format);
    };
    const Scalar low = half(0);
    return joined(low, half(1));
  }
  Value lower(AddPairOp op) { return onHalves(op, solder::operator+); }
  Value lower(MultiplyPairOp op) { return onHalves(op, solder::operator*); }

  func::FuncOp function;
  Emitter b;
  int64_t sites = 0;
};

struct ConvertToSim : impl::ConvertToSimBase<ConvertToSim> {
  void runOnOperation() override {
    host::holdHalvesAsBits(getOperation(),
                           llvm::IsaPred<AddPairOp, MultiplyPairOp, MmaOp, GroupMmaOp>);
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (failed(Lowering(function).run()))
        return signalPassFailure();
    if (failed(host::convertHostCode(getOperation())))
      signalPassFailure();
  }
};

} // namespace
} // namespace solder
