#include "passes/fusion/Demands.h"

#include <map>

using namespace mlir;
using namespace solder::expr;

namespace solder::fusion {
namespace {

/// Guards that hold wherever `a` or `b` do, and keep `index` inside `shape`.
Formulas covering(const Formulas &a, const Formulas &b, const Formulas &index,
                  const Formulas &shape) {
  // Both are enough for the index, so without guards it is always in range.
  if (a == b || a.empty() || b.empty())
    return a.empty() ? a : b;
  Formulas guards;
  for (const Formula &x : a)
    for (const Formula &y : b)
      if ((x - y).isConstant())
        guards.push_back(x.constantTerm() > y.constantTerm() ? x : y);
  addRangeGuards(guards, index, shape);
  return guards;
}

/// A single line of a long concat, such as a boundary, is always in range. Reading it anyway costs
/// less than asking.
bool isEdge(OpOperand &use) {
  constexpr int64_t kLong = 32;
  auto concat = dyn_cast<ConcatOp>(use.getOwner());
  return concat && shapeOf(use.get())[concat.getAxis()] == 1 &&
         shapeOf(concat)[concat.getAxis()].asConstant().value_or(kLong) >= kLong;
}

} // namespace

Demands::Demands(Sites &sites, ArrayRef<Element> roots, const Order &order,
                 function_ref<bool(Value)> isComputed) {
  // Users come first, so an element's guards are final before they are passed on.
  std::multimap<int, Element, std::greater<>> open;
  auto demand = [&](Element element, const Formulas &guards) -> Demand & {
    auto [entry, isNew] = demands.try_emplace(element);
    Formulas &known = entry->second.guards;
    known = isNew ? guards : covering(known, guards, sites[element.second], shapeOf(element.first));
    if (isNew && isComputed(element.first))
      open.emplace(order.at(element.first.getDefiningOp()), element);
    return entry->second;
  };
  for (Element root : roots)
    demand(root, {}).isRoot = true;
  while (!open.empty()) {
    Element user = open.extract(open.begin()).mapped();
    SmallVector<Step> steps = sites.stepsOf(user.first.getDefiningOp<TensorOp>(), user.second);
    for (const Step &step : steps) {
      Formulas guards = demands[user].guards;
      if (!isEdge(*step.use))
        for (const Formula &guard : step.guards)
          addGuard(guards, guard);
      demand(step.element(), guards).users.emplace_back(user, step.guards);
    }
    demands[user].steps = std::move(steps);
  }
}

} // namespace solder::fusion
