#include "passes/Passes.h"
#include "passes/support/FusionAnalysis.h"

using namespace mlir;
using namespace solder::expr;

namespace solder {
#define GEN_PASS_DEF_ORDERAXES
#include "passes/Passes.h.inc"
namespace {

/// Renumbers the points along `variable` so that its axes run in the memory order of one access:
/// the largest write in an elementwise fusion, else the largest access for the rows, and for
/// the columns the first that covers a row.
void order(FusionOp fusion, int variable, const Sizes &sizes) {
  FusionAnalysis analysis(fusion, sizes);
  SmallVector<Digit> digits = analysis.digitsOf(variable);
  if (digits.size() < 2)
    return;
  const Access &guide = *std::ranges::max_element(analysis.accesses, {}, [&](const Access &x) {
    // The order along a row decides its bits, so that must not depend on the number of rows.
    int64_t share = std::min(x.traffic / x.bytes, sizes.hint(fusion.getColumns(), 2));
    if (variable == FusionOp::kColumn)
      return std::pair(analysis.of(x.op).column, share);
    return std::pair(x.isWrite && analysis.folds.empty(), x.traffic);
  });
  bool foldsAlongGuide = variable == FusionOp::kRow && !analysis.folds.empty() &&
                         analysis.strideOf(guide, FusionOp::kColumn) == 1;
  auto key = [&](const Digit &digit) {
    constexpr int64_t kFewRows = 32;
    int64_t stride = std::abs(analysis.strideOf(guide, variable, digit.weight));
    // An axis along which the guide stands still goes outermost, unless a few rows can share loads.
    if (stride == 0 && !(foldsAlongGuide && sizes.hint(digit.extent, 2) <= kFewRows))
      stride = INT64_MAX;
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

struct OrderAxes : impl::OrderAxesBase<OrderAxes> {
  void runOnOperation() override {
    Sizes sizes(getOperation());
    for (FusionOp fusion : getOperation().getOps<FusionOp>()) {
      order(fusion, FusionOp::kRow, sizes);
      // An argmax's result is the column's number.
      if (llvm::none_of(fusion.getOps<FoldOp>(), [](FoldOp fold) {
            return fold.getKind() == Reduction::argmax || fold.getKind() == Reduction::argmin;
          }))
        order(fusion, FusionOp::kColumn, sizes);
    }
  }
};

} // namespace
} // namespace solder
