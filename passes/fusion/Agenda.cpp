#include "passes/fusion/Agenda.h"

#include "passes/analysis/Products.h"
#include "passes/fusion/Limits.h"
#include "passes/fusion/Storage.h"

using namespace mlir;
using namespace solder::expr;

namespace solder::fusion {

Agenda::Agenda(ModuleOp module, const Grouping &draft, const Folds &folds,
               std::function<double(Value)> elementsOf)
    : draft(draft), folds(folds), elementsOf(std::move(elementsOf)), time(targetOf(module)),
      pieces(module) {
  auto stores = llvm::to_vector(module.getOps<StoreOp>());
  // An output is planned with its value, and later kernels may read it.
  for (StoreOp store : llvm::reverse(stores)) {
    if (auto buffer = store.getBuffer().getDefiningOp<BufferOp>(); buffer.getRole() == Role::output)
      buffer->moveBefore(module.getBody(), module.getBody()->begin());
    store->moveAfter(store.getValue().getDefiningOp());
  }
  for (auto [number, op] : llvm::enumerate(*module.getBody()))
    positions[&op] = {int(number), 0};
  for (Operation &op : *module.getBody())
    if (folds.contains(&op) || isa<ScatterOp>(op))
      add(&op, nullptr, nullptr);
  llvm::for_each(stores, [&](StoreOp store) { addInPieces(store); });
}

bool Agenda::followsProduct(Value value) const {
  const Group *group = value.getDefiningOp<MapOp>() ? draft.tieOf(value).group : nullptr;
  auto sum = group ? dyn_cast<ReduceOp>(group->roots.front()) : nullptr;
  return sum && countOf(value) == group->space.rows && reuseOf(sum);
}

bool Agenda::isLeaf(Value value) const {
  return isa<LoadOp>(value.getDefiningOp()) || folds.contains(value.getDefiningOp());
}

void Agenda::count(Value value, int change) {
  for (SmallVector<Value> open = {value}; !open.empty();) {
    Value next = open.pop_back_val();
    int &known = uses[next];
    known += change;
    bool hasTurned = known == (change > 0 ? 1 : 0);
    if (hasTurned && !isLeaf(next))
      llvm::append_range(open, next.getDefiningOp()->getOperands());
  }
}

void Agenda::add(Operation *op, Value whole, Value bundle) {
  Root root{op, positions.at(op), whole, {}, {}, bundle};
  root.points = countOf(root.value());
  if (whole) {
    root.tie = draft.tieOf(root.value());
  } else {
    Group *home = resolve(draft.homes.at(op).group);
    root.tie = {home->wave, home->folds > 0 ? home : nullptr};
  }
  if (const Group *group = root.tie.group) {
    Formula all = group->space.rows * group->space.columns;
    if (root.points == all || root.points == group->space.rows)
      root.points = all;
    else
      root.tie = {root.tie.wave + 1};
  }
  for (Value tensor : tensorsOf(op))
    count(tensor, 1);
  latest[root.position] = root.points;
  byPoints[root.points][root.position] = root;
}

void Agenda::addInPieces(StoreOp store) {
  Value whole = store.getValue(), buffer = store.getBuffer();
  Operation *before = store->getPrevNode();
  // Whatever is added here comes before the value's users, and keeps its own order.
  int place = positionOf(whole).first;
  Copy copy{.load = canLoadBack(store) && !isLeaf(whole) && !isStored(whole) ? loadBack(store)
                                                                             : nullptr};
  Operation *after = copy.load ? copy.load->getNextNode() : store->getNextNode();
  double bytes = elementsOf(whole) * bytesOf(elementOf(whole));
  Pieces::Split split = pieces.split(store, time.ofBytes(bytes, bytes) > time.launch,
                                     draft.tieOf(whole).group != nullptr);
  for (Operation *op = before->getNextNode(); op != after; op = op->getNextNode())
    positions[op] = {place, ++added};
  for (StoreOp piece : split.stores)
    add(piece, whole, split.belongTogether ? buffer : nullptr);
  copy.stores = split.stores;
  if (copy.load)
    copies[whole] = copy;
}

void Agenda::remove(const Root &root) {
  for (Value tensor : tensorsOf(root.op))
    count(tensor, -1);
  latest.erase(root.position);
  byPoints[root.points].erase(root.position);
}

void Agenda::cut(OpOperand &use, StringRef reason) {
  Value value = use.get();
  if (!isStored(value))
    addInPieces(storeForLater(value, reason, stridesLikeSource(value)));
  Copy &copy = copies[value];
  if (!std::exchange(copy.isUsed, true))
    for (StoreOp store : copy.stores)
      store.setReason(store.getReason().value_or(reason));
  use.set(copy.load);
  count(copy.load, 1);
  count(value, -1);
}

} // namespace solder::fusion
