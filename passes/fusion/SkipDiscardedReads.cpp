#include "passes/Passes.h"
#include "passes/analysis/FusionAnalysis.h"
#include "passes/emit/Scalar.h"
#include "passes/fusion/Sites.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

using namespace mlir;
using namespace solder::expr;

namespace solder {
#define GEN_PASS_DEF_SKIPDISCARDEDREADS
#include "passes/Passes.h.inc"
namespace {

/// A select's condition, and the value that it has where some operand matters.
using Literal = std::pair<Value, bool>;

/// Not if it nearly always holds, or if the read would then be made for more points.
bool isWorthAsking(Literal literal, ReadOp read, const FusionAnalysis &analysis) {
  auto [condition, value] = literal;
  Dependence asked = analysis.of(condition), own = analysis.of(read.getOperation());
  auto eval = condition.getDefiningOp<EvalOp>();
  return (own.row || !asked.row) && (own.column || !asked.column) &&
         !(eval && fusion::mostlyHolds(value ? eval.getFormula() : eval.getFormula() * -1 - 1));
}

void skipReads(FusionOp fusion, const Sizes &sizes) {
  if (fusion.getOps<arith::SelectOp>().empty())
    return;
  FusionAnalysis analysis(fusion, sizes);
  // There a value that is discarded at its own point may count at others.
  if (analysis.isOrdered())
    return;
  // A condition that reads nothing can be known before any load is issued.
  DenseSet<Operation *> fromPosition;
  for (Operation &op : llvm::make_early_inc_range(*fusion.getBody()))
    if (!isa<ReadOp, FoldOp>(op) && op.getNumResults() == 1 &&
        llvm::all_of(op.getOperands(),
                     [&](Value x) { return fromPosition.contains(x.getDefiningOp()); }))
      fromPosition.insert(&op);

  // The literals that hold wherever an op's result matters.
  DenseMap<Operation *, SmallVector<Literal>> needs;
  SmallVector<std::pair<ReadOp, Literal>> skipped;
  for (Operation &op : llvm::reverse(*fusion.getBody())) {
    SmallVector<Literal> own = isa<FoldOp>(op) ? SmallVector<Literal>() : needs.lookup(&op);
    if (auto read = dyn_cast<ReadOp>(op); read && read.getGuards().empty() && !read.getNeeded()) {
      auto *found = llvm::find_if(own, [&](Literal x) { return isWorthAsking(x, read, analysis); });
      if (found != own.end() && read.getAddress().variables() != 0)
        skipped.emplace_back(read, *found);
    }
    for (OpOperand &use : op.getOpOperands()) {
      SmallVector<Literal> here = own;
      if (isa<arith::SelectOp>(op) && use.getOperandNumber() > 0 &&
          fromPosition.contains(op.getOperand(0).getDefiningOp()))
        here.emplace_back(op.getOperand(0), use.getOperandNumber() == 1);
      // A skipped position would be 0, which need not be in range.
      if (isa<ReadOp>(op))
        here.clear();
      auto [entry, isFirst] = needs.try_emplace(use.get().getDefiningOp(), here);
      llvm::erase_if(entry->second, [&](Literal x) { return !llvm::is_contained(here, x); });
    }
  }
  if (skipped.empty())
    return;

  for (Operation *op :
       llvm::map_to_vector(llvm::reverse(*fusion.getBody()), [](Operation &x) { return &x; }))
    if (fromPosition.contains(op))
      op->moveBefore(&fusion.getBody()->front());
  for (auto [read, literal] : skipped) {
    Emitter b(read.getLoc(), read);
    Scalar condition(b, literal.first);
    read.getNeededMutable().assign(literal.second ? condition : ~condition);
  }
}

struct SkipDiscardedReads : impl::SkipDiscardedReadsBase<SkipDiscardedReads> {
  void runOnOperation() override {
    Sizes sizes(getOperation());
    for (FusionOp fusion : getOperation().getOps<FusionOp>())
      skipReads(fusion, sizes);
  }
};

} // namespace
} // namespace solder
