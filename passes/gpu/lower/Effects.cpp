#include "passes/gpu/lower/Effects.h"

#include <llvm/ADT/TypeSwitch.h>

using namespace mlir;
using namespace solder::kernel;

namespace solder::gpu {
namespace {

template <typename Transfer> Span source(Transfer op) {
  return {op.getSource(), op.getSourceIndex(), int64_t(op.getSourceOffset()),
          int64_t(op.getCount())};
}

template <typename Transfer> Span target(Transfer op) {
  return {op.getTarget(), op.getTargetIndex(), int64_t(op.getTargetOffset()),
          int64_t(op.getCount())};
}

bool mayAccess(Operation *root, const Span &span, bool orRead) {
  auto meets = [&](auto op, Type data) {
    return mayOverlap(span,
                      {op.getBuffer(), op.getIndex(), int64_t(op.getOffset()), countOf(data)});
  };
  auto accesses = [&](Operation *op) {
    return llvm::TypeSwitch<Operation *, bool>(op)
        .Case([&](LoadOp load) { return orRead && meets(load, load.getType()); })
        .Case([&](StoreOp store) { return meets(store, store.getValue().getType()); })
        .Case<CopyOp, AsyncCopyOp>([&](auto copy) {
          return mayOverlap(span, target(copy)) || (orRead && mayOverlap(span, source(copy)));
        })
        .Case<AllocOp, PrefetchOp, ShuffleOp, WarpReduceOp>([](auto) { return false; })
        .Default([](Operation *other) {
          return !other->hasTrait<OpTrait::HasRecursiveMemoryEffects>() &&
                 !isMemoryEffectFree(other);
        });
  };
  return root
      ->walk([&](Operation *op) {
        return accesses(op) ? WalkResult::interrupt() : WalkResult::advance();
      })
      .wasInterrupted();
}

} // namespace

Span sourceOf(CopyOp copy) { return source(copy); }
Span targetOf(CopyOp copy) { return target(copy); }

bool mayOverlap(const Span &a, const Span &b) {
  // Arguments may be views of the same memory. An allocation is its own.
  if (a.buffer != b.buffer)
    return isa<BlockArgument>(a.buffer) && isa<BlockArgument>(b.buffer) &&
           spaceOf(a.buffer) == spaceOf(b.buffer);
  return !a.index || a.index != b.index ||
         (a.offset < b.offset + b.count && b.offset < a.offset + a.count);
}

bool mayWrite(Operation *op, const Span &span) { return mayAccess(op, span, /*orRead=*/false); }
bool mayTouch(Operation *op, const Span &span) { return mayAccess(op, span, /*orRead=*/true); }

} // namespace solder::gpu
