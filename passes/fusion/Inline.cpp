#include "passes/fusion/Inline.h"

#include <mlir/IR/IRMapping.h>

using namespace mlir;
using namespace solder::expr;

namespace solder::fusion {
namespace {

/// The row and the column at which a dense `write` fills `address`. A bad guess is no danger, since
/// the answer is checked.
std::optional<Formulas> pointOf(const Formula &address, WriteOp write,
                                const FusionAnalysis &producer) {
  Formulas point = {0, 0};
  for (int variable : {FusionOp::kRow, FusionOp::kColumn}) {
    if (!write.getAddress().uses(variable))
      continue;
    for (const Digit &digit : producer.digitsOf(variable)) {
      Formulas next = {0, 0};
      next[variable] = digit.weight;
      const Formula stride = substitute(write.getAddress(), next);
      if (stride == 0 || !stride.isNonNegative())
        return std::nullopt;
      point[variable] = point[variable] + address / stride % digit.extent * digit.weight;
    }
  }
  return substitute(write.getAddress(), point) == address ? std::optional(point) : std::nullopt;
}

/// Gives a copy of one of the producer's ops the step in place of its column.
void putInSteps(Operation *copy, const Formula &row, StepOp step) {
  auto read = dyn_cast<ReadOp>(copy);
  auto eval = dyn_cast<EvalOp>(copy);
  if (!read && !eval)
    return;
  MutableOperandRange positions = read ? read.getPositionsMutable() : eval.getPositionsMutable();
  const Formula variable = Formula::variable(FusionOp::kFirstPosition + int(positions.size()),
                                             int64_t(step.getExtent()));
  if (llvm::any_of(formulasOf(copy), [](const Formula &x) { return x.uses(FusionOp::kColumn); }))
    positions.append(step.getResult());
  rewriteFormulas(copy, [&](const Formula &x) { return substitute(x, {row, variable}); });
}

} // namespace

WriteOp writerOf(Value buffer) {
  const auto others =
      llvm::filter_to_vector(buffer.getUsers(), [](Operation *op) { return !isa<ReadOp>(op); });
  return buffer.getDefiningOp<BufferOp>().getRole() == Role::temporary && others.size() == 1
             ? dyn_cast<WriteOp>(others.front())
             : nullptr;
}

LogicalResult inlineProducer(FusionOp consumer, FusionOp producer, bool asDots,
                             const Sizes &sizes) {
  const FusionAnalysis analysis(producer, sizes);
  for (ReadOp read : llvm::to_vector(consumer.getOps<ReadOp>())) {
    WriteOp write = writerOf(read.getBuffer());
    if (!write || write->getParentOp() != producer)
      continue;
    const std::optional<Formulas> point = pointOf(read.getAddress(), write, analysis);
    if (!point || !read.getGuards().empty() || !read.getPositions().empty())
      return failure();
    const Formula &row = (*point)[FusionOp::kRow];
    if (!asDots &&
        (row.uses(FusionOp::kColumn) || (write.getAddress().uses(FusionOp::kColumn) &&
                                         (*point)[FusionOp::kColumn] != consumer.column())))
      return failure();

    OpBuilder b(read);
    StepOp step = asDots ? StepOp::create(b, producer.getLoc(), b.getI64Type(),
                                          producer.getColumns().constantTerm())
                         : nullptr;
    IRMapping copies;
    for (Operation &op : *producer.getBody()) {
      if (auto fold = dyn_cast<FoldOp>(op); fold && asDots) {
        Operation *terms = fold.getValue().getDefiningOp();
        copies.map(fold.getResult(0),
                   DotOp::create(b, b.getFusedLoc({terms->getLoc(), op.getLoc()}), b.getF32Type(),
                                 copies.lookup(terms->getOperand(0)),
                                 copies.lookup(terms->getOperand(1)), step));
      } else if (op.getNumResults() != 0 && asDots) {
        putInSteps(b.clone(op, copies), row, step);
      } else if (op.getNumResults() != 0) {
        rewriteFormulas(b.clone(op, copies), [&](const Formula &x) { return substitute(x, row); });
      }
    }
    read.replaceAllUsesWith(copies.lookup(write.getValue()));
  }
  eraseDeadOps(consumer);
  return success();
}

} // namespace solder::fusion
