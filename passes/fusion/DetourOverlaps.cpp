#include "passes/Passes.h"
#include "passes/analysis/FusionAnalysis.h"

using namespace mlir;
using namespace solder::expr;

namespace solder {
#define GEN_PASS_DEF_DETOUROVERLAPS
#include "passes/Passes.h.inc"
namespace {

/// Whether a use of an output can't change what a use of an overlapping input sees.
bool isHarmless(Operation *outputUse, Operation *inputUse, bool isExact) {
  Operation *writer = outputUse->getParentOp(), *reader = inputUse->getParentOp();
  if (writer != reader)
    return reader->isBeforeInBlock(writer);
  auto write = dyn_cast<WriteOp>(outputUse);
  auto read = dyn_cast<ReadOp>(inputUse);
  if (!write || !read)
    return false;
  // A row's own element is read by every thread and block that shares the row.
  auto fusion = cast<FusionOp>(writer);
  bool isPerPoint = fusion.getColumns() == 1 || write.getAddress().uses(FusionOp::kColumn);
  return isExact && isPerPoint && read.getPositions().empty() &&
         read.getAddress() == write.getAddress();
}

struct DetourOverlaps : impl::DetourOverlapsBase<DetourOverlaps> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    DenseMap<int, BufferOp> inputs;
    SmallVector<BufferOp> outputs;
    for (BufferOp buffer : module.getOps<BufferOp>()) {
      if (buffer.getRole() == Role::input)
        inputs[int(buffer.getIndex())] = buffer;
      else if (buffer.getAliases())
        outputs.push_back(buffer);
    }
    for (BufferOp output : outputs) {
      auto isSafe = [&](Operation *write) {
        return llvm::all_of(*output.getAliases(), [&](int index) {
          bool isExact =
              llvm::is_contained(output.getExactAliases().value_or(ArrayRef<int>()), index);
          return !inputs.contains(index) ||
                 llvm::all_of(inputs[index]->getUsers(),
                              [&](Operation *read) { return isHarmless(write, read, isExact); });
        });
      };
      if (llvm::all_of(output->getUsers(), isSafe))
        continue;
      // All of them, so that they keep their order.
      SmallVector<Operation *> writes = writesOf(output);
      if (!llvm::all_of(writes, llvm::IsaPred<WriteOp>)) {
        output.emitOpError("overlaps an input that is still to be read, and isn't only written");
        return signalPassFailure();
      }
      for (Operation *write : writes)
        detour(cast<WriteOp>(write), output);
    }
  }

  /// In the order in which they run.
  static SmallVector<Operation *> writesOf(BufferOp output) {
    auto writes = llvm::to_vector(output->getUsers());
    llvm::sort(writes, [](Operation *a, Operation *b) {
      return a->getBlock() == b->getBlock() ? a->isBeforeInBlock(b)
                                            : a->getParentOp()->isBeforeInBlock(b->getParentOp());
    });
    return writes;
  }

  /// Redirects `write` to a temporary, which a fusion after all the others copies to `output`.
  void detour(WriteOp write, BufferOp output) {
    auto fusion = write->getParentOfType<FusionOp>();
    bool isPerPoint = write.getAddress().uses(FusionOp::kColumn);
    Formula columns = isPerPoint ? fusion.getColumns() : 1, count = fusion.getRows() * columns;
    Formula point = Formula::variable(FusionOp::kRow, count);
    Formula target = substitute(write.getAddress(), {point / columns, point % columns});

    BufferOp temporary = createTemporary(getOperation(), write.getValue().getType(), count);
    write.getBufferMutable().assign(temporary);
    write.setAddress(fusion.row() * columns + (isPerPoint ? fusion.column() : 0));

    auto b = ImplicitLocOpBuilder::atBlockEnd(write.getLoc(), getOperation().getBody());
    auto copy = FusionOp::create(b, count, 1, {"the output overlaps an input"});
    b.createBlock(&copy.getRegion());
    Value value = ReadOp::create(b, write.getValue().getType(), temporary, point, ValueRange(),
                                 Formulas(), nullptr);
    WriteOp::create(b, value, output, target);
  }
};

} // namespace
} // namespace solder
