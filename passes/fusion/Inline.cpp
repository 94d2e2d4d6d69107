#include "passes/fusion/Inline.h"

#include "passes/emit/Scalar.h"
#include <llvm/ADT/SetVector.h>
#include <mlir/IR/Dominance.h>
#include <mlir/IR/IRMapping.h>
#include <mlir/IR/PatternMatch.h>
#include <mlir/Transforms/CSE.h>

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

/// Whether all that `producer` does is write temporaries, which only `readers` read.
bool servesOnly(FusionOp producer, ArrayRef<Operation *> readers, const Sizes &sizes) {
  const FusionAnalysis analysis(producer, sizes);
  return !analysis.isOrdered() && llvm::all_of(analysis.sinks, [&](Operation *sink) {
    auto write = dyn_cast<WriteOp>(sink);
    return write && writerOf(write.getBuffer()) &&
           llvm::all_of(write.getBuffer().getUsers(), [&](Operation *user) {
             return user == sink || llvm::is_contained(readers, user->getParentOp());
           });
  });
}

/// Whether what the producers read is still the same once `last` has run.
bool inputsLast(ArrayRef<FusionOp> producers, FusionOp last) {
  constexpr int kReach = 256;
  DenseSet<Value> buffers;
  DenseSet<int> inputs;
  for (FusionOp fusion : producers) {
    for (ReadOp read : fusion.getOps<ReadOp>()) {
      buffers.insert(read.getBuffer());
      if (auto buffer = read.getBuffer().getDefiningOp<BufferOp>(); buffer.getRole() == Role::input)
        inputs.insert(int(buffer.getIndex()));
    }
  }
  auto changes = [&](Operation &op) {
    auto buffer = isa<WriteOp, UpdateOp>(op) ? op.getOperand(1).getDefiningOp<BufferOp>() : nullptr;
    return buffer && ((isa<UpdateOp>(op) && buffers.contains(buffer)) ||
                      llvm::any_of(buffer.getAliases().value_or(ArrayRef<int>()),
                                   [&](int input) { return inputs.contains(input); }));
  };
  int steps = 0;
  for (Operation *op = producers.front(); op != last->getNextNode(); op = op->getNextNode())
    if (auto fusion = dyn_cast<FusionOp>(op);
        ++steps > kReach || (fusion && llvm::any_of(*fusion.getBody(), changes)))
      return false;
  return true;
}

} // namespace

bool isMap(FusionOp fusion) { return fusion.getColumns() == 1 && fusion.getOps<FoldOp>().empty(); }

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
    if (!asDots && !isMap(producer) &&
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
                   DotOp::create(b, b.getFusedLoc({terms->getLoc(), op.getLoc()}),
                                 fold.getValue().getType(), copies.lookup(terms->getOperand(0)),
                                 copies.lookup(terms->getOperand(1)), step, isApproximate(terms)));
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

FusionOp findProducer(FusionOp fusion, function_ref<bool(FusionOp)> isWanted) {
  for (ReadOp read : fusion.getOps<ReadOp>())
    if (WriteOp write = writerOf(read.getBuffer()); write && isWanted(write.getParentOp()))
      return write.getParentOp();
  return nullptr;
}

void mergeEqualOps(FusionOp fusion) {
  IRRewriter rewriter(fusion.getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, fusion);
}

bool absorb(FusionOp last, ArrayRef<FusionOp> producers, const Sizes &sizes,
            function_ref<bool(FusionOp)> merge) {
  SmallVector<Operation *> readers = {last};
  for (FusionOp producer : llvm::reverse(producers)) {
    if (!servesOnly(producer, readers, sizes))
      return false;
    readers.push_back(producer);
  }
  if (!inputsLast(producers, last))
    return false;
  auto whole = cast<FusionOp>(OpBuilder(last).clone(*last));
  if (!merge(whole)) {
    whole.erase();
    return false;
  }
  SmallVector<int> reductions;
  llvm::SetVector<Value> temporaries;
  for (FusionOp producer : producers) {
    llvm::append_range(reductions, producer.getReductions());
    for (WriteOp write : producer.getOps<WriteOp>())
      temporaries.insert(write.getBuffer());
  }
  llvm::append_range(reductions, last.getReductions());
  whole.setReductions(reductions);
  for (Operation *fusion : readers)
    fusion->erase();
  for (Value buffer : temporaries)
    buffer.getDefiningOp()->erase();
  return true;
}

} // namespace solder::fusion
