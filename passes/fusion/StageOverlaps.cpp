#include "passes/Passes.h"
#include "passes/support/FusionAnalysis.h"

using namespace mlir;
using namespace solder::expr;

namespace solder {
#define GEN_PASS_DEF_STAGEOVERLAPS
#include "passes/Passes.h.inc"
namespace {

/// Whether `write` can't change what `read`, of an overlapping input, sees.
bool isHarmless(WriteOp write, ReadOp read, bool isExact) {
  Operation *writer = write->getParentOp(), *reader = read->getParentOp();
  if (writer != reader)
    return reader->isBeforeInBlock(writer);
  // A row's own element is read by every thread and block that shares the row.
  auto fusion = cast<FusionOp>(writer);
  bool isPerPoint = fusion.getColumns() == 1 || write.getAddress().uses(FusionOp::kColumn);
  return isExact && isPerPoint && read.getPositions().empty() &&
         read.getAddress() == write.getAddress();
}

struct StageOverlaps : impl::StageOverlapsBase<StageOverlaps> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    DenseMap<int, BufferOp> inputs;
    SmallVector<BufferOp> outputs;
    for (BufferOp buffer : module.getOps<BufferOp>()) {
      if (buffer.getRole() == Role::input)
        inputs[int(buffer.getIndex())] = buffer;
      else if (buffer.getAliases() && buffer->hasOneUse())
        outputs.push_back(buffer);
    }
    for (BufferOp output : outputs) {
      auto write = cast<WriteOp>(*output->user_begin());
      bool isSafe = llvm::all_of(*output.getAliases(), [&](int index) {
        bool isExact =
            llvm::is_contained(output.getExactAliases().value_or(ArrayRef<int>()), index);
        return !inputs.contains(index) ||
               llvm::all_of(inputs[index]->getUsers(), [&](Operation *user) {
                 return isHarmless(write, cast<ReadOp>(user), isExact);
               });
      });
      if (!isSafe)
        stage(write, output);
    }
  }

  /// Redirects `write` to a temporary, which a fusion after all the others copies to `output`.
  void stage(WriteOp write, BufferOp output) {
    auto fusion = write->getParentOfType<FusionOp>();
    bool isPerPoint = write.getAddress().uses(FusionOp::kColumn);
    Formula columns = isPerPoint ? fusion.getColumns() : 1, count = fusion.getRows() * columns;
    Formula point = Formula::variable(FusionOp::kRow, count);
    Formula target = substitute(write.getAddress(), {point / columns, point % columns});

    BufferOp temporary = createTemporary(getOperation(), write.getValue().getType(), count);
    write.getBufferMutable().assign(temporary);
    write.setAddress(fusion.row() * columns + (isPerPoint ? fusion.column() : 0));

    auto b = ImplicitLocOpBuilder::atBlockEnd(write.getLoc(), getOperation().getBody());
    auto copy = FusionOp::create(b, count, 1, b.getStrArrayAttr({"the output overlaps an input"}));
    b.createBlock(&copy.getRegion());
    Value value = ReadOp::create(b, write.getValue().getType(), temporary, point, ValueRange(),
                                 Formulas(), nullptr);
    WriteOp::create(b, value, output, target);
  }
};

} // namespace
} // namespace solder
