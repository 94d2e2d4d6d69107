// What groups cost, and the decisions that look at all of them together.

#include "passes/fusion/Groups.h"

#include "passes/fusion/CostModel.h"

#include <map>

using namespace mlir;
using namespace solder::expr;

namespace solder::fusion {
namespace {

void absorb(Group &host, Group &guest) {
  host.roots.append(guest.roots);
  host.leaves.set_union(guest.leaves);
  host.folds += guest.folds;
  host.outputParameters += guest.outputParameters;
  host.endings.set_union(guest.endings);
  guest.mergedInto = &host;
}

/// Whether `guest` may run inside `host`, and would read its data in the same order there.
bool fits(const Group &host, const Group &guest) {
  // Nothing waits for a store, so it may run in a later stage.
  bool mayWait = guest.folds == 0 && llvm::all_of(guest.roots, llvm::IsaPred<StoreOp>);
  if (&host == &guest || !(mayWait ? guest.stage <= host.stage : guest.stage == host.stage))
    return false;
  return guest.folds > 0 ? guest.space == host.space && guest.order == host.order
                         : guest.space.rows == host.space.rows * host.space.columns;
}

/// Follows an element back through maps and views that keep the number of elements, as far as the
/// formulas stay simple.
std::pair<Value, Formulas> originOf(Value tensor, Formulas index, const Grouping &grouping) {
  Formula count = Formula::product(shapeOf(tensor));
  auto isWhole = [&](Value operand) {
    auto view = operand.getDefiningOp<ViewOp>();
    return !view || (!view.getPositions() && Formula::product(shapeOf(view.getSource())) == count);
  };
  for (bool isFirst = true; isWhole(tensor) && llvm::none_of(index, hasQuotient); isFirst = false) {
    Operation *op = tensor.getDefiningOp();
    auto next = isa<MapOp>(op) ? llvm::find_if(op->getOperands(), isWhole) : op->operand_begin();
    if (!isa<MapOp, ViewOp>(op) || next == op->operand_end() ||
        (!isFirst && grouping.homes.contains(op)))
      break;
    if (auto view = dyn_cast<ViewOp>(op))
      index = substitute(view.getIndex(), index);
    tensor = *next;
  }
  return {tensor, index};
}

/// Renumbers the points of an elementwise group with one root, so that they go through the tensor
/// behind its transposes in that tensor's order. Siblings then read the same elements together.
void followOrigin(Grouping &grouping, const Group &group) {
  Operation *root = group.roots.front();
  Value tensor = isa<StoreOp>(root) ? root->getOperand(0) : root->getResult(0);
  Formulas shape = shapeOf(tensor);
  auto [origin, index] = originOf(tensor, indexOf(shape), grouping);
  if (std::optional<Formulas> placed = place(shape, linearize(index, shapeOf(origin)), group.space))
    grouping.homes[root].index = *placed;
}

} // namespace

Group *resolve(Group *group) {
  while (group && group->mergedInto)
    group = group->mergedInto;
  return group;
}

bool isHostScalar(Value tensor) {
  auto map = tensor.getDefiningOp<MapOp>();
  return map && map.getInputs().empty() && !map.getOps<ScalarOp>().empty();
}

int parametersOf(const Leaves &leaves) {
  // Half is enough for a scalar, which never brings more than itself.
  int halves = 0;
  for (Value leaf : leaves)
    halves += isHostScalar(leaf) ? 1 : 2 * parametersOf(shapeOf(leaf));
  return halves / 2;
}

int Grouping::costOf(ArrayRef<Value> values, int stage) const {
  struct Element {
    Value tensor;
    uint64_t place;
    int times;
  };
  auto open = llvm::map_to_vector(values, [](Value value) { return Element{value, 0, 1}; });
  DenseSet<std::pair<Value, uint64_t>> seen;
  int total = 0;
  while (!open.empty() && total <= kMaxKernelCost) {
    auto [tensor, place, times] = open.pop_back_val();
    if (!seen.insert({tensor, place}).second)
      continue;
    Operation *op = tensor.getDefiningOp();
    auto home = homes.find(op);
    if (isa<LoadOp>(op) ||
        (home != homes.end() && (home->second.group->stage < stage || folds.contains(op)))) {
      total += times * kReadCost;
      continue;
    }
    times *= repeatsOf(op);
    total += times * fusion::costOf(op);
    for (OpOperand &use : op->getOpOperands())
      open.push_back({use.get(), placeOf(use, place), times});
  }
  return total;
}

bool Grouping::admits(const Group &host, const Group &guest) const {
  Leaves leaves = host.leaves;
  leaves.set_union(guest.leaves);
  if (host.folds + guest.folds > kMaxFolds ||
      parametersOf(leaves) + host.outputParameters + guest.outputParameters > kMaxKernelParameters)
    return false;
  SmallVector<Value> values;
  for (Operation *root : llvm::concat<Operation *const>(host.roots, guest.roots))
    values.push_back(isa<StoreOp, ReduceOp>(root) ? root->getOperand(0) : root->getResult(0));
  return costOf(values, host.stage) <= kMaxKernelCost;
}

bool Grouping::merge(Group &host, Group &guest) const {
  if (&host == &guest)
    return true;
  if (host.space != guest.space || !admits(host, guest))
    return false;
  absorb(host, guest);
  return true;
}

bool Grouping::isCrosswise(const Group &group, StoreOp store, const Formulas &index,
                           const Sizes &sizes) const {
  constexpr int64_t kShortestSide = 16;
  auto reduce = dyn_cast<ReduceOp>(group.roots.front());
  if (!reduce || sizes.hint(group.space.rows, kShortestSide) < kShortestSide ||
      sizes.hint(group.space.columns, kShortestSide) < kShortestSide)
    return false;
  // The addresses of the first row's first two columns.
  std::array<Formula, 2> read, written;
  for (int column : {0, 1}) {
    Formulas kept = substitute(homes.at(reduce).index, {0, column});
    auto [origin, at] = originOf(reduce.getSource(), sourceIndex(reduce, kept, column), *this);
    auto load = origin.getDefiningOp<LoadOp>();
    if (!load)
      return false;
    read[column] = addressOf(at, load.getStrides());
    written[column] = addressOf(substitute(index, {0, column}), store.getStrides());
  }
  int64_t readStep = std::abs(sizes.hint(read[1] - read[0], kShortestSide));
  int64_t writeStep = std::abs(sizes.hint(written[1] - written[0], kShortestSide));
  return std::min(readStep, writeStep) == 1 && std::max(readStep, writeStep) >= kShortestSide;
}

void mergeSiblings(Grouping &grouping, const Sizes &sizes, const Settings &settings) {
  DenseMap<Value, SmallVector<Group *>> readers;
  auto visit = [&](Group &guest) {
    int64_t points = sizes.hint(guest.space.rows * guest.space.columns, 2);
    auto shared = llvm::filter_to_vector(guest.leaves, [&](Value leaf) {
      return settings.batchInvariant ||
             sizes.hint(Formula::product(shapeOf(leaf)), 2) * 4 >= points;
    });
    for (Value leaf : shared) {
      for (Group *host : ArrayRef(readers[leaf]).take_back(8)) {
        host = resolve(host);
        if (guest.mergedInto || !fits(*host, guest) || !grouping.admits(*host, guest))
          continue;
        if (settings.batchInvariant && host->folds > 0 &&
            !std::ranges::is_permutation(host->leaves, guest.leaves))
          continue;
        for (const Group *group : {host, &guest})
          if (settings.mayTransposeWrites && group->folds == 0 && group->roots.size() == 1)
            followOrigin(grouping, *group);
        if (guest.folds == 0)
          for (Operation *root : guest.roots)
            grouping.homes[root].index = substitute(grouping.homes[root].index, {host->order});
        absorb(*host, guest);
      }
    }
    for (Value leaf : shared)
      readers[leaf].push_back(&guest);
  };
  for (bool withFolds : {true, false})
    for (Group &group : grouping.groups)
      if (!group.mergedInto && (group.folds > 0) == withFolds)
        visit(group);
}

DenseSet<Value> findSharedValues(ModuleOp module, const Grouping &grouping, const Sizes &sizes,
                                 function_ref<int(Value)> costOf) {
  constexpr size_t kMostPlaces = 256;
  constexpr int64_t kTypicalSize = 1024;
  auto countOf = [&](Value tensor) {
    return double(sizes.hint(Formula::product(shapeOf(tensor)), kTypicalSize));
  };
  // A value that is needed at several places is decided on by itself, so its users only read it.
  DenseMap<Value, int> ownCosts;
  for (Operation &op : *module.getBody()) {
    if (!isa<MapOp, ViewOp, ConcatOp, ReduceOp>(op))
      continue;
    int cost = fusion::costOf(&op);
    for (Value operand : op.getOperands()) {
      bool forks =
          !operand.hasOneUse() && llvm::any_of(operand.getUsers(), llvm::IsaPred<ViewOp, ConcatOp>);
      cost += forks ? kReadCost : ownCosts.lookup_or(operand, kReadCost);
    }
    if (!grouping.folds.contains(&op))
      ownCosts[op.getResult(0)] =
          isa<ViewOp>(op) ? cost : std::min(cost * repeatsOf(&op), costOf(op.getResult(0)));
  }
  // Each place that a value is computed in, and the most elements that are wanted there.
  using Places = std::map<uint64_t, double>;
  DenseMap<Value, Places> places;
  DenseSet<Value> shared;
  for (Operation &op : llvm::reverse(*module.getBody())) {
    if (!isa<StoreOp, MapOp, ViewOp, ConcatOp, ReduceOp>(op))
      continue;
    Value value = isa<StoreOp>(op) ? op.getOperand(0) : op.getResult(0);
    Places own = isa<StoreOp>(op) ? Places() : std::move(places[value]);
    // A broadcast's repeats have their own rule, since a kernel hoists most of them.
    double count = countOf(value), total = 0;
    for (auto &[place, elements] : own)
      total += elements = std::min(elements, count);
    auto home = grouping.homes.find(&op);
    if (home != grouping.homes.end()) {
      Group *group = resolve(home->second.group);
      own = {{group->folds > 0 ? llvm::hash_value(group) : llvm::hash_value(group->stage), count}};
    } else if (total > count && !isa<ViewOp>(op) &&
               isWorthStoring(ownCosts[value], total / count)) {
      shared.insert(value);
      own = {{llvm::hash_value(&op), count}};
    }
    bool isFold = grouping.folds.contains(&op);
    for (OpOperand &use : op.getOpOperands()) {
      Places &theirs = places[use.get()];
      for (auto [place, elements] : own) {
        if (theirs.size() == kMostPlaces)
          break;
        double &wanted = theirs[isFold ? place : placeOf(use, place)];
        wanted = std::max(wanted, isa<ReduceOp>(op) ? countOf(use.get()) : elements);
      }
    }
  }
  return shared;
}

} // namespace solder::fusion
