#include "passes/sim/CallTileHooks.h"

#include "dialects/kernel/TileOps.h"
#include "passes/emit/FloatTypes.h"
#include "passes/host/HostCode.h"
#include "runtime/sim/Hooks.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/SCF/IR/SCF.h>

using namespace mlir;
using namespace solder::kernel;

namespace solder {
namespace {

namespace sim = runtime::sim;
using Values = SmallVector<Value>;

/// Whether nothing looks at a sum that the tensor cores may still be working on.
bool isLeftAlone(Value sum, DenseSet<Value> &seen) {
  return !seen.insert(sum).second || llvm::all_of(sum.getUses(), [&](OpOperand &use) {
    auto loop = dyn_cast<scf::ForOp>(use.getOwner()->getParentOp());
    if (!isa<scf::YieldOp>(use.getOwner()) || !loop)
      return isa<GroupMmaOp, AwaitMmaOp>(use.getOwner());
    return isLeftAlone(loop.getRegionIterArg(use.getOperandNumber()), seen) &&
           isLeftAlone(loop.getResult(use.getOperandNumber()), seen);
  });
}

DType dtypeOf(Type format, bool isUnsigned) {
  return !format.isInteger() ? dtypeOfFloat(format) : isUnsigned ? DType::u8 : DType::i8;
}

class Caller {
public:
  Caller(func::FuncOp kernel, int64_t &sites) : b(kernel.getLoc(), kernel), sites(sites) {}

  void visit(Operation *op) {
    llvm::TypeSwitch<Operation *>(op)
        .Case<SyncWarpOp, SetRegistersOp, MbarrierInitOp, MbarrierArriveOp, MbarrierWaitOp,
              MbarrierAfterCopiesOp, LoadTileOp, FillChunkOp, LoadMatricesOp, LoadChunkOp, MmaOp,
              GroupMmaOp, AwaitMmaOp>([&](auto known) {
          b.setInsertionPoint(op);
          b.setLoc(op->getLoc());
          if constexpr (std::is_void_v<decltype(lower(known))>)
            lower(known);
          else
            op->replaceAllUsesWith(lower(known));
          op->erase();
        });
  }

private:
  Scalar number(int64_t value) { return Scalar::integer(b, b.getI64Type(), value); }
  Scalar widened(Value value) { return Scalar(b, value).to(b.getI64Type()); }
  void call(StringRef hook, ValueRange operands) { host::callImport(b, hook, operands); }

  /// The address of element `index` of a shared buffer, once `width` bytes there are checked.
  Value checked(Value buffer, Value index, int64_t width, sim::Access direction) {
    const int64_t bytes = bytesOf(elementOf(buffer));
    return host::callImport(
        b, sim::kAccessHook,
        {host::pointerTo(b, buffer),
         number(buffer.getDefiningOp<AllocOp>().getSize().constantTerm() * bytes),
         widened(index) * number(bytes), number(width), number(direction | sim::kShared)},
        host::pointerType(b));
  }
  Value unchecked(Value buffer, Value index) {
    return host::advance(b, host::pointerTo(b, buffer), elementOf(buffer), widened(index));
  }
  Value barrierOf(auto op) { return unchecked(op.getBarriers(), op.getIndex()); }

  /// Room for the operands of one call, which all calls share.
  Value scratchAt(size_t byte) {
    if (!scratch)
      scratch = host::stackSlot(b, b.getI8Type(), sizeof(sim::GroupMma));
    return host::advance(b, scratch, b.getI8Type(), number(int64_t(byte)));
  }
  void put(size_t byte, ValueRange values) {
    for (auto [i, value] : llvm::enumerate(values))
      LLVM::StoreOp::create(b, value, scratchAt(byte + i * bytesOf(value.getType())));
  }
  Values get(size_t byte, TypeRange types) {
    Values values;
    for (auto [i, type] : llvm::enumerate(types))
      values.push_back(LLVM::LoadOp::create(b, type, scratchAt(byte + i * bytesOf(type))));
    return values;
  }

  void putFormats(auto op) {
    put(0, {number(int64_t(dtypeOf(op.getFormat(), op.getLeftUnsigned()))),
            number(int64_t(dtypeOf(op.getFormat(), op.getRightUnsigned())))});
  }

  void lower(SyncWarpOp /*op*/) { call(sim::kSyncWarpHook, Value(number(sites++))); }
  void lower(SetRegistersOp /*op*/) {}
  void lower(MbarrierInitOp op) {
    call(sim::kInitializeMbarrierHook,
         {checked(op.getBarriers(), op.getIndex(), sizeof(int64_t), sim::kStore),
          number(op.getArrivals())});
  }
  void lower(MbarrierArriveOp op) {
    if (op.getMask())
      b.setInsertionPoint(scf::IfOp::create(b, op.getMask()).thenYield());
    call(sim::kArriveAtMbarrierHook, {barrierOf(op), number(op.getBytes())});
  }
  void lower(MbarrierWaitOp op) {
    call(sim::kAwaitMbarrierHook, {barrierOf(op), widened(op.getParity())});
  }
  void lower(MbarrierAfterCopiesOp op) { call(sim::kArriveAfterCopiesHook, barrierOf(op)); }

