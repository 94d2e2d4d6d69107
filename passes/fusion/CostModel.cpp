#include "passes/fusion/CostModel.h"

#include "passes/fusion/Placement.h"
#include "passes/support/Scalar.h"

#include <llvm/ADT/SetVector.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>

using namespace mlir;
using namespace solder::expr;

namespace solder::fusion {
namespace {

int scalarCost(Operation &op) {
  if (isa<arith::ConstantOp, YieldOp>(op))
    return 0;
  if (isLongFunction(op))
    return 40;
  bool isSlow =
      isa<math::MathDialect>(op.getDialect()) ||
      isa<arith::DivFOp, arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>(op);
  return isSlow ? 8 : 1;
}

Formula countOf(Value tensor) { return Formula::product(shapeOf(tensor)); }

} // namespace

int costOf(Operation *tensorOp) {
  if (auto map = dyn_cast<MapOp>(tensorOp))
    return std::max(int(!map.getInputs().empty()),
                    llvm::sum_of(llvm::map_range(*map.getBody(), scalarCost)));
  if (isa<LoadOp>(tensorOp))
    return kReadCost;
  if (auto view = dyn_cast<ViewOp>(tensorOp))
    return view.getPositions() ? 1 : 0;
  // A piece takes a test and a select, which padding shares with the piece that it pads.
  auto isComputed = [](Value piece) { return piece.getDefiningOp()->getNumOperands() > 0; };
  return isa<ConcatOp>(tensorOp) ? 2 * int(llvm::count_if(tensorOp->getOperands(), isComputed)) : 1;
}

int repeatsOf(Operation *tensorOp) {
  auto reduce = dyn_cast<ReduceOp>(tensorOp);
  return reduce ? int(Formula::product(reducedShape(reduce)).constantTerm()) : 1;
}

uint64_t placeOf(OpOperand &use, uint64_t place) {
  Operation *user = use.getOwner();
  auto view = dyn_cast<ViewOp>(user);
  if (isa<MapOp, StoreOp>(user) || (view && use.getOperandNumber() != 0))
    return place;
  uint64_t elsewhere = llvm::hash_combine(place, &use);
  if (!view || view.getIndex().size() != shapeOf(view).size())
    return elsewhere;
  // Shifts add up in any order, as in a stencil of a stencil.
  Formulas own = indexOf(shapeOf(view));
  for (auto [axis, source] : llvm::enumerate(view.getIndex())) {
    if (source - source.constantTerm() != own[axis])
      return elsewhere;
    place += uint64_t(source.constantTerm()) * llvm::hash_value(axis);
  }
  return place;
}

int parametersOf(const Formulas &shape) {
  // A symbolic size may bring a stride, a bound and a divisor's multiplier.
  return 1 + 2 * int(llvm::count_if(shape, [](const Formula &size) { return !size.isConstant(); }));
}

int maxReshapes(Value tensor) {
  int64_t count = countOf(tensor).asConstant().value_or(INT32_MAX);
  return std::clamp(60 / int(llvm::Log2_64_Ceil(count + 2)) - 1, 1, 4);
}

bool isWorthStoring(int cost, double times) {
  // Four bytes written and read again, and a launch.
  constexpr int kStoreCost = 120;
  return (cost - kReadCost) * (times - 1) > kStoreCost;
}

bool isWorthStoring(int cost, ViewOp view, const Sizes &sizes) {
  // Below this, the extra launch costs more than the recomputation.
  constexpr int64_t kMinElements = 1 << 22;
  int64_t before = sizes.hint(countOf(view.getSource())), after = sizes.hint(countOf(view));
  return cost >= 48 && before > 1 && after >= kMinElements && after / 8 >= before;
}

bool isNested(ReduceOp reduce) {
  constexpr int64_t kMaxLength = 16, kTinyLength = 4;
  constexpr size_t kMaxUsers = 32;
  std::optional<int64_t> length = Formula::product(reducedShape(reduce)).asConstant();
  if (!length || *length > kMaxLength)
    return false;
  bool feedsOnlyReductions = true, isBroadcast = false;
  llvm::SmallSetVector<Operation *, 16> users(reduce->user_begin(), reduce->user_end());
  for (size_t i = 0; i < users.size(); ++i) {
    Operation *user = users[i];
    if (isa<ReduceOp>(user))
      continue;
    if (isa<StoreOp>(user) || users.size() > kMaxUsers) {
      feedsOnlyReductions = false;
      continue;
    }
    Formula count = countOf(user->getResult(0));
    isBroadcast |= count != countOf(reduce);
    feedsOnlyReductions &= count == countOf(reduce) || count == countOf(reduce.getSource());
    users.insert(user->user_begin(), user->user_end());
  }
  return *length == 1 || feedsOnlyReductions || (*length <= kTinyLength && !isBroadcast);
}

} // namespace solder::fusion
