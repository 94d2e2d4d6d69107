#include "passes/cpu/SinkGroups.h"

#include <llvm/ADT/EquivalenceClasses.h>
#include <llvm/ADT/MapVector.h>

using namespace mlir;

namespace solder::cpu {
namespace {

constexpr size_t kMostTogether = 8, kWritesOfGroup = 4;

/// Joins the ops of a body that share arithmetic, and the writes that share cache lines.
llvm::EquivalenceClasses<Operation *> findKin(const FusionAnalysis &analysis) {
  llvm::EquivalenceClasses<Operation *> kin;
  for (Operation &op : *expr::FusionOp(analysis.fusion).getBody()) {
    kin.insert(&op);
    for (Value operand : op.getOperands())
      if (Operation *source = operand.getDefiningOp();
          analysis.of(operand).row && !isa<expr::ReadOp, expr::EvalOp>(source))
        kin.unionSets(source, &op);
  }
  DenseMap<Operation *, Operation *> strided;
  for (const Access &access : analysis.accesses)
    if (access.isWrite && analysis.strideOf(access, expr::FusionOp::kRow) != 1)
      kin.unionSets(strided.try_emplace(access.buffer, access.op).first->second, access.op);
  return kin;
}

} // namespace

SmallVector<Sinks> groupSinks(const Schedule &schedule, const FusionAnalysis &analysis) {
  const Sinks &all = schedule.rowSinks;
  if (all.size() <= kMostTogether || !schedule.sweeps.empty() || !schedule.transposed.empty() ||
      writesInPlace(analysis) || !llvm::all_of(all, llvm::IsaPred<expr::WriteOp>))
    return {all};
  const llvm::EquivalenceClasses<Operation *> kin = findKin(analysis);
  llvm::MapVector<Operation *, Sinks> families;
  for (Operation *sink : all)
    families[kin.getLeaderValue(sink)].push_back(sink);
  SmallVector<Sinks> groups;
  for (const auto &[leader, family] : families) {
    if (groups.empty() || groups.back().size() + family.size() > kWritesOfGroup)
      groups.emplace_back();
    groups.back().append(family);
  }
  return groups;
}

} // namespace solder::cpu