  void lower(LoadTileOp op) {
    using Load = sim::TileLoad;
    auto map = op.getMap().getDefiningOp<TileMapOp>();
    put(0, {map.getOffset(), number(bytesOf(elementOf(map.getBuffer()))),
            number(int64_t(map.getExtents().size())), number(map.getLines()),
            number(map.getTf32() ? 1 : 0)});
    put(offsetof(Load, extents), map.getExtents());
    put(offsetof(Load, strides) + sizeof(int64_t), map.getStrides());
    put(offsetof(Load, corner),
        llvm::map_to_vector(op.getCorner(), [&](Value x) -> Value { return widened(x); }));
    call(sim::kLoadTileHook,
         {scratchAt(0), host::pointerTo(b, map.getBuffer()),
          unchecked(op.getTiles(), op.getIndex()), unchecked(op.getBarriers(), op.getBarrier())});
  }

  void lower(FillChunkOp op) {
    call(sim::kFillChunkHook,
         {checked(op.getTiles(), op.getIndex(), kMaxAccessBytes, sim::kStore),
          host::pointerTo(b, op.getSource()),
          widened(op.getSourceIndex()) * number(bytesOf(elementOf(op.getSource()))),
          widened(op.getBytes())});
  }

  Values lower(LoadMatricesOp op) {
    call(sim::kLoadMatricesHook,
         {scratchAt(0), checked(op.getTiles(), op.getIndex(), kMaxAccessBytes, sim::kLoad),
          number(op.getTransposes() ? 1 : 0), number(sites++)});
    return get(0, op->getResultTypes());
  }

  Values lower(LoadChunkOp op) {
    const Type type = op.getType(0);
    const Value chunk = checked(op.getTiles(), widened(op.getIndex()) + number(op.getOffset()),
                                int64_t(op.getNumResults()) * bytesOf(type), sim::kLoad);
    return llvm::map_to_vector(op.getResults(), [&](OpResult result) -> Value {
      return LLVM::LoadOp::create(b, type,
                                  host::advance(b, chunk, type, number(result.getResultNumber())));
    });
  }

  Values lower(MmaOp op) {
    putFormats(op);
    for (auto [place, operand] : llvm::enumerate(op->getOperands()))
      put(offsetof(sim::Fragments, tall) + place * sizeof(uint64_t), operand);
    call(sim::kMmaHook, {scratchAt(0), number(sites++)});
    Values sums;
    for (auto [place, type] : llvm::enumerate(op->getResultTypes()))
      sums.append(get(offsetof(sim::Fragments, sums) + place * sizeof(uint64_t), type));
    return sums;
  }

  Values lower(GroupMmaOp op) {
    using Mma = sim::GroupMma;
    const Scalar start =
        number(int64_t(op.getTiles().getDefiningOp<AllocOp>().getOffset().value_or(0)));
    putFormats(op);
    put(offsetof(Mma, steps), {number(op.getSteps()), number(2 * int64_t(op.getNumResults()))});
    put(offsetof(Mma, left), {op.getLeft() ? start + widened(op.getLeft()) : number(-1),
                              number(op.getLeftPitch()), number(op.getLeftTransposed() ? 1 : 0)});
    put(offsetof(Mma, right), {start + widened(op.getRight()), number(op.getRightPitch()),
                               number(op.getRightTransposed() ? 1 : 0)});
    put(offsetof(Mma, words), op.getWords());
    Values sums = op.getSums();
    sums.resize(op.getNumResults(), Scalar::zero(b, op.getType(0)));
    for (Value &sum : sums)
      sum =
          op.getAdds() ? select({b, op.getAdds()}, {b, sum}, Scalar::zero(b, sum.getType())) : sum;
    put(offsetof(Mma, sums), sums);
    call(sim::kGroupMmaHook, {scratchAt(0), number(sites++)});
    return get(offsetof(Mma, sums), op->getResultTypes());
  }

  Values lower(AwaitMmaOp op) {
    call(sim::kAwaitMmaHook, {number(op.getPending()), number(sites++)});
    return op.getSums();
  }

  Emitter b;
  int64_t &sites;
  Value scratch;
};

} // namespace

LogicalResult callTileHooks(func::FuncOp kernel, int64_t &sites) {
  SmallVector<Operation *> ops;
  kernel.walk([&](Operation *op) { ops.push_back(op); });
  DenseSet<Value> seen;
  for (Operation *op : ops)
    if (isa<GroupMmaOp>(op) &&
        !llvm::all_of(op->getResults(), [&](Value sum) { return isLeftAlone(sum, seen); }))
      return op->emitOpError("has a result that is used before it is waited for");
  Caller caller(kernel, sites);
  for (Operation *op : ops)
    caller.visit(op);
  for (TileMapOp map : tileMapsOf(kernel))
    map.erase();
  return success();
}

} // namespace solder
