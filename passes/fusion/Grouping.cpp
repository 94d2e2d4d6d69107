// One sweep in dataflow order finds each value's stage, the number of kernels that must run before
// it can be computed. A value that uses a reduction of its own stage is tied to that reduction's
// group, and carries a formula that says which of the group's rows each element needs. Where ties
// conflict, the value moves to the next stage and reads the reduction from memory. Since a group
// only reads from earlier stages, no cycle can form.

#include "passes/fusion/Grouping.h"

#include "passes/fusion/CostModel.h"

using namespace mlir;
using namespace solder::expr;

namespace solder::fusion {
namespace {

constexpr StringLiteral kOtherRows = "a consumer needs the results of other rows";
constexpr StringLiteral kOtherShape = "a consumer's shape doesn't fit the rows and columns";
constexpr StringLiteral kCycle = "joining a consumer would form a cycle through a later kernel";
constexpr StringLiteral kParameters = "it would pass the kernel parameter limit";
constexpr StringLiteral kTooLong = "it would take too long to compile";
constexpr StringLiteral kRecompute = "recomputing a shared value costs more than storing it";
constexpr StringLiteral kTranspose = "a consumer transposes, which is faster on its own";
constexpr StringLiteral kSetting = "the settings keep its consumers apart";

struct Facts {
  int stage = 0;
  Group *group = nullptr;
  Formula row;
  /// Nothing but a store may join the group through this value.
  bool isClosed = false;
  Leaves leaves;
  int cost = 0; ///< At most.
  int reshapes = 0;
  /// The last reshape on the way here divides its index, and nothing has reordered that since.
  bool isSplit = false;
};

bool isPlainView(Value value) {
  auto view = value.getDefiningOp<ViewOp>();
  return view && !view.getPositions();
}

class Grouper {
public:
  Grouper(ModuleOp module, const GroupingRules &rules, const DenseSet<Value> &cuts)
      : module(module), rules(rules), sizes(module) {
    for (Operation &op : *module.getBody()) {
      if (auto store = dyn_cast<StoreOp>(op))
        settle(store, factsOf(store.getValue()), shapeOf(store.getValue()));
      else if (op.getNumResults() == 1 && isa<expr::TensorType>(op.getResult(0).getType()))
        visit(op.getResult(0), cuts.contains(op.getResult(0)));
    }
  }

  DenseSet<Value> findSharedValues() {
    return fusion::findSharedValues(module, result, sizes, [&](Value value) {
      auto known = facts.find(value);
      return known == facts.end() ? 0 : known->second.cost;
    });
  }

  Grouping finish() && {
    if (rules.fuse)
      mergeSiblings(result, sizes, rules);
    for (auto &[op, home] : result.homes)
      home.group = resolve(home.group);
    return std::move(result);
  }

private:
  void visit(Value value, bool isShared) {
    Operation *op = value.getDefiningOp();
    if (isa<LoadOp>(op) || isHostScalar(value)) {
      facts[value] = inMemory(value, 0);
    } else if (isPlainView(value)) {
      Value source = op->getOperand(0);
      Facts known = factsOf(source);
      if (factsOf(value).reshapes > maxReshapes(value))
        cut(source, kTooLong, /*throughViews=*/false);
      else if (!known.group && !rules.batchInvariant &&
               isWorthStoring(known.cost, cast<ViewOp>(op), sizes))
        cut(source, kRecompute);
    } else if (auto reduce = dyn_cast<ReduceOp>(op); reduce && !(rules.fuse && isNested(reduce))) {
      visitReduction(reduce);
    } else {
      Facts combined = combine(op, limitOperands(op));
      facts[value] = std::move(combined);
    }
    if (isShared)
      cut(value, kRecompute);
  }

  static Facts inMemory(Value value, int stage) {
    Facts read{.stage = stage, .cost = kReadCost};
    read.leaves.insert(value);
    return read;
  }

