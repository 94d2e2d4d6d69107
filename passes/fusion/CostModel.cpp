// Three things are open for each value: whether this kernel needs it, whether it computes it, and
// whether an earlier kernel does. Each is a node of a network whose cuts are the possible choices,
// and whose capacities are their times.

#include "passes/fusion/CostModel.h"

#include "passes/fusion/Limits.h"
#include "passes/fusion/MinCut.h"
#include "passes/fusion/Storage.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

using namespace mlir;
using namespace solder::expr;

namespace solder::fusion {
namespace {

struct Costs {
  /// To compute it in this kernel, and to compute it, or read a leaf, in an earlier one.
  double here = 0, earlier = 0;
  /// For this kernel to get it from memory, with the store if there isn't one yet.
  double fetch = 0;
  /// This kernel has to compute it.
  bool isPinned = false;
};

/// Whether it is 8-bit floats in memory, only converted and viewed. Tensor cores take those as they
/// are, so no wider copy of them is worth storing.
bool convertsBytes(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  if (auto load = dyn_cast<LoadOp>(op))
    return isNarrowFloat(storedIn(load.getBuffer())) && bytesOf(storedIn(load.getBuffer())) == 1;
  auto map = dyn_cast<MapOp>(op);
  const bool converts = map && llvm::all_of(map.getBody()->without_terminator(),
                                            llvm::IsaPred<arith::ExtFOp, arith::TruncFOp>);
  return (converts || isa<ViewOp>(op)) && op->getNumOperands() == 1 &&
         convertsBytes(op->getOperand(0));
}

class Chooser {
public:
  Chooser(const Window &window, const Agenda &agenda, const Counter &count, const TimeModel &time)
      : window(window), agenda(agenda), count(count), time(time) {
    for (const Need &need : window.needs)
      costs.push_back(costsOf(need));
    hideInstructions();
    if (window.isFull)
      pinNearOps();
  }

  std::vector<bool> choose() const {
    std::vector<bool> all;
    double uncut = 0, least = 0;
    for (auto [need, cost] : llvm::zip(window.needs, costs)) {
      all.push_back(need.isExpanded);
      uncut += need.isExpanded ? cost.here : cost.fetch;
      for (auto [operand, seconds] : need.surcharges)
        uncut += window.needs[operand].isExpanded ? 0 : seconds;
      least += cost.isPinned ? cost.here : std::min(cost.here, cost.earlier);
    }
    // A gain within the model's error isn't worth a kernel.
    constexpr double kDoubt = 0.1;
    double worthwhile = uncut * (1 - kDoubt) - time.launch;
    if (!window.isFull && least >= worthwhile)
      return all;
    auto [seconds, computed] = solve();
    return window.isFull || seconds < worthwhile ? computed : all;
  }

private:
  double bytesTime(Value tensor, double elements) const {
    int bytes = bytesOf(storedTypeOf(tensor));
    return time.ofBytes(elements * bytes, count(tensor) * bytes);
  }

  Costs costsOf(const Need &need) const {
    double elements = count(need.value);
    Costs cost{.here = need.seconds, .isPinned = need.isRequired};
    cost.fetch = need.isAtHand ? 0 : bytesTime(need.value, std::min(elements, need.evaluations));
    if (agenda.isLeaf(need.value)) {
      cost.earlier = need.isNeededElsewhere ? 0 : cost.fetch;
      return cost;
    }
    cost.isPinned |= time.hasTensorCores && need.isExpanded && convertsBytes(need.value);
    if (!need.isNeededElsewhere && need.isExpanded)
      cost.earlier = need.seconds * (elements / need.evaluations) + need.ownSurcharge;
    cost.fetch += time.ofInstructions(kReadInstructions * need.evaluations);
    // Values of one shape share a launch, so each pays only for a part of one.
    if (!agenda.isStored(need.value))
      cost.fetch += bytesTime(need.value, elements) + time.launch / 8;
    return cost;
  }

