#include "passes/Passes.h"
#include "passes/analysis/FusionAnalysis.h"
#include "passes/fusion/BodyBuilder.h"
#include "passes/fusion/Cuts.h"
#include "passes/fusion/Endings.h"
#include "passes/fusion/ForcedCuts.h"
#include "passes/fusion/Limits.h"
#include "passes/fusion/Siblings.h"

using namespace mlir;
using namespace solder::expr;

namespace solder {
#define GEN_PASS_DEF_FORMFUSIONS
#include "passes/Passes.h.inc"
namespace {

using namespace fusion;

/// Grouping recomputes values and lays them out in any order, but for the roots that it knows.
LogicalResult checkGroupable(Operation &op) {
  if (!isa<BufferOp, LoadOp, StoreOp, ScatterOp>(op) && !BodyBuilder::canCompute(&op))
    return op.emitOpError("is not an op that can be fused");
  return success();
}

bool isTemporary(Operation *op) {
  auto buffer = dyn_cast<BufferOp>(op);
  return buffer && buffer.getRole() == Role::temporary;
}

/// Whether a row is broken into runs that fill no CPU vector, as a pooling window is. Its last axis
/// must be reduced.
bool hasShortRuns(ReduceOp reduce) {
  constexpr int64_t kLanes = 8;
  Formulas shape = shapeOf(reduce.getSource());
  Formula run = 1;
  for (int axis = int(shape.size()) - 1; llvm::is_contained(reduce.getAxes(), axis); --axis)
    run = run * shape[axis];
  return run != Formula::product(reduce.getReducedShape()) && run != 1 &&
         run.asConstant().value_or(kLanes) < kLanes;
}

/// A row can be split among workers only if one scan is all that its kernel does along it.
Company companyOf(AlongAxis op, Sizes &sizes, const runtime::Target &target, bool batchInvariant) {
  if (auto sort = dyn_cast<SortOp>(*op))
    return sort.getDigit() ? Company::noOtherFold : Company::noOtherSort;
  constexpr int64_t kLongRow = 1 << 15, kLongCpuRow = 1 << 18, kCpuTasks = 16, kRowsAbreast = 32;
  const bool isCpu = target.kind == runtime::Target::Kind::cpu;
  Formulas others = shapeOf(op->getResult(0));
  const Formula length = std::exchange(others[op.getAxis()], 1);
  // Along an outer axis, one worker takes several neighbouring rows.
  const int64_t abreast =
      Formula::product(std::span(others).subspan(op.getAxis())) == 1 ? 1 : kRowsAbreast;
  const bool isSplit =
      !sizes.atMost(length, (isCpu ? kLongCpuRow : kLongRow) / abreast) &&
      (batchInvariant || sizes.atMost(Formula::product(others),
                                      abreast * (isCpu ? kCpuTasks : target.multiprocessors) - 1));
  return isSplit ? Company::noOtherFold : Company::any;
}

struct FormFusions : impl::FormFusionsBase<FormFusions> {
  using FormFusionsBase::FormFusionsBase;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (!llvm::is_contained({"always", "not-last-axis", "never"}, StringRef(writeBlock))) {
      module.emitError("write-block must be always, not-last-axis or never");
      return signalPassFailure();
    }
    if (llvm::any_of(*module.getBody(), [](Operation &op) { return failed(checkGroupable(op)); }))
      return signalPassFailure();
    numbers.clear();
    for (ReduceOp reduce : module.getOps<ReduceOp>())
      numbers.try_emplace(reduce, int(numbers.size()));

