// A scatter is imported as a copy of its tensor to a temporary, the updates to that, and a load.
// This drops the copies that nobody would miss.

#include "passes/Passes.h"
#include "passes/analysis/Sizes.h"
#include "passes/fusion/Endings.h"
#include "passes/fusion/Limits.h"
#include "passes/fusion/Storage.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/TypeSwitch.h>

using namespace mlir;
using namespace solder::expr;

namespace solder {
#define GEN_PASS_DEF_UPDATEINPLACE
#include "passes/Passes.h.inc"
namespace {

using namespace fusion;

bool isScatteredTemporary(Value buffer) {
  auto op = buffer.getDefiningOp<BufferOp>();
  return op.getScattered() && op.getRole() == Role::temporary;
}

/// Null for an op that writes to none.
Value targetOf(Operation *op) {
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case<StoreOp, ScatterOp>([](auto writer) { return writer.getBuffer(); })
      .Default(Value());
}

/// In the order in which they run.
SmallVector<Operation *> writersOf(Value buffer) {
  llvm::SetVector<Operation *> users(buffer.user_begin(), buffer.user_end());
  auto writers = llvm::filter_to_vector(users, [&](auto *op) { return targetOf(op) == buffer; });
  llvm::sort(writers, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  return writers;
}

void eraseUnread(ModuleOp module) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*module.getBody()))) {
    Value target = targetOf(&op);
    if (target ? isScatteredTemporary(target) &&
                     llvm::none_of(target.getUsers(), llvm::IsaPred<LoadOp>)
               : isOpTriviallyDead(&op))
      op.erase();
  }
}

/// The load of a scattered temporary, if the store only copies that.
LoadOp scatteredSourceOf(StoreOp store) {
  auto load = store.getValue().getDefiningOp<LoadOp>();
  const bool isCopy = load && isScatteredTemporary(load.getBuffer()) &&
                      load.getBuffer().getType() == store.getBuffer().getType();
  return isCopy ? load : nullptr;
}

/// Readies the updates of an input's copy, which `load` reads, to go to the input's own memory.
/// Whatever else needs the old elements is stored first, if that costs less than the copy.
bool overwriteInput(LoadOp load, BufferOp output, const Sizes &sizes) {
  SmallVector<Operation *> scatters = writersOf(load.getBuffer());
  auto copy = dyn_cast<StoreOp>(scatters.front());
  auto old = copy ? copy.getValue().getDefiningOp<LoadOp>() : nullptr;
  auto input = old ? old.getBuffer().getDefiningOp<BufferOp>() : nullptr;
  if (!input || input.getRole() != Role::input || input.getType() != output.getType() ||
      output.getAliases() != ArrayRef<int>(int(input.getIndex())) ||
      output.getExactAliases() != output.getAliases())
    return false;
  scatters.erase(scatters.begin());

  Operation *firstUse = *llvm::min_element(
      load->getUsers(), [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  llvm::SetVector<Operation *> readers(old->user_begin(), old->user_end());
  readers.remove(copy);
  int64_t room = sizes.hint(countOf(old)) / 2;
  for (Operation *reader : readers) {
    if (reader->getNumResults() != 1 || !reader->isBeforeInBlock(firstUse))
      return false;
    if ((room -= sizes.hint(countOf(reader->getResult(0)))) < 0)
      return false;
  }

  for (Operation *reader : readers) {
    StoreOp saved = storeForLater(reader->getResult(0), kScattered);
    reader->getResult(0).replaceAllUsesExcept(loadBack(saved), saved);
    cast<ScatterOp>(scatters.front()).getAfterMutable().append(saved.getBuffer());
  }
  for (Operation *op : scatters)
    op->moveBefore(firstUse);
  load->moveBefore(firstUse);
  copy.erase();
  return true;
}

struct UpdateInPlace : impl::UpdateInPlaceBase<UpdateInPlace> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    eraseUnread(module);
    for (StoreOp store : llvm::to_vector(module.getOps<StoreOp>())) {
      LoadOp load = scatteredSourceOf(store);
      if (!load || !load->hasOneUse() || !isScatteredTemporary(store.getBuffer()))
        continue;
      Value next = store.getBuffer();
      store.erase();
      next.replaceAllUsesWith(load.getBuffer());
      load.erase();
    }

    auto outputs = llvm::filter_to_vector(module.getOps<StoreOp>(), [](StoreOp store) {
      return store.getBuffer().getDefiningOp<BufferOp>().getRole() == Role::output;
    });
    const Sizes sizes(module);
    for (StoreOp store : outputs) {
      auto output = store.getBuffer().getDefiningOp<BufferOp>();
      LoadOp load = scatteredSourceOf(store);
      if (!load || (output.getAliases() && !overwriteInput(load, output, sizes)))
        continue;
      Value temporary = load.getBuffer();
      for (Operation *op : writersOf(temporary))
        op->setAttr("strides", store.getStridesAttr());
      load.setStridesAttr(store.getStridesAttr());
      output->moveBefore(module.getBody(), module.getBody()->begin());
      output.setScattered(true);
      temporary.replaceAllUsesWith(output);
      store.erase();
    }
  }
};

} // namespace
} // namespace solder