  /// What a new consumer finds. A view's facts are derived afresh, since its source may have been
  /// cut since.
  Facts factsOf(Value value) {
    if (stored.contains(value))
      return inMemory(value, result.homes[value.getDefiningOp()].group->stage + 1);
    if (!isPlainView(value)) {
      Facts known = facts[value];
      known.group = resolve(known.group);
      return known;
    }
    auto view = value.getDefiningOp<ViewOp>();
    Facts source = factsOf(view.getSource());
    Formulas index = view.getIndex();
    source.row = substitute(source.row, index);
    // Reshapes cancel one another, unless elements were reordered in between.
    Formulas shape = shapeOf(view);
    bool reorders = linearize(index, shapeOf(view.getSource())) != linearize(indexOf(shape), shape);
    source.reshapes += reorders && source.isSplit;
    source.isSplit = llvm::any_of(index, hasQuotient) || (source.isSplit && !reorders);
    return source;
  }

  static void untie(Facts &value, StringRef reason) {
    if (!value.group)
      return;
    value.group->endings.insert(reason);
    value.group = nullptr;
    value.row = 0;
    value.isClosed = false;
    ++value.stage;
  }

  /// An operand's facts, with its row formula in terms of the user's index.
  Facts factsOf(OpOperand &use) {
    Facts operand = factsOf(use.get());
    if (operand.isClosed)
      untie(operand, kSetting);
    if (!operand.group)
      return operand;
    Operation *user = use.getOwner();
    Formulas shape = shapeOf(user->getResult(0));
    // Stands for whatever the user's index doesn't determine.
    int unknown = int(shape.size());
    Formulas index = indexOf(shape);
    if (auto view = dyn_cast<ViewOp>(user); view && use.getOperandNumber() == 0)
      index = view.getIndex();
    if (auto concat = dyn_cast<ConcatOp>(user))
      index[concat.getAxis()] = Formula::variable(unknown, shapeOf(use.get())[concat.getAxis()]);
    if (auto reduce = dyn_cast<ReduceOp>(user))
      index = sourceIndex(reduce, index,
                          Formula::variable(unknown, Formula::product(reducedShape(reduce))));
    operand.row = substitute(operand.row, index);
    if (operand.row.uses(unknown))
      untie(operand, kOtherRows);
    return operand;
  }

  Facts combine(Operation *op, int cost) {
    auto operands =
        llvm::map_to_vector(op->getOpOperands(), [&](OpOperand &use) { return factsOf(use); });
    Facts own;
    for (const Facts &operand : operands) {
      own.stage = std::max(own.stage, operand.stage);
      own.leaves.set_union(operand.leaves);
      own.reshapes = std::max(own.reshapes, operand.reshapes);
      own.isSplit |= operand.isSplit;
    }
    own.cost = cost;

    for (Facts &operand : operands) {
      operand.group = resolve(operand.group);
      if (operand.stage < own.stage) {
        untie(operand, kCycle);
      } else if (operand.group && !own.group) {
        own.group = operand.group;
        own.row = operand.row;
      } else if (operand.group &&
                 (operand.row != own.row || !result.merge(*own.group, *operand.group))) {
        untie(operand, kOtherRows);
        untie(own, kOtherRows);
      }
    }
    return own;
  }

  /// Stores operands, the largest first, until `op` is small enough. Gives its cost.
  int limitOperands(Operation *op) {
    for (SmallVector<Value> open(op->getOperands());;) {
      Leaves leaves;
      int cost = costOf(op), stage = 0, computed = 0, chainedStage = -1;
      for (Value operand : llvm::SmallSetVector<Value, 4>(op->operand_begin(), op->operand_end())) {
        Facts known = factsOf(operand);
        leaves.set_union(known.leaves);
        cost += known.cost;
        stage = std::max(stage, known.stage);
        chainedStage = std::max(chainedStage, known.group ? known.stage : -1);
        computed += known.cost > kReadCost;
      }
      int limit = chainedStage == stage ? kMaxChainedCost : kMaxValueCost;
      cost *= repeatsOf(op);
      // The sum counts twice what two operands share, and what an earlier stage has since stored.
      if (computed > 1 || cost > limit)
        cost = result.costOf(op->getResult(0), stage);
      bool isWide = parametersOf(leaves) > kMaxValueParameters;
      if (open.empty() || (rules.fuse && !isWide && cost <= limit))
        return cost;
      auto *largest = std::ranges::max_element(open, {}, [&](Value x) { return factsOf(x).cost; });
      cut(*largest, !rules.fuse ? kSetting : isWide ? kParameters : kTooLong);
      open.erase(largest);
    }
  }