    GroupingRules rules = chooseRules();
    for (TensorOp op : module.getOps<TensorOp>())
      if (fuse ? rules.folds.contains(op) && isUnfused(op) : !plainViewOf(op->getResult(0)))
        storeOperands(op, rules.folds);
    if (fuse && !batchInvariant && targetOf(module).kind != runtime::Target::Kind::cpu) {
      storeNormedFactors(module, rules.folds);
      storeAwkwardOperands(module);
    }
    limitReshapes(module, rules.folds);
    Cones cones = fuse ? placeCuts(module, rules) : Cones();
    Grouping grouping = groupOps(module, rules, cones);
    if (fuse)
      mergeSiblings(grouping, Sizes(module), rules);
    buildFusions(grouping);
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*module.getBody())))
      if (isa<LoadOp, StoreOp, ScatterOp, TensorOp>(op) || (isTemporary(&op) && op.use_empty()))
        op.erase();
  }

  bool isUnfused(Operation *op) const {
    return isa<ReduceOp>(op) && llvm::is_contained(unfused, numbers.at(op));
  }

  GroupingRules chooseRules() {
    bool isCpu = targetOf(getOperation()).kind == runtime::Target::Kind::cpu;
    GroupingRules rules{{fuse, !isCpu, batchInvariant}};
    for (TensorOp op : getOperation().getOps<TensorOp>())
      if (auto reduce = dyn_cast<ReduceOp>(*op);
          reduce ? !fuse || !isNested(reduce) : op.isOrdered())
        rules.folds.insert(op);
    rules.whyClosed = [this, isCpu](Operation *op) -> StringRef {
      bool isLast =
          llvm::is_contained(columnAxesOf(op), int(shapeOf(op->getOperand(0)).size()) - 1);
      if (!fuse || isUnfused(op) || writeBlock == "never" ||
          (writeBlock == "not-last-axis" && isLast))
        return kSetting;
      auto reduce = dyn_cast<ReduceOp>(op);
      return isCpu && isLast && reduce && hasShortRuns(reduce) ? StringRef(kShortRuns) : "";
    };
    rules.companyOf = [this, sizes = Sizes(getOperation()),
                       target = targetOf(getOperation())](AlongAxis op) mutable {
      return companyOf(op, sizes, target, batchInvariant);
    };
    return rules;
  }

  /// Consumers come first: a temporary is written only once some fusion turns out to read it.
  void buildFusions(Grouping &grouping) {
    ModuleOp module = getOperation();
    SmallVector<Group *> groups;
    for (Group &group : grouping.groups)
      if (!group.mergedInto)
        groups.push_back(&group);
    std::ranges::sort(groups, {}, [](Group *x) { return std::pair(x->wave, x->number); });
    Demands::Order order;
    for (Operation &op : *module.getBody())
      order.try_emplace(&op, int(order.size()));

    // A gather along an axis of one element never uses its positions, but they must be checked.
    DenseSet<Value> positions;
    auto isWanted = [&](Value buffer) {
      return buffer && (!isTemporary(buffer.getDefiningOp()) || positions.contains(buffer) ||
                        llvm::any_of(buffer.getUsers(), llvm::IsaPred<ReadOp>));
    };
    Temporaries temporaries(module);
    auto b = OpBuilder::atBlockEnd(module.getBody());
    for (Group *group : llvm::reverse(groups)) {
      auto roots = llvm::filter_to_vector(group->roots, [&](Operation *root) {
        if (auto store = dyn_cast<StoreOp>(root))
          return isWanted(store.getBuffer());
        if (auto scatter = dyn_cast<ScatterOp>(root))
          return isWanted(scatter.getBuffer());
        return llvm::any_of(root->getResults(),
                            [&](Value x) { return isWanted(temporaries.find(x)); });
      });
      if (roots.empty())
        continue;
      if (group->endings.empty())
        group->endings.insert(kOutputs);
      auto fusion = FusionOp::create(b, roots.front()->getLoc(), group->space.rows,
                                     group->space.columns, group->endings.getArrayRef());
      SmallVector<int> reductions;
      for (Operation *root : group->roots)
        if (isa<ReduceOp>(root))
          reductions.push_back(numbers.at(root));
      if (!reductions.empty())
        fusion.setReductions(reductions);
      b.setInsertionPoint(fusion);
      BodyBuilder(fusion, *group, grouping, order, temporaries).write(roots);
      for (ReadOp read : fusion.getOps<ReadOp>())
        if (read.getType().isInteger(64))
          positions.insert(read.getBuffer());
      eraseDeadOps(fusion);
    }
  }

  /// Each reduction's place among the module's.
  DenseMap<Operation *, int> numbers;
};

} // namespace
} // namespace solder