  /// Some instructions cost nothing, since the kernel waits for memory anyway. Those nearest to the
  /// roots are taken to be the ones, and gain a little so that the kernel reaches as far as it can.
  void hideInstructions() {
    constexpr double kGain = 0.9;
    double memory = 0;
    for (const auto &[root, needs] : window.roots)
      if (root.op->getNumResults() == 0)
        memory += bytesTime(root.value(), count(root.value()));
    for (auto [need, cost] : llvm::zip(window.needs, costs))
      if (agenda.isLeaf(need.value))
        memory += cost.fetch;
    double hidden = time.hiddenBehind(memory) + (window.isFull ? time.launch : 0);
    for (Costs &cost : costs) {
      double seconds = cost.here;
      cost.here = std::max(seconds - hidden, std::min(seconds, kGain * cost.earlier));
      hidden = std::max(hidden - seconds, 0.0);
    }
  }

  /// The cheapest cut of a long chain would be right at its end, and make no progress.
  void pinNearOps() {
    constexpr double kSlack = 1.05;
    std::vector<bool> isOffered(costs.size());
    for (const auto &[root, needs] : window.roots)
      for (int need : needs)
        isOffered[need] = true;
    for (auto [number, need] : llvm::enumerate(window.needs)) {
      Costs &cost = costs[number];
      double here = cost.here + llvm::sum_of(llvm::make_second_range(need.surcharges));
      cost.isPinned |= isOffered[number] && need.isExpanded && need.isNear &&
                       !need.isNeededElsewhere && here <= kSlack * cost.earlier;
      for (auto [use, operand] : need.operands)
        isOffered[operand] = isOffered[operand] || cost.isPinned;
    }
  }

  std::pair<double, std::vector<bool>> solve() const {
    constexpr int kSource = MinCut::kSource, kSink = MinCut::kSink;
    constexpr double kNever = MinCut::kForbidden;
    // On the sink's side a value is needed, is computed here, and isn't wanted by an earlier
    // kernel.
    struct Nodes {
      int needed, computed, unwanted;
    };
    MinCut network;
    std::vector<Nodes> nodes;
    for (auto [need, cost] : llvm::zip(window.needs, costs)) {
      int computed = !need.isExpanded ? kSource : cost.isPinned ? kSink : network.addNode();
      Nodes own{network.addNode(), computed, network.addNode()};
      network.charge(kSource, own.computed, cost.here);
      network.charge(own.computed, own.needed, cost.fetch);
      network.charge(own.unwanted, kSink, cost.earlier);
      if (!agenda.isLeaf(need.value))
        network.charge(own.computed, own.unwanted, kNever);
      nodes.push_back(own);
    }
    for (const auto &[root, needs] : window.roots)
      for (int need : needs)
        network.charge(nodes[need].needed, kSink, kNever);
    for (auto [need, own] : llvm::zip(window.needs, nodes)) {
      for (auto [use, operand] : need.operands) {
        network.charge(nodes[operand].needed, own.computed, kNever);
        network.charge(own.unwanted, nodes[operand].unwanted, kNever);
      }
      for (auto [operand, seconds] : need.surcharges)
        network.charge(nodes[operand].computed, own.computed, seconds);
    }
    MinCut::Solution solution = network.solve();
    std::vector<bool> computed;
    for (const Nodes &own : nodes)
      computed.push_back(solution.isOnSinkSide[own.computed]);
    return {solution.cost, computed};
  }

  const Window &window;
  const Agenda &agenda;
  const Counter &count;
  const TimeModel &time;
  std::vector<Costs> costs;
};

} // namespace

std::vector<bool> chooseComputed(const Window &window, const Agenda &agenda, const Counter &count,
                                 const TimeModel &time) {
  return Chooser(window, agenda, count, time).choose();
}

} // namespace solder::fusion
