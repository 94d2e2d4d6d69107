// A kernel that folds one long row walks it in order, and so writes a transposed copy one element
// at a time. A transposing kernel can fold each of its tiles instead, which leaves a short row.

#include "passes/Passes.h"
#include "passes/analysis/Combiner.h"
#include "passes/fusion/OrderAxes.h"
#include "passes/gpu/Words.h"
#include "passes/gpu/map/Schedule.h"

#include <mlir/IR/IRMapping.h>

using namespace mlir;
using namespace solder::expr;

namespace solder {
#define GEN_PASS_DEF_FOLDINTILES
#include "passes/Passes.h.inc"
namespace {

bool isCandidate(const gpu::Traits &traits, Sizes &sizes) {
  constexpr int64_t kFewPoints = 1 << 16;
  FusionOp fusion = traits.fusion;
  auto isPlain = [](FoldOp fold) {
    return Combiner::of(fold.getKind()).isPlain() && !fold.getValue().getType().isInteger(1);
  };
  auto isScattered = [&](const Access &access) {
    return access.isHeavy && std::abs(traits.strideOf(access, FusionOp::kColumn)) > 1;
  };
  return traits.phases == 1 && !traits.isOrdered() && !traits.folds.empty() &&
         !fusion.getInstances() && llvm::all_of(traits.folds, isPlain) &&
         llvm::any_of(traits.accesses, isScattered) && !sizes.atMost(traits.columns, kFewPoints);
}

class Splitter {
public:
  Splitter(const gpu::Traits &traits, Sizes &sizes)
      : traits(traits), whole(traits.fusion), sizes(sizes), b(whole.getLoc(), whole) {}

  void run() {
    FusionOp tiled = copyColumnWork();
    fusion::orderAxes(tiled, FusionOp::kRow, sizes);
    const gpu::Problem problem(tiled, sizes, {});
    const auto proposed = gpu::proposeMap(problem);
    if (!std::holds_alternative<gpu::TransposeSchedule>(proposed))
      return tiled.erase();
    const auto schedule = legalize(problem, std::get<gpu::TransposeSchedule>(proposed));
    const Formula tiles = gpu::tilesOf(*problem.traits, schedule);
    // The number of partial totals depends on the schedule, so there is no other to tune.
    tiled.setSchedule(gpu::Words::of(schedule).str());
    noteMechanism(tiled, "a partial total for each tile");

    whole.setColumns(tiles);
    for (FoldOp fold : traits.folds) {
      const Type type = fold.getValue().getType();
      BufferOp partials = createTemporary(whole->getParentOfType<ModuleOp>(), type, tiles);
      AccumulateOp::create(b, copies.lookup(fold.getValue()), partials,
                           Formula::variable(FusionOp::kRow, tiles), fold.getKind());
      OpBuilder atFold(fold);
      fold.getValueMutable().assign(ReadOp::create(atFold, fold.getLoc(), type, partials,
                                                   whole.column(), ValueRange(), Formulas(),
                                                   nullptr));
    }
    for (Operation *sink : traits.sinks)
      if (traits.of(sink).column)
        sink->erase();
    eraseDeadOps(whole);
  }

private:
  /// An elementwise fusion with the writes along the row, and with the folds' terms.
  FusionOp copyColumnWork() {
    auto tiled = FusionOp::create(b, traits.columns, 1, {"its tiles' totals are folded next"});
    b.createBlock(&tiled.getRegion());
    auto roots =
        llvm::filter_to_vector(traits.sinks, [&](Operation *op) { return traits.of(op).column; });
    const size_t sinks = roots.size();
    llvm::append_range(roots, traits.folds);
    SmallVector<Operation *> ops = traits.coneOf(roots);
    ops.append(roots.begin(), roots.begin() + sinks);
    for (Operation *op : ops)
      b.clone(*op, copies);
    rewriteFormulas(tiled, [&](const Formula &x) { return substitute(x, {0, tiled.row()}); });
    return tiled;
  }

  const gpu::Traits &traits;
  FusionOp whole;
  Sizes &sizes;
  Emitter b;
  IRMapping copies;
};

struct FoldInTiles : impl::FoldInTilesBase<FoldInTiles> {
  void runOnOperation() override {
    Sizes sizes(getOperation());
    for (FusionOp fusion : llvm::to_vector(getOperation().getOps<FusionOp>())) {
      if (fusion.getRows() != 1)
        continue;
      if (const gpu::Traits traits(fusion, sizes); isCandidate(traits, sizes))
        Splitter(traits, sizes).run();
    }
  }
};

} // namespace
} // namespace solder
