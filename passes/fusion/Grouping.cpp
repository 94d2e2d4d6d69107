// One sweep in dataflow order finds each value's wave, the number of kernels that must run before
// it can be computed. A value that uses a reduction of its own wave is tied to that reduction's
// group, and carries a formula that says which of the group's rows each element needs. Where ties
// conflict, the value moves to the next wave and reads the reduction from memory. Since a group
// only reads from earlier waves, no cycle can form. A scan's or a sort's result exists only at its
// own point, so a value that uses one also carries a formula for the column.

#include "passes/fusion/Grouping.h"

#include "passes/fusion/Ancestors.h"
#include "passes/fusion/Endings.h"
#include "passes/fusion/Sites.h"

using namespace mlir;
using namespace solder::expr;

namespace solder::fusion {
namespace {

struct Facts : Tie {
  Formula row;
  std::optional<Formula> column;
  /// Unless this is empty, nothing but a store may join the group through this value.
  StringRef whyClosed;
};

/// What has been written to a buffer so far.
struct Writes {
  /// The first wave that may read it.
  int ready = 0;
  /// If the latest were atomic updates of one kind, more of those may run from this wave on.
  std::optional<Combine> commuting;
  int firstCommuting = 0;
};

class Grouper {
public:
  Grouper(ModuleOp module, const GroupingRules &rules, const Cones &cones)
      : rules(rules), cones(cones), sizes(module) {
    for (Operation &op : *module.getBody()) {
      if (auto store = dyn_cast<StoreOp>(op))
        settle(store);
      else if (auto load = dyn_cast<LoadOp>(op))
        facts[load] = {{writes.lookup(load.getBuffer()).ready}};
      else if (auto scatter = dyn_cast<ScatterOp>(op))
        settle(scatter);
      else if (auto ordered = dyn_cast<AlongAxis>(op))
        visitOrdered(ordered);
      else if (rules.folds.contains(&op))
        visitFold(cast<ReduceOp>(op));
      else if (isa<TensorOp>(op) && !plainViewOf(op.getResult(0)))
        facts[op.getResult(0)] = meet(
            llvm::map_to_vector(op.getOpOperands(), [&](OpOperand &use) { return factsOf(use); }));
    }
  }

  Grouping finish() && {
    for (auto &[value, known] : facts)
      result.ties[value] = known;
    return std::move(result);
  }

private:
  Facts factsOf(Value value) {
    ViewOp view = plainViewOf(value);
    Facts known = view ? factsOf(view.getSource()) : facts.lookup(value);
    known.group = resolve(known.group);
    if (view && known.group)
      reindex(known, view.getIndex());
    return known;
  }

  static void reindex(Facts &value, const Formulas &index) {
    value.row = substitute(value.row, index);
    if (value.column)
      value.column = substitute(*value.column, index);
  }

  static void untie(Facts &value, StringRef reason) {
    if (!value.group)
      return;
    value.group->endings.insert(reason);
    value = {{value.wave + 1}};
  }

  /// An operand's facts, with its row formula in terms of the user's index.
  Facts factsOf(OpOperand &use) {
    Facts operand = factsOf(use.get());
    if (!operand.whyClosed.empty())
      untie(operand, operand.whyClosed);
    if (!operand.group)
      return operand;
    auto user = cast<TensorOp>(use.getOwner());
    reindex(operand, user.getOperandIndex(use.getOperandNumber()));
    // The variable after the user's axes is what its index leaves open. Beyond a guard, the row
    // would be out of range.
    uint64_t unknown = uint64_t(1) << shapeOf(user->getResult(0)).size();
    for (const Formula &guard : user.getOperandGuards(use.getOperandNumber()))
      unknown |= guard.variables();
    if ((operand.row.variables() & unknown) != 0)
      untie(operand, kOtherRows);
    else if (operand.column && !rules.folds.contains(user) && // A fold checks that itself.

             (operand.column->variables() & unknown) != 0)
      untie(operand, kOtherColumns);
    return operand;
  }

  static bool merge(Group &host, Group &guest) {
    if (&host == &guest)
      return true;
    if (host.space != guest.space || !host.admits(guest))
      return false;
    host.absorb(guest);
    return true;
  }