  void visitReduction(ReduceOp reduce) {
    if (!rules.fuse || !rules.fusesRead(reduce))
      cut(reduce.getSource(), kSetting);
    Facts source = factsOf(reduce->getOpOperand(0));
    Formulas shape = shapeOf(reduce);
    Space space{Formula::product(shape), Formula::product(reducedShape(reduce))};
    std::optional<Formulas> index;
    if (source.group && source.group->space == space)
      index = place(shape, source.row, {space.rows, 1});
    if (!index)
      untie(source, kOtherShape);
    else if (!result.admits(*source.group,
                            {.leaves = source.leaves, .folds = 1, .roots = {reduce}}))
      untie(source, kTooLong);
    if (!source.group) {
      index = delinearize(space.row(), shape);
      source.row = linearize(indexOf(shape), shape);
      source.group = &result.groups.emplace_back(Group{space, source.stage, result.groups.size()});
      source.group->order =
          linearize(sourceIndex(reduce, *index, space.column()), shapeOf(reduce.getSource()));
    }
    ++source.group->folds;
    result.folds.insert(reduce);
    add(reduce, *source.group, source, *index, shape);

    Facts own = inMemory(reduce, source.stage);
    own.group = source.group;
    own.row = source.row;
    own.isClosed = !rules.fuse || !rules.fusesWrite(reduce);
    facts[reduce] = std::move(own);
  }

  /// Makes later consumers read `value` from memory, unless it is there anyway or costs nothing.
  void cut(Value value, StringRef reason, bool throughViews = true) {
    while (throughViews && isPlainView(value) && !stored.contains(value))
      value = value.getDefiningOp()->getOperand(0);
    Operation *op = value.getDefiningOp();
    if (isa<LoadOp>(op) || op->getNumOperands() == 0 || result.homes.contains(op))
      return;
    settle(op, factsOf(value), shapeOf(value));
    result.homes[op].group->endings.insert(reason);
    stored.insert(value);
  }

  /// Finds a home for a store or a cut.
  void settle(Operation *root, Facts value, const Formulas &shape) {
    if (Group *group = value.group) {
      std::optional<Formulas> index = place(shape, value.row, {group->space.rows, 1});
      if (!index && !value.isClosed)
        index = place(shape, value.row, group->space);
      auto store = dyn_cast<StoreOp>(root);
      if (!index)
        untie(value, kOtherShape);
      else if (store && !rules.mayTransposeWrites &&
               result.isCrosswise(*group, store, *index, sizes))
        untie(value, kTranspose);
      else if (!result.admits(*group, {.leaves = value.leaves, .roots = {root}}))
        untie(value, kParameters);
      else
        return add(root, *group, value, *index, shape);
    }
    Group &group = result.groups.emplace_back(
        Group{{Formula::product(shape), 1}, value.stage, result.groups.size()});
    group.order = group.space.row();
    add(root, group, value, delinearize(group.order, shape), shape);
  }

  void add(Operation *root, Group &group, const Facts &value, Formulas index,
           const Formulas &shape) {
    group.roots.push_back(root);
    group.leaves.set_union(value.leaves);

    group.outputParameters += parametersOf(shape);
    result.homes[root] = {&group, std::move(index)};
  }

  ModuleOp module;
  const GroupingRules &rules;
  Sizes sizes;
  Grouping result;
  DenseMap<Value, Facts> facts;
  DenseSet<Value> stored;
};

} // namespace

Grouping groupOps(ModuleOp module, const GroupingRules &rules) {
  // What is shared among kernels only shows once there are kernels.
  Grouper first(module, rules, DenseSet<Value>());
  DenseSet<Value> cuts = first.findSharedValues();
  return cuts.empty() ? std::move(first).finish() : Grouper(module, rules, cuts).finish();
}

} // namespace solder::fusion
