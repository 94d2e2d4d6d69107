#include "passes/fusion/Siblings.h"

#include "passes/fusion/Ancestors.h"
#include "passes/fusion/Limits.h"

using namespace mlir;
using namespace solder::expr;

namespace solder::fusion {
namespace {

/// Whether `guest` may run inside `host`, and would read its data in the same order there.
bool fits(const Group &host, const Group &guest) {
  bool mayWait = llvm::all_of(guest.roots, isFinal);
  if (&host == &guest || !(mayWait ? guest.wave <= host.wave : guest.wave == host.wave))
    return false;
  return guest.folds > 0 ? guest.space == host.space && guest.order == host.order
                         : guest.space.rows == host.space.rows * host.space.columns;
}

/// Gives the roots of an elementwise guest their indices at the host's points.
void layOver(Grouping &grouping, const Group &guest, const Group &host, const Settings &settings) {
  auto mayReorder = [&](const Group &group) {
    return settings.mayTransposeWrites && group.folds == 0 && group.roots.size() == 1;
  };
  if (host.folds > 0 && mayReorder(guest) && followFold(grouping, guest, host))
    return;
  for (const Group *group : {&host, &guest})
    if (mayReorder(*group))
      followAncestor(grouping, *group);
  for (Operation *root : guest.roots)
    grouping.homes[root].index = substitute(grouping.homes[root].index, {host.order});
}

} // namespace

void mergeSiblings(Grouping &grouping, const Sizes &sizes, const Settings &settings) {
  DenseMap<Value, SmallVector<Group *>> readers;
  auto visit = [&](Group &guest) {
    int64_t points = sizes.hint(guest.space.rows * guest.space.columns, 2);
    auto shared = llvm::to_vector(guest.cone.shared);
    for (Value leaf : guest.cone.leaves)
      if (settings.batchInvariant ||
          (!guest.cone.gathered.contains(leaf) &&
           sizes.hint(countOf(leaf), 2) >= llvm::divideCeilSigned(points, 4)))
        shared.push_back(leaf);
    for (Value leaf : shared) {
      for (Group *host : ArrayRef(readers[leaf]).take_back(8)) {
        host = resolve(host);
        if (guest.mergedInto || !fits(*host, guest) || !host->admits(guest))
          continue;
        if (settings.batchInvariant && host->folds > 0 &&
            !std::ranges::is_permutation(host->cone.leaves, guest.cone.leaves))
          continue;
        if (guest.folds == 0)
          layOver(grouping, guest, *host, settings);
        host->absorb(guest);
      }
    }
    for (Value leaf : shared)
      readers[leaf].push_back(&guest);
  };
  for (bool withFolds : {true, false})
    for (Group &group : grouping.groups)
      if (!group.mergedInto && (group.folds > 0) == withFolds)
        visit(group);
}

} // namespace solder::fusion
