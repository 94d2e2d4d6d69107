// Plans kernels from the last to the first. Each turn opens a window behind the latest roots, and
// cuts it where that takes the least time. The values at the cut are the roots of later turns. A
// window is bounded, so the work grows as the program does.

#include "passes/fusion/Cuts.h"

#include "passes/fusion/CostModel.h"
#include "passes/fusion/Endings.h"
#include "passes/fusion/Limits.h"

#include <set>

using namespace mlir;
using namespace solder::expr;

namespace solder::fusion {
namespace {

/// For each need, a bit for each root that reaches it through computed values.
std::vector<uint64_t> findUsers(const Window &window, const std::vector<bool> &isComputed) {
  std::vector<uint64_t> users(window.needs.size());
  for (auto [bit, root] : llvm::enumerate(window.roots))
    for (int need : root.second)
      users[need] |= uint64_t(1) << bit;
  for (auto [number, need] : llvm::enumerate(window.needs))
    if (isComputed[number])
      for (auto [use, operand] : need.operands)
        users[operand] |= users[number];
  return users;
}

/// The same for the roots that reach it through a gather of as many elements as they have.
std::vector<uint64_t> findGatherers(const Window &window, const std::vector<bool> &isComputed,
                                    ArrayRef<uint64_t> users) {
  std::vector<uint64_t> gatherers(window.needs.size());
  for (auto [number, need] : llvm::enumerate(window.needs)) {
    auto view = need.value.getDefiningOp<ViewOp>();
    bool isGather =
        view && view.getPositions() && countOf(view) == window.roots.front().first.points;
    if (isComputed[number])
      for (auto [use, operand] : need.operands)
        gatherers[operand] |=
            isGather && use->getOperandNumber() == 0 ? users[number] : gatherers[number];
  }
  return gatherers;
}

/// Many small values may be cheaper than a few large ones, but each takes parameters.
bool hasTooManyReads(const Window &window, const std::vector<bool> &isComputed) {
  int parameters = 0;
  for (auto [need, users, computed] :
       llvm::zip(window.needs, findUsers(window, isComputed), isComputed))
    parameters += users != 0 && !computed ? parametersOf(need.value) : 0;
  return parameters > kMaxParameters;
}

class Planner {
public:
  Planner(ModuleOp module, const GroupingRules &rules)
      : draft(groupOps(module, rules)), count(module, rules.batchInvariant), time(targetOf(module)),
        agenda(module, draft, rules.folds, std::cref(count)) {}

  Cones run() && {
    while (!agenda.empty()) {
      Window window = openWindow(agenda, count, time);
      std::vector<bool> isComputed = chooseComputed(window, agenda, count, time);
      if (hasTooManyReads(window, isComputed))
        for (auto [number, need] : llvm::enumerate(window.needs))
          isComputed[number] = need.isExpanded;
      std::vector<uint64_t> users = findUsers(window, isComputed);
      cut(window, isComputed, users);
      describe(window, isComputed, users);
      for (const auto &[root, needs] : window.roots)
        agenda.remove(root);
    }
    return std::move(cones);
  }

private:
  void cut(const Window &window, const std::vector<bool> &isComputed, ArrayRef<uint64_t> users) {
    auto cutIfRead = [&](OpOperand &use, int operand) {
      if (!isComputed[operand] && !agenda.isLeaf(use.get()))
        agenda.cut(use, window.isFull ? kTooLong : kRecompute);
    };
    for (const auto &[root, needs] : window.roots)
      for (auto [use, need] : llvm::zip(root.op->getOpOperands(), needs))
        cutIfRead(use, need);
    for (auto [number, need] : llvm::enumerate(window.needs))
      if (isComputed[number] && users[number] != 0)
        for (auto [use, operand] : need.operands)
          cutIfRead(*use, operand);
  }

  void describe(const Window &window, const std::vector<bool> &isComputed,
                ArrayRef<uint64_t> users) {
    std::vector<Cone> own(window.roots.size());
    auto forEachUser = [&](uint64_t bits, auto visit) {
      for (; bits != 0; bits &= bits - 1)
        visit(own[std::countr_zero(bits)]);
    };
    std::map<uint64_t, int> instructions;
    std::set<uint64_t> linked;
    std::vector<uint64_t> gatherers = findGatherers(window, isComputed, users);
    double points = count(window.roots.front().first.points);
    for (auto [number, need] : llvm::enumerate(window.needs)) {
      Value value = need.value;
      if (users[number] == 0)
        continue;
      if (!isComputed[number] || isHostScalar(value)) {
        Value leaf = isComputed[number] || agenda.isLeaf(value) ? value : agenda.loadOf(value);
        forEachUser(users[number], [&](Cone &cone) { cone.leaves.insert(leaf); });
        forEachUser(gatherers[number], [&](Cone &cone) { cone.gathered.insert(leaf); });
        continue;
      }
      instructions[users[number]] += need.instructions;
      // Two roots that both gather a value most likely do so at the same places.
      uint64_t sharers =
          users[number] == gatherers[number] ? users[number] : users[number] & ~gatherers[number];
      bool isWork = !plainViewOf(value) && !need.operands.empty() && count(value) * 4 >= points;
      if (isWork && std::popcount(sharers) > 1 && linked.insert(sharers).second)
        forEachUser(sharers, [&](Cone &cone) { cone.shared.insert(value); });
    }
    const Overlaps &overlaps =
        cones.overlaps.emplace_back(instructions.begin(), instructions.end());
    for (auto [bit, entry, cone] : llvm::enumerate(window.roots, own)) {
      const Root &root = entry.first;
      cone.roots[&overlaps] = uint64_t(1) << bit;
      cone.outputParameters =
          root.op->getNumResults() == 0
              ? parametersOf(root.value())
              : llvm::sum_of(llvm::map_range(root.op->getResults(), parametersOf));
      if (root.bundle)
        cone.shared.insert(root.bundle);
      cones.ofRoots[root.op] = std::move(cone);
    }
  }

  Grouping draft;
  Counter count;
  TimeModel time;
  Agenda agenda;
  Cones cones;
};

} // namespace

Cones placeCuts(ModuleOp module, const GroupingRules &rules) {
  return Planner(module, rules).run();
}

} // namespace solder::fusion
