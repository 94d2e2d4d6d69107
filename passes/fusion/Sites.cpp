#include "passes/fusion/Sites.h"

using namespace mlir;
using namespace solder::expr;

namespace solder::fusion {
namespace {

/// The range of the variable that stands for a gather's position.
Formula positionExtentOf(ViewOp gather) {
  Formula extent = 1;
  size_t rank = shapeOf(gather).size();
  for (const Formula &formula : gather.getIndex())
    formula.walk([&](const Atom &atom) {
      if (atom.kind == Atom::Kind::variable && size_t(atom.id) == rank)
        extent = atom.lhs;
    });
  return extent;
}

} // namespace

bool addGuard(Formulas &guards, const Formula &formula) {
  if (formula.isNonNegative())
    return true;
  auto parallel = llvm::find_if(guards, [&](auto &x) { return (x - formula).isConstant(); });
  if (parallel == guards.end())
    guards.push_back(formula);
  else if (formula.constantTerm() < parallel->constantTerm())
    *parallel = formula;
  return !(formula * -1 - 1).isNonNegative();
}

void addRangeGuards(Formulas &guards, const Formulas &index, const Formulas &shape) {
  for (auto [position, size] : llvm::zip(index, shape)) {
    addGuard(guards, position);
    addGuard(guards, size - 1 - position);
    // Those may seem needless for a remainder, which has no bounds if its divisor is 0.
    addGuard(guards, size - 1);
    position.walk([&](const Atom &atom) {
      if (atom.kind == Atom::Kind::quotient && atom.variables != 0)
        addGuard(guards, atom.rhs - 1);
    });
  }
}

bool mostlyHolds(const Formula &formula) {
  constexpr int64_t kEdgeShare = 16, kTypicalSize = 1024;
  std::optional<int64_t> low = formula.lowerBound().asConstant();
  return low && -*low * kEdgeShare <= formula.upperBound().asConstant().value_or(kTypicalSize);
}

ViewOp plainViewOf(Value value) {
  auto view = value.getDefiningOp<ViewOp>();
  return view && !view.getPositions() ? view : nullptr;
}

Value behindPlainViews(Value value) {
  while (ViewOp view = plainViewOf(value))
    value = view.getSource();
  return value;
}

Site Sites::at(const Formulas &index) {
  auto [entry, isNew] = numbers.try_emplace(index, Site(indices.size()));
  if (isNew)
    indices.push_back(index);
  return entry->second;
}

Site Sites::through(ViewOp view, Site site) {
  if (!view.getPositions()) {
    auto [entry, isNew] = mapped.try_emplace({view.getIndexAttr(), site});
    return isNew ? entry->second = at(substitute(view.getIndex(), indices[site])) : entry->second;
  }
  Element position(view.getPositions(), site);
  auto number = int(llvm::find(positions, position) - positions.begin());
  if (number == std::ssize(positions))
    positions.push_back(position);
  Formulas variables = indices[site];
  variables.push_back(Formula::variable(firstPosition + number, positionExtentOf(view)));
  return at(substitute(view.getIndex(), variables));
}

SmallVector<Step> Sites::stepsOf(TensorOp op, Site site) {
  SmallVector<Step> steps;
  for (OpOperand &use : op->getOpOperands()) {
    unsigned number = use.getOperandNumber();
    if (op.isAligned(number)) {
      steps.push_back({&use, site});
    } else if (auto view = dyn_cast<ViewOp>(*op)) {
      steps.push_back({&use, through(view, site)});
      // In an empty axis not even position 0 is in range.
      if (view.getPositions())
        addGuard(steps.back().guards, positionExtentOf(view) - 1);
    } else {
      Formulas guards, variables = indices[site];
      if (!llvm::all_of(substitute(op.getOperandGuards(number), variables),
                        [&](const Formula &guard) { return addGuard(guards, guard); }))
        continue;
      Formulas index = op.getOperandIndex(number);
      variables.emplace_back();
      for (int term = 0; term < op.getRepeats(); ++term) {
        variables.back() = term;
        steps.push_back({&use, at(substitute(index, variables)), guards});
      }
    }
  }
  return steps;
}

} // namespace solder::fusion
