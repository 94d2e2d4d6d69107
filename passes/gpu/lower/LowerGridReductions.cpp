#include "passes/Passes.h"
#include "passes/gpu/lower/Reductions.h"

#include <mlir/IR/Matchers.h>

using namespace mlir;

namespace solder {
#define GEN_PASS_DEF_LOWERGRIDREDUCTIONS
#include "passes/Passes.h.inc"
namespace {

using gpu::ReductionLowering;
using State = ReductionLowering::State;

/// Threads take the partials in turn by rank, and then meet as in any reduction within a block.
void lower(kernel::GridReduceOp op) {
  ReductionLowering to(op, op.getPartition());
  auto named = [&](Value value, int multiple) {
    if (APInt known; matchPattern(value, m_ConstantInt(&known)))
      return Formula(known.getSExtValue());
    Scalar x(to.b, value, /*isUnsigned=*/true);
    return to.index.bind(x / x.like(multiple), INT32_MAX) * multiple;
  };
  Formula parts = named(op.getParts(), 1), pitch = named(op.getPitch(), to.outputs);
  Formula output = named(op.getOutput(), to.outputs);
  State identity;
  for (int i = 0; i < to.outputs; ++i)
    llvm::append_range(identity, op.getIdentity());

  // Several loads at a time, since each is a trip to the L2 cache that the whole GPU waits for.
  int ranks = to.partition.ranks();
  Formula each = Formula::ceilDiv(parts, ranks);
  auto batch = int(std::min<int64_t>(each.asConstant().value_or(4),
                                     std::clamp(32 / int(identity.size()), 1, 4)));
  State state = to.index.loop(
      Formula::ceilDiv(each, batch), identity, [&](const Formula &trip, ValueRange before) {
        SmallVector<State> loaded;
        for (int i = 0; i < batch; ++i) {
          Formula part = (trip * batch + i) * ranks + to.rank;
          Value exists = to.index.less(part, parts);
          loaded.push_back(chooseTuple(
              to.b, exists,
              to.load(
                  op.getPartials(), [&](int i) { return part * pitch + output + i; }, exists),
              identity));
        }
        return std::accumulate(loaded.begin(), loaded.end(), State(before),
                               [&](const State &x, const State &y) { return to.merge(x, y); });
      });

  auto climb = [&](Operation *reduction) {
    to.b.cloneRegionBefore(op.getCombiner(), reduction->getRegion(0),
                           reduction->getRegion(0).end());
    state = reduction->getResults();
  };
  climb(kernel::WarpReduceOp::create(to.b, op.getResultTypes(), state, to.partition));
  climb(kernel::BlockReduceOp::create(to.b, op.getResultTypes(), state, to.partition,
                                      op.getLeadersOnly()));
  to.replaceWith(state);
}

/// Runs `body` in one thread, between barriers that extend its acquire and release to the block.
void asBlock(Emitter &b, function_ref<void()> body) {
  FormulaEmitter index(b, b.getI32Type());
  kernel::BarrierOp::create(b);
  index.when(index.less(index.bind(kernel::ThreadIdOp::create(b), 1024), 1), body);
  kernel::BarrierOp::create(b);
}

void lower(kernel::GridArriveOp op) {
  Emitter b(op.getLoc(), op);
  Scalar parts(b, op.getParts()), zero = parts.like(0), one = parts.like(1);
  Value verdict = allocate(b, b.getI32Type(), kernel::Space::shared, 1);
  asBlock(b, [&] {
    Scalar before(b, kernel::AtomicAddOp::create(b, one, op.getCounters(), op.getTile()));
    Scalar isLast = before + one == parts;
    kernel::StoreOp::create(b, zero, op.getCounters(), op.getTile(), 0, isLast);
    kernel::StoreOp::create(b, isLast.to(b.getI32Type()), verdict, zero, 0, nullptr);
  });
  op.replaceAllUsesWith(Value(
      Scalar(b, kernel::LoadOp::create(b, b.getI32Type(), verdict, zero, 0, nullptr)) != zero));
  op.erase();
}

/// The blocks' additions come to 2^31, so the last one flips the top bit and clears the rest.
void lower(kernel::GridBarrierOp op) {
  Emitter b(op.getLoc(), op);
  asBlock(b, [&] {
    Scalar parts(b, op.getParts()), one = parts.like(1);
    Scalar share =
        select(Scalar(b, op.getPart()) == one.like(0), one.like(INT32_MIN) - (parts - one), one);
    Value before = kernel::AtomicAddOp::create(b, share, op.getCounters(), op.getTile());
    kernel::AwaitFlipOp::create(b, before, op.getCounters(), op.getTile());
  });
  op.erase();
}

struct LowerGridReductions : impl::LowerGridReductionsBase<LowerGridReductions> {
  template <typename Op> void lowerAll() {
    for (Op op : gpu::collect<Op>(getOperation()))
      lower(op);
  }

  void runOnOperation() override {
    lowerAll<kernel::GridReduceOp>();
    lowerAll<kernel::GridArriveOp>();
    lowerAll<kernel::GridBarrierOp>();
  }
};

} // namespace
} // namespace solder
