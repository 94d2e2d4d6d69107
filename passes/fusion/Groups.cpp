#include "passes/fusion/Groups.h"

#include "passes/fusion/Limits.h"
#include "passes/fusion/Sites.h"

using namespace mlir;
using namespace solder::expr;

namespace solder::fusion {

void Cone::absorb(const Cone &other) {
  leaves.set_union(other.leaves);
  gathered.set_union(other.gathered);
  shared.set_union(other.shared);
  for (auto [overlaps, bits] : other.roots)
    roots[overlaps] |= bits;
  outputParameters += other.outputParameters;
}

bool Cone::fitsOneKernel() const {
  int instructions = 0;
  for (auto [overlaps, bits] : roots)
    for (auto [users, count] : *overlaps)
      instructions += (users & bits) != 0 ? count : 0;
  int parameters = outputParameters + llvm::sum_of(llvm::map_range(leaves, parametersOf));
  // Roots that were planned for one kernel may have passed the limits a little.
  return instructions <= kMaxInstructions * 5 / 4 && parameters <= kMaxParameters * 5 / 4;
}

bool Group::admits(const Cone &guest, int guestFolds, Company guestCompany) const {
  const Company stricter = std::max(company, guestCompany);
  if (folds + guestFolds > kMaxFolds || stricter == Company::none ||
      (stricter == Company::noOtherFold && folds > 0 && guestFolds > 0) ||
      (company == Company::noOtherSort && guestCompany == Company::noOtherSort))
    return false;
  Cone both{cone.leaves, {}, {}, cone.roots, cone.outputParameters};
  both.absorb(guest);
  return both.fitsOneKernel();
}

void Group::absorb(Group &guest) {
  roots.append(guest.roots);
  cone.absorb(guest.cone);
  folds += guest.folds;
  company = std::max(company, guest.company);
  endings.set_union(guest.endings);
  guest.mergedInto = this;
}

Tie Grouping::tieOf(Value value) const {
  Tie tie = ties.lookup(behindPlainViews(value));
  return {tie.wave, resolve(tie.group)};
}

bool isFinal(Operation *root) {
  auto store = dyn_cast<StoreOp>(root);
  return store && !store.getReason();
}

OperandRange tensorsOf(Operation *root) {
  auto ordered = dyn_cast<AlongAxis>(root);
  return ordered ? ordered.getTensors() : root->getOperands().take_front();
}

SmallVector<int> columnAxesOf(Operation *root) {
  if (auto reduce = dyn_cast<ReduceOp>(root))
    return llvm::to_vector(reduce.getAxes());
  return {int(cast<AlongAxis>(root).getAxis())};
}

Group *resolve(Group *group) {
  while (group && group->mergedInto)
    group = group->mergedInto;
  return group;
}

} // namespace solder::fusion
