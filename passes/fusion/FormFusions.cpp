#include "passes/Passes.h"
#include "passes/fusion/BodyBuilder.h"
#include "passes/support/FusionAnalysis.h"

using namespace mlir;
using namespace solder::expr;

namespace solder {
#define GEN_PASS_DEF_FORMFUSIONS
#include "passes/Passes.h.inc"
namespace {

using namespace fusion;

struct FormFusions : impl::FormFusionsBase<FormFusions> {
  using FormFusionsBase::FormFusionsBase;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (!llvm::is_contained({"always", "not-last-axis", "never"}, StringRef(writeBlock))) {
      module.emitError("write-block must be always, not-last-axis or never");
      return signalPassFailure();
    }
    Grouping grouping = groupOps(module, rules());
    SmallVector<Group *> groups;
    for (Group &group : grouping.groups)
      if (!group.mergedInto)
        groups.push_back(&group);
    std::ranges::sort(groups, {}, [](Group *x) { return std::pair(x->stage, x->number); });

    // Consumers first: a value is stored only once some fusion turns out to read it.
    Temporaries temporaries(module);
    auto b = OpBuilder::atBlockEnd(module.getBody());
    for (Group *group : llvm::reverse(groups)) {
      auto roots = llvm::filter_to_vector(group->roots, [&](Operation *root) {
        return isa<StoreOp>(root) || temporaries.find(root->getResult(0));
      });
      if (roots.empty())
        continue;
      if (group->endings.empty())
        group->endings.insert("only outputs remain");
      auto fusion =
          FusionOp::create(b, roots.front()->getLoc(), group->space.rows, group->space.columns,
                           b.getStrArrayAttr(group->endings.getArrayRef()));
      b.setInsertionPoint(fusion);
      BodyBuilder body(fusion, *group, grouping, temporaries);
      for (Operation *root : roots)
        body.write(root);
      eraseDeadOps(fusion);
    }
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*module.getBody())))
      if (isa<LoadOp, StoreOp, MapOp, ViewOp, ConcatOp, ReduceOp>(op))
        op.erase();
  }

  GroupingRules rules() {
    auto fusesRead = [this](ReduceOp reduce) {
      auto location = dyn_cast<FileLineColLoc>(reduce.getLoc());
      return !location || !llvm::is_contained(unfused, int(location.getLine()));
    };
    auto fusesWrite = [this, fusesRead](ReduceOp reduce) {
      bool isLast =
          llvm::is_contained(reduce.getAxes(), int(shapeOf(reduce.getSource()).size()) - 1);
      return fusesRead(reduce) &&
             (writeBlock == "always" || (writeBlock == "not-last-axis" && !isLast));
    };
    return {{fuse, targetOf(getOperation()).kind != runtime::Target::Kind::cpu, batchInvariant},
            fusesRead,
            fusesWrite};
  }
};

} // namespace
} // namespace solder
