// A broadcast may go over a narrow slice again and again. The slice's rows lie far apart, and push
// each other out of a CPU's caches, so a dense copy pays.

#include "passes/Passes.h"
#include "passes/analysis/Sizes.h"
#include "passes/fusion/Endings.h"
#include "passes/fusion/Storage.h"

using namespace mlir;
using namespace solder::expr;

namespace solder {
#define GEN_PASS_DEF_PACKSLICES
#include "passes/Passes.h.inc"
namespace {

/// The axis that numbers the slice's rows and the one along them, if it is worth packing.
std::optional<std::array<int, 2>> axesToPack(ViewOp view, const Sizes &sizes) {
  constexpr int64_t kTypicalSize = 1024, kManySweeps = 32, kManyRows = 32, kShortRow = 64;
  auto typical = [&](const Formula &size) { return sizes.hint(size, kTypicalSize); };
  Formula address = linearize(view.getIndex(), shapeOf(view.getSource()));
  Formulas shape = shapeOf(view);
  auto used = llvm::filter_to_vector(llvm::seq(int(shape.size())),
                                     [&](int axis) { return address.uses(axis); });
  if (view.getPositions() || used.size() != 2)
    return std::nullopt;
  Formulas origin(shape.size(), 0), next = origin;
  next[used[0]] = 1;
  int64_t pitch = typical(substitute(address, next) - substitute(address, origin));
  int64_t length = typical(shape[used[1]]);
  Formula sweeps = Formula::product(std::span(shape).first(used[0]));
  // With a symbolic shape, the source might be empty where the copy is not.
  bool isSafe = Formula::product(shapeOf(view.getSource())).isConstant();
  bool pays = isSafe && typical(sweeps) >= kManySweeps && typical(shape[used[0]]) >= kManyRows &&
              length <= kShortRow && pitch >= 2 * length;
  return pays ? std::optional(std::array{used[0], used[1]}) : std::nullopt;
}

/// Whether a tensor goes through a few maps into a reduction along this axis.
bool isReducedAlong(Value tensor, int axis) {
  constexpr int kMostMaps = 8;
  for (int maps = 0; maps < kMostMaps && !tensor.use_empty(); ++maps) {
    Operation *user = *tensor.user_begin();
    if (!isa<MapOp>(user))
      return isa<ReduceOp>(user) && llvm::is_contained(cast<ReduceOp>(user).getAxes(), axis);
    tensor = user->getResult(0);
  }
  return false;
}

void pack(ViewOp view, std::array<int, 2> axes) {
  // Transposed, it lets the lanes run across the results, and they need never meet.
  if (isReducedAlong(view, axes[1]))
    std::swap(axes[0], axes[1]);
  Formulas whole = shapeOf(view), shape = {whole[axes[0]], whole[axes[1]]};
  Formulas inside(whole.size(), 0), outside = indexOf(whole);
  for (auto [axis, variable] : llvm::zip(axes, indexOf(shape)))
    inside[axis] = variable;
  OpBuilder b(view);
  Value slice =
      ViewOp::create(b, view.getLoc(), b.getType<expr::TensorType>(shape, elementOf(view)),
                     view.getSource(), nullptr, substitute(view.getIndex(), inside));
  view.getSourceMutable().assign(fusion::loadBack(fusion::storeForLater(slice, fusion::kPacked)));
  view.setIndex(Formulas{outside[axes[0]], outside[axes[1]]});
}

struct PackSlices : impl::PackSlicesBase<PackSlices> {
  void runOnOperation() override {
    Sizes sizes(getOperation());
    for (ViewOp view : llvm::to_vector(getOperation().getOps<ViewOp>()))
      if (std::optional<std::array<int, 2>> axes = axesToPack(view, sizes))
        pack(view, *axes);
  }
};

} // namespace
} // namespace solder
