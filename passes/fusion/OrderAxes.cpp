#include "passes/fusion/OrderAxes.h"

#include "passes/Passes.h"
#include "passes/analysis/Combiner.h"
#include "passes/analysis/FusionAnalysis.h"

using namespace mlir;
using namespace solder::expr;

namespace solder {
#define GEN_PASS_DEF_ORDERAXES
#include "passes/Passes.h.inc"

void fusion::orderAxes(FusionOp fusion, int variable, const Sizes &sizes) {
  FusionAnalysis analysis(fusion, sizes);
  SmallVector<Digit> digits = analysis.digitsOf(variable);
  if (digits.size() < 2 || analysis.isOrdered())
    return;
  const Access &guide = *std::ranges::max_element(analysis.accesses, {}, [&](const Access &x) {
    // The order along a row decides its bits, so that must not depend on the number of rows.
    int64_t share = std::min(x.traffic / x.bytes, sizes.hint(fusion.getColumns(), 2));
    // An edge of a tensor counts as large as the tensor, but stands still along some axis.
    auto axes = llvm::count_if(digits, [&](const Digit &digit) {
      return analysis.strideOf(x, variable, digit.weight) != 0;
    });
    if (variable == FusionOp::kColumn)
      return std::tuple(analysis.of(x.op).column, share, axes);
    return std::tuple(x.isWrite && analysis.folds.empty(), x.traffic, axes);
  });
  bool foldsAlongGuide = variable == FusionOp::kRow && !analysis.folds.empty() &&
                         analysis.strideOf(guide, FusionOp::kColumn) == 1;
  auto key = [&](const Digit &digit) {
    constexpr int64_t kFewRows = 32;
    int64_t stride = std::abs(analysis.strideOf(guide, variable, digit.weight));
    // An axis along which the guide stands still goes outermost, unless a few rows can share loads.
    if (stride == 0 && !(foldsAlongGuide && sizes.hint(digit.extent, 2) <= kFewRows))
      stride = INT64_MAX;
    // Lanes that update one slice share its sectors, and its position.
    auto runsAlong = [&](UpdateOp update) {
      return analysis.strideOf({.address = update.getAddress()}, variable, digit.weight) == 1;
    };
    if (llvm::any_of(analysis.updates, runsAlong))
      stride = 0;
    return std::pair(stride, sizes.hint(digit.weight, 2));
  };
  if (std::ranges::is_sorted(digits, {}, key))
    return;
  std::ranges::sort(digits, {}, key);

  // Through a variable for each axis, whose ranges let the old quotients cancel first.
  constexpr int kFirstAxis = 1 << 12;
  Formulas old = {fusion.row(), fusion.column()}, axes;
  Formula fresh = std::exchange(old[variable], 0), weight = 1;
  for (const Digit &digit : digits) {
    old[variable] = old[variable] +
                    Formula::variable(kFirstAxis + int(axes.size()), digit.extent) * digit.weight;
    axes.push_back(fresh / weight % digit.extent);
    weight = weight * digit.extent;
  }
  rewriteFormulas(fusion, [&](const Formula &formula) {
    return substitute(formula, old).substitute([&](const Atom &atom) {
      bool isAxis = atom.kind == Atom::Kind::variable && atom.id >= kFirstAxis;
      return isAxis ? std::optional(axes[atom.id - kFirstAxis]) : std::nullopt;
    });
  });
}

namespace {

struct OrderAxes : impl::OrderAxesBase<OrderAxes> {
  void runOnOperation() override {
    Sizes sizes(getOperation());
    for (FusionOp fusion : getOperation().getOps<FusionOp>()) {
      fusion::orderAxes(fusion, FusionOp::kRow, sizes);
      // Some folds give a column's number.
      if (llvm::none_of(fusion.getOps<FoldOp>(),
                        [](FoldOp fold) { return Combiner::of(fold.getKind()).needsPositions(); }))
        fusion::orderAxes(fusion, FusionOp::kColumn, sizes);
    }
  }
};

} // namespace
} // namespace solder