  /// The facts of what is computed from these operands, no earlier than `firstWave`.
  static Facts meet(SmallVector<Facts> operands, int firstWave = 0) {
    Facts own{{firstWave}};
    for (const Facts &operand : operands)
      own.wave = std::max(own.wave, operand.wave);
    for (Facts &operand : operands) {
      operand.group = resolve(operand.group);
      const bool isElsewhere = own.column && operand.column && own.column != operand.column;
      if (operand.wave < own.wave) {
        untie(operand, kCycle);
      } else if (operand.group && !own.group) {
        own = operand;
      } else if (operand.group &&
                 (operand.row != own.row || isElsewhere || !merge(*own.group, *operand.group))) {
        untie(operand, isElsewhere ? kOtherColumns : kOtherRows);
        untie(own, isElsewhere ? kOtherColumns : kOtherRows);
      } else if (operand.column) {
        own.column = operand.column;
      }
    }
    return own;
  }

  /// The same for the tensors of a scan, a sort or a scatter.
  Facts meet(AlongAxis op, int firstWave) {
    SmallVector<Facts> operands;
    for (Value tensor : op.getTensors()) {
      Facts &operand = operands.emplace_back(factsOf(tensor));
      if (!operand.whyClosed.empty())
        untie(operand, operand.whyClosed);
    }
    return meet(std::move(operands), firstWave);
  }

  int firstWaveAfter(ValueRange buffers) const {
    int wave = 0;
    for (Value buffer : buffers)
      wave = std::max(wave, writes.lookup(buffer).ready);
    return wave;
  }

  /// Whether the point that has the element at `index` is the one that can compute it.
  static bool isInItsColumn(const Facts &value, const Formulas &index) {
    return !value.column || substitute(*value.column, index) == value.group->space.column();
  }

  Group &startGroup(const Space &space, int wave) {
    return result.groups.emplace_back(Group{space, wave, result.groups.size()});
  }

  /// Finds the group of a root that works on whole rows. `shape` has one element for each row.
  /// `atColumn` makes the index that `source` is known by of one into `shape`. Gives the latter.
  Formulas joinRows(Operation *root, Facts &source, const Formulas &shape, const Formula &columns,
                    Company company, function_ref<Formulas(Formulas)> atColumn) {
    const Space space{Formula::product(shape), columns};
    std::optional<Formulas> index;
    if (source.group && source.group->space == space)
      index = place(shape, source.row, {space.rows, 1});
    if (!index)
      untie(source, kOtherShape);
    else if (!isInItsColumn(source, atColumn(*index)))
      untie(source, kOtherColumns);
    else if (!source.group->admits(cones.ofRoots.lookup(root), 1, company))
      untie(source,
            std::max(company, source.group->company) == Company::any ? kTooLong : kLongRows);
    if (!source.group) {
      index = delinearize(space.row(), shape);
      source.row = linearize(indexOf(shape), shape);
      source.group = &startGroup(space, source.wave);
    }
    ++source.group->folds;
    source.group->company = std::max(source.group->company, company);
    return *index;
  }

  void visitFold(ReduceOp reduce) {
    Facts source = factsOf(reduce->getOpOperand(0));
    const Formula columns = Formula::product(reduce.getReducedShape());
    const Formula column = Space{1, columns}.column();
    Formulas index =
        joinRows(reduce, source, shapeOf(reduce), columns, Company::any, [&](Formulas kept) {
          kept.push_back(column);
          return kept;
        });
    if (source.group->roots.empty())
      source.group->order =
          linearize(reduce.getSourceIndex(index, column), shapeOf(reduce.getSource()));
    add(reduce, *source.group, index);
    source.column.reset();
    source.whyClosed = rules.whyClosed(reduce);
    facts[reduce] = std::move(source);
  }

