// The corrected two-pass variance. The first pass finds a rough mean, the pivot. The second sums
// the differences from it and their squares, and the first of those sums corrects the pivot's error
// in both results.

#include "passes/Passes.h"
#include "passes/analysis/FusionAnalysis.h"
#include "passes/emit/KernelBuilder.h"
#include "passes/fusion/Residence.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

using namespace mlir;
using namespace solder::expr;

namespace solder {
#define GEN_PASS_DEF_EXPANDMOMENTS
#include "passes/Passes.h.inc"
namespace {

Scalar sumOf(const Scalar &x) {
  return x.with(FoldOp::create(x.builder(), x.type(), Reduction::sum, x, nullptr).getResult(0));
}

void expand(FoldOp moments) {
  Emitter b(moments.getLoc(), moments);
  Scalar x(b, moments.getValue());
  Formula columns = moments->getParentOfType<FusionOp>().getColumns();
  Scalar count =
      columns.isConstant()
          ? x.like(double(columns.constantTerm()))
          : Scalar(b, EvalOp::create(b, b.getI64Type(), columns, ValueRange())).to(x.type());
  Scalar inverse = x.like(1) / maximum(count, x.like(1));
  // Finite, so that infinities add up in the second pass as in a plain sum.
  Scalar pivot = clampToFinite(sumOf(contractible(x * inverse)));

  // Around a huge pivot, even the square of its rounding error would overflow.
  bool isDouble = x.width() == 64;
  double unit = isDouble ? 0x1p512 : 0x1p64;
  Scalar isHuge = x.like(isDouble ? 0x1p400 : 0x1p40) < absolute(pivot);
  Scalar down = select(isHuge, x.like(1 / unit), x.like(1));
  Scalar up = select(isHuge, x.like(unit), x.like(1));
  Scalar difference = quickMultiplyAdd(x, down, negate(pivot * down));
  Scalar total = sumOf(difference), squares = sumOf(contractible(difference * difference));

  Scalar offset = total * inverse, spread = squares - total * offset;
  // For equal numbers the two terms agree up to their rounding errors, which are all that is left.
  Scalar isNoise = spread < squares * x.like(isDouble ? 0x1p-45 : 0x1p-16);
  Scalar mean = select(count == x.like(0), x.like(std::nan("")), pivot + offset * up);
  moments->replaceAllUsesWith(ValueRange{mean, select(isNoise, x.like(0), spread) * up * up});
}

struct ExpandMoments : impl::ExpandMomentsBase<ExpandMoments> {
  using ExpandMomentsBase::ExpandMomentsBase;

  void runOnOperation() override {
    for (FusionOp fusion : getOperation().getOps<FusionOp>()) {
      auto folds = llvm::filter_to_vector(fusion.getOps<FoldOp>(), [](FoldOp fold) {
        return fold.getKind() == Reduction::moments;
      });
      if (folds.empty())
        continue;
      if (!always && !keepsRowAtHand(fusion)) {
        noteMechanism(fusion, "one pass for a mean and its variance");
        continue;
      }
      llvm::for_each(folds, expand);
      eraseDeadOps(fusion);
      fusion.removeScheduleAttr();
    }
  }
};

} // namespace
} // namespace solder
