#include "passes/fusion/Limits.h"

#include <llvm/ADT/SetVector.h>

using namespace mlir;
using namespace solder::expr;

namespace solder::fusion {

namespace {

/// Whether a reduced axis and another can each move `index` as far as one step of the other does.
/// The axes that a reshape has split never can.
bool overlaps(const Formula &index, ArrayRef<int> reduced) {
  struct Move {
    int64_t step;
    std::optional<int64_t> reach;
  };
  SmallVector<Move> within, between;
  for (const Formula::Term &term : index.terms()) {
    const int64_t step = std::abs(term.coefficient);
    const Formula alone = Formula::fromTerms({{step, term.factors}}, 0);
    if (term.factors.size() == 1 && alone.variables() != 0)
      (llvm::any_of(reduced, [&](int axis) { return alone.uses(axis); }) ? within : between)
          .push_back({step, alone.upperBound().asConstant()});
  }
  return llvm::any_of(within, [&](const Move &a) {
    return llvm::any_of(between, [&](const Move &b) {
      return a.reach.value_or(0) >= b.step && b.reach.value_or(INT64_MAX) >= a.step;
    });
  });
}

/// Whether neighbouring results of a reduction have terms in common. It looks at `budget` ops at
/// most.
bool isOfWindows(Value terms, ArrayRef<int> reduced, int &budget) {
  if (--budget < 0)
    return false;
  if (auto map = terms.getDefiningOp<MapOp>())
    return llvm::any_of(map.getInputs(), [&](Value x) { return isOfWindows(x, reduced, budget); });
  auto view = terms.getDefiningOp<ViewOp>();
  bool isFound = false;
  for (const Formula &index : view ? view.getIndex() : Formulas()) {
    isFound |= overlaps(index, reduced);
    index.walk([&](const Atom &atom) {
      isFound |= atom.kind >= Atom::Kind::min &&
                 (overlaps(atom.lhs, reduced) || overlaps(atom.rhs, reduced));
    });
  }
  return isFound;
}

} // namespace

bool isHostScalar(Value tensor) {
  auto map = tensor.getDefiningOp<MapOp>();
  return map && map.getInputs().empty() && !map.getOps<ScalarOp>().empty();
}

int parametersOf(Value tensor) {
  // A symbolic size may bring a stride, a bound and a divisor's multiplier.
  auto isSymbolic = [](const Formula &size) { return !size.isConstant(); };
  return 1 + 2 * int(llvm::count_if(shapeOf(tensor), isSymbolic));
}

int maxReshapes(Value tensor) {
  int64_t count = countOf(tensor).asConstant().value_or(INT32_MAX);
  return std::clamp(60 / int(llvm::Log2_64_Ceil(count + 2)) - 1, 1, 4);
}

bool isNested(ReduceOp reduce) {
  constexpr int64_t kMaxLength = 16, kTinyLength = 4, kLongestWindow = 64;
  constexpr size_t kMaxUsers = 32;
  std::optional<int64_t> length = Formula::product(reduce.getReducedShape()).asConstant();
  if (int budget = 32; length && *length <= kLongestWindow &&
                       isOfWindows(reduce.getSource(), reduce.getAxes(), budget))
    return true;
  if (!length || *length > kMaxLength)
    return false;
  bool feedsOnlyReductions = true, isBroadcast = false;
  llvm::SmallSetVector<Operation *, 16> users(reduce->user_begin(), reduce->user_end());
  for (size_t i = 0; i < users.size(); ++i) {
    Operation *user = users[i];
    if (isa<ReduceOp>(user))
      continue;
    if (isa<StoreOp, AlongAxis>(user) || users.size() > kMaxUsers) {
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