  /// Gives `op` a home in which its axis is the columns.
  void joinAlongAxis(AlongAxis op, Facts &source, Company company) {
    const Formulas shape = shapeOf(op.getTensors().front());
    const unsigned axis = op.getAxis();
    Formulas rows = shape;
    rows[axis] = 1;
    if (source.group && source.row.uses(int(axis)))
      untie(source, kOtherRows);
    auto atColumn = [&](Formulas index) {
      index[axis] = Space{1, shape[axis]}.column();
      return index;
    };
    const Formulas index = atColumn(joinRows(op, source, rows, shape[axis], company, atColumn));
    if (source.group->roots.empty())
      source.group->order = linearize(index, shape);
    add(op, *source.group, index);
    source.column = indexOf(shape)[axis];
  }

  void visitOrdered(AlongAxis op) {
    Facts source = meet(op, firstWaveAfter(op->getOperands().drop_front(op.getTensors().size())));
    joinAlongAxis(op, source, rules.companyOf(op));
    source.whyClosed = rules.whyClosed(op);
    for (Value value : op->getResults())
      facts[value] = source;
  }

  /// Where a tied tensor's elements lie among its group's points, if they can lie there.
  static std::optional<Formulas> placeInGroup(const Formulas &shape, const Facts &value) {
    const Space &space = value.group->space;
    std::optional<Formulas> index =
        value.column ? std::nullopt : place(shape, value.row, {space.rows, 1});
    if (!index && (value.column || value.whyClosed.empty()))
      index = place(shape, value.row, space);
    if (!index || isInItsColumn(value, *index))
      return index;
    // As after a scan from the end.
    index = substitute(*index, {space.row(), space.columns - 1 - space.column()});
    return isInItsColumn(value, *index) ? index : std::nullopt;
  }

  /// Gives a home to a root that writes each element of a tensor.
  void settleAnywhere(Operation *root, Facts &value) {
    Formulas shape = shapeOf(root->getOperand(0));
    std::optional<Formulas> index;
    if (Group *group = value.group) {
      auto store = dyn_cast<StoreOp>(root);
      index = placeInGroup(shape, value);
      if (!index)
        untie(value, kOtherShape);
      else if (store && !rules.mayTransposeWrites &&
               isCrosswise(result, *group, store, *index, sizes))
        untie(value, kTranspose);
      else if (!group->admits(cones.ofRoots.lookup(root), 0))
        untie(value, kTooLong);
    }
    if (!value.group) {
      value.group = &startGroup({Formula::product(shape), 1}, value.wave);
      value.group->order = value.group->space.row();
      index = delinearize(value.group->order, shape);
    }
    add(root, *value.group, *index);
  }

  void settle(StoreOp store) {
    Facts value = factsOf(store.getValue());
    settleAnywhere(store, value);
    if (std::optional<StringRef> reason = store.getReason())
      value.group->endings.insert(*reason);
    int &wave = writes[store.getBuffer()].ready;
    wave = std::max(wave, value.wave + 1);
  }

  void settle(ScatterOp scatter) {
    const Writes before = writes.lookup(scatter.getBuffer());
    std::optional<Combine> commuting;
    if (scatter.getCollisions() == Collisions::atomic && scatter.getCombine() != Combine::set)
      commuting = scatter.getCombine();
    const int firstWave =
        std::max(commuting && commuting == before.commuting ? before.firstCommuting : before.ready,
                 firstWaveAfter(scatter.getAfter()));
    Facts value = meet(scatter, firstWave);
    if (needsOwnRows(scatter.getCollisions()))
      joinAlongAxis(scatter, value, Company::none);
    else
      settleAnywhere(scatter, value);
    writes[scatter.getBuffer()] = {std::max(before.ready, value.wave + 1), commuting, firstWave};
  }

  void add(Operation *root, Group &group, Formulas index) {
    group.roots.push_back(root);
    group.cone.absorb(cones.ofRoots.lookup(root));
    result.homes[root] = {&group, std::move(index)};
  }

  const GroupingRules &rules;
  const Cones &cones;
  Sizes sizes;
  Grouping result;
  DenseMap<Value, Facts> facts;
  DenseMap<Value, Writes> writes;
};

} // namespace

Grouping groupOps(ModuleOp module, const GroupingRules &rules, const Cones &cones) {
  return Grouper(module, rules, cones).finish();
}

} // namespace solder::fusion
