// Sorts a fusion's work into passes over the row, and decides what is kept between them.

#include "passes/cpu/Schedule.h"
#include "passes/host/HostCode.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>

using namespace mlir;

namespace solder::cpu {
namespace {

/// A value that is cheaper than this is computed again rather than stored and loaded.
constexpr int kWorthKeeping = 8;

/// What each value costs to compute from the reads, up to `kWorthKeeping`.
DenseMap<Operation *, int> totalCosts(const FusionAnalysis &analysis) {
  DenseMap<Operation *, int> costs;
  for (Operation &op : *expr::FusionOp(analysis.fusion).getBody()) {
    if (!analysis.of(&op).column || isa<expr::FoldOp>(op))
      continue;
    int cost = costOf(&op);
    for (Value operand : op.getOperands())
      cost += costs.lookup(operand.getDefiningOp());
    costs[&op] = std::min(cost, kWorthKeeping);
  }
  return costs;
}

void chooseKept(Schedule &schedule, const FusionAnalysis &analysis, int maxKept) {
  const DenseMap<Operation *, int> costs = totalCosts(analysis);
  DenseMap<Operation *, Sweep *> computedIn;
  DenseSet<Operation *> kept;
  for (Sweep &sweep : schedule.sweeps) {
    DenseSet<Operation *> needed;
    for (Value root : sweep.roots())
      needed.insert(root.getDefiningOp());
    for (Operation &op : llvm::reverse(*expr::FusionOp(analysis.fusion).getBody())) {
      if (!needed.contains(&op) || !costs.contains(&op) || kept.contains(&op))
        continue;
      Sweep *first = computedIn.try_emplace(&op, &sweep).first->second;
      if (first != &sweep && costs.lookup(&op) == kWorthKeeping && std::ssize(kept) < maxKept &&
          !op.getResult(0).getType().isInteger(1)) {
        first->kept.push_back(op.getResult(0));
        kept.insert(&op);
        continue;
      }
      sweep.cost += costOf(&op);
      sweep.readsHeavily |= isHeavy(analysis, &op);
      for (Value operand : op.getOperands())
        needed.insert(operand.getDefiningOp());
    }
  }
}

} // namespace

int costOf(Operation *op) {
  constexpr int kFunction = 16, kDivision = 6;
  if (isa<arith::ConstantOp, arith::BitcastOp>(op))
    return 0;
  if (auto prefix = dyn_cast<expr::PrefixOp>(op))
    return llvm::sum_of(llvm::map_range(llvm::make_pointer_range(*prefix.getBody()), costOf));
  if (!host::libraryFunctionFor(op).empty())
    return kFunction;
  if (isa<arith::DivFOp, math::SqrtOp, math::RsqrtOp>(op))
    return kDivision;
  if (isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>(op))
    return 4 * kFunction;
  return isa<arith::ExtFOp, arith::TruncFOp>(op) ? 2 : 1;
}

bool isHeavy(const FusionAnalysis &analysis, Operation *op) {
  return isa<expr::ReadOp, expr::WriteOp>(op) &&
         llvm::any_of(analysis.accesses,
                      [&](const Access &access) { return access.op == op && access.isHeavy; });
}

bool writesInPlace(const FusionAnalysis &analysis) {
  return llvm::any_of(analysis.accesses, [](Access access) {
    return access.isWrite && (access.buffer.getAliases() || access.buffer.getExactAliases());
  });
}

Values Sweep::roots() const {
  Values values = kept;
  for (expr::FoldOp fold : folds)
    llvm::append_range(values, fold.getOperands());
  for (expr::ArrangeOp sort : sorts)
    llvm::append_range(values, sort.getOperands());
  for (Operation *sink : sinks)
    values.append(inputsOf(sink));
  return values;
}

Values Sweep::results() const {
  Values values;
  for (expr::FoldOp fold : folds)
    llvm::append_range(values, fold.getResults());
  return values;
}

void planSweeps(Schedule &schedule, const FusionAnalysis &analysis, int maxKept) {
  const auto sweepOf = [&](int phase) -> Sweep & {
    schedule.sweeps.resize(std::max<size_t>(schedule.sweeps.size(), phase + 1));
    return schedule.sweeps[phase];
  };
  for (expr::FoldOp fold : analysis.folds)
    sweepOf(analysis.of(fold.getOperation()).phase).folds.push_back(fold);
  for (expr::ArrangeOp sort : analysis.arrangements)
    sweepOf(analysis.of(sort.getOperation()).phase).sorts.push_back(sort);
  for (Operation *sink : analysis.sinks) {
    const Dependence dependence = analysis.of(sink);
    (dependence.column ? sweepOf(dependence.phase).sinks : schedule.rowSinks).push_back(sink);
  }
  // A later sweep would read what an earlier one has overwritten.
  if (writesInPlace(analysis) && !schedule.sweeps.empty())
    for (Sweep &sweep : llvm::drop_end(schedule.sweeps))
      schedule.sweeps.back().sinks.append(std::exchange(sweep.sinks, {}));
  chooseKept(schedule, analysis, maxKept);
}

} // namespace solder::cpu
