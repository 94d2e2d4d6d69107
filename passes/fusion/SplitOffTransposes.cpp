// A CPU's only quick transpose is that of an elementwise kernel. So where a fusion with folds goes
// along one tensor and across another, the latter is turned by a fusion of its own.

#include "passes/Passes.h"
#include "passes/analysis/FusionAnalysis.h"
#include "passes/fusion/Endings.h"

using namespace mlir;
using namespace solder::expr;

namespace solder {
#define GEN_PASS_DEF_SPLITOFFTRANSPOSES
#include "passes/Passes.h.inc"
namespace {

constexpr int64_t kTypicalSize = 1024, kShortestSide = 16, kFewestPoints = 1 << 16;

class Splitter {
public:
  Splitter(FusionOp fusion, const Sizes &sizes)
      : fusion(fusion), sizes(sizes), analysis(fusion, sizes),
        points(fusion.getRows() * fusion.getColumns()) {}

  void run() {
    if (analysis.folds.empty() || analysis.isOrdered() || typical(points) < kFewestPoints)
      return;
    const auto whole =
        llvm::filter_to_vector(analysis.accesses, [&](auto &x) { return isWhole(x); });
    const auto countAlong = [&](int variable) {
      return llvm::count_if(whole, [&](auto &x) { return analysis.strideOf(x, variable) == 1; });
    };
    along = countAlong(FusionOp::kRow) > countAlong(FusionOp::kColumn) ? FusionOp::kRow
                                                                       : FusionOp::kColumn;
    if (countAlong(along) == 0)
      return;
    for (const Access &access : whole)
      if (isCrosswise(access))
        splitOff(access);
  }

private:
  int64_t typical(const Formula &size) const { return sizes.hint(size, kTypicalSize); }

  /// Whether it has an element of its own at each point, so that a copy is no larger than it.
  bool isWhole(Access access) const {
    auto read = dyn_cast<ReadOp>(access.op);
    return (!read || read->getNumOperands() == 1) && formulasOf(access.op).size() == 1 &&
           access.traffic >= typical(points) * access.bytes;
  }

  bool isCrosswise(const Access &access) const {
    if (std::abs(analysis.strideOf(access, along)) < kShortestSide ||
        typical(analysis.digitsOf(along).front().extent) < kShortestSide)
      return false;
    for (int variable : {FusionOp::kRow, FusionOp::kColumn})
      for (const Digit &digit : analysis.digitsOf(variable))
        if (typical(digit.extent) >= kShortestSide &&
            analysis.strideOf(access, variable, digit.weight) == 1)
          return true;
    return false;
  }

  /// Points the access at a temporary in the fusion's own order, and copies to or from that.
  void splitOff(Access access) {
    const Formula rows = fusion.getRows(), columns = fusion.getColumns();
    const Formula point = Formula::variable(FusionOp::kRow, points);
    const bool isAlongRow = along == FusionOp::kColumn;
    const Formula straight = isAlongRow ? fusion.row() * columns + fusion.column()
                                        : fusion.column() * rows + fusion.row();
    const Formula turned =
        substitute(access.address, isAlongRow ? Formulas{point / columns, point % columns}
                                              : Formulas{point % rows, point / rows});
    const Type element = storedIn(access.buffer);
    BufferOp temporary = createTemporary(fusion->getParentOfType<ModuleOp>(), element, points);
    access.op->replaceUsesOfWith(access.buffer, temporary);

    ImplicitLocOpBuilder b(access.op->getLoc(), fusion);
    if (auto write = dyn_cast<WriteOp>(access.op)) {
      write.setAddress(straight);
      b.setInsertionPointAfter(fusion);
    } else {
      cast<ReadOp>(access.op).setAddress(straight);
    }
    b.createBlock(&FusionOp::create(b, points, 1, {fusion::kTranspose}).getRegion());
    std::pair<Value, Formula> from = {access.buffer, turned}, to = {temporary, point};
    if (access.isWrite)
      std::swap(from, to);
    WriteOp::create(
        b, ReadOp::create(b, element, from.first, from.second, ValueRange(), Formulas(), nullptr),
        to.first, to.second);
  }

  FusionOp fusion;
  const Sizes &sizes;
  const FusionAnalysis analysis;
  const Formula points;
  /// The variable that the lanes will run along.
  int along = FusionOp::kColumn;
};

struct SplitOffTransposes : impl::SplitOffTransposesBase<SplitOffTransposes> {
  void runOnOperation() override {
    const Sizes sizes(getOperation());
    for (FusionOp fusion : llvm::to_vector(getOperation().getOps<FusionOp>()))
      Splitter(fusion, sizes).run();
  }
};

} // namespace
} // namespace solder
