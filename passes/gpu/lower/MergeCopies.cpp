#include "passes/Passes.h"
#include "passes/gpu/lower/Effects.h"
#include "passes/gpu/lower/Reductions.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/IR/Matchers.h>

using namespace mlir;

namespace solder {
#define GEN_PASS_DEF_MERGECOPIES
#include "passes/Passes.h.inc"
namespace {

using namespace kernel;
using gpu::Span;

void mergeWithStore(LoadOp load) {
  auto store = load->hasOneUse() ? dyn_cast<StoreOp>(*load->user_begin()) : nullptr;
  if (!store || store.getValue() != load.getResult() || store->getBlock() != load->getBlock())
    return;
  // Where only the load is masked off, a zero is stored.
  if (load.getMask() && load.getMask() != store.getMask())
    return;
  int64_t count = countOf(load.getType());
  Span source{load.getBuffer(), load.getIndex(), int64_t(load.getOffset()), count};
  Span target{store.getBuffer(), store.getIndex(), int64_t(store.getOffset()), count};
  for (Operation *op = load->getNextNode(); op != store; op = op->getNextNode())
    if (gpu::mayWrite(op, source) || gpu::mayTouch(op, target))
      return;
  Emitter b(store.getLoc(), store);
  CopyOp::create(b, source.buffer, source.index, source.offset, target.buffer, target.index,
                 target.offset, count, store.getMask());
  noteMechanism(store, "merged copies");
  store.erase();
  load.erase();
}

/// A power of two, at most 16, that divides `index`.
int64_t knownFactor(Value index, int depth = 8) {
  if (APInt known; matchPattern(index, m_ConstantInt(&known)))
    return std::gcd(known.getSExtValue(), kMaxAccessBytes);
  Operation *op = index.getDefiningOp();
  if (depth == 0 || !isa_and_nonnull<arith::AddIOp, arith::MulIOp>(op))
    return 1;
  int64_t x = knownFactor(op->getOperand(0), depth - 1),
          y = knownFactor(op->getOperand(1), depth - 1);
  return isa<arith::AddIOp>(op) ? std::min(x, y) : std::gcd(x * y, kMaxAccessBytes);
}

bool isAligned(const Span &span, int64_t count) {
  int64_t alignment = kMaxAccessBytes;
  if (auto argument = dyn_cast<BlockArgument>(span.buffer)) {
    auto function = cast<func::FuncOp>(argument.getOwner()->getParentOp());
    auto stated = function.getArgAttrOfType<IntegerAttr>(argument.getArgNumber(), kAlignmentAttr);
    alignment = stated ? stated.getInt() : 1;
  }
  return count * bytesOf(elementOf(span.buffer)) <= alignment && span.offset % count == 0 &&
         knownFactor(span.index) % count == 0;
}

/// Whether `second` continues `first`, and the two make an aligned vector.
bool continues(const Span &first, const Span &second) {
  return first.buffer == second.buffer && first.index == second.index &&
         first.count == second.count && first.offset + first.count == second.offset &&
         isAligned(first, 2 * first.count);
}

/// Doubles copies by absorbing their successors. True if any grew.
bool mergeNeighbours(Operation *root) {
  bool grew = false;
  CopyOp first;
  for (CopyOp second : gpu::collect<CopyOp>(root)) {
    Operation *before = second->getPrevNode();
    while (before && isMemoryEffectFree(before))
      before = before->getPrevNode();
    if (!first || before != first || first.getMask() != second.getMask() ||
        !continues(gpu::sourceOf(first), gpu::sourceOf(second)) ||
        !continues(gpu::targetOf(first), gpu::targetOf(second)) ||
        gpu::mayOverlap(gpu::targetOf(first), gpu::sourceOf(second))) {
      first = second;
      continue;
    }
    first.setCount(2 * first.getCount());
    second.erase();
    grew = true;
  }
  return grew;
}

struct MergeCopies : impl::MergeCopiesBase<MergeCopies> {
  void runOnOperation() override {
    llvm::for_each(gpu::collect<LoadOp>(getOperation()), mergeWithStore);
    while (mergeNeighbours(getOperation())) {
    }
  }
};

} // namespace
} // namespace solder
