#include "passes/Passes.h"
#include "passes/analysis/FusionAnalysis.h"
#include "passes/emit/Instances.h"
#include "passes/emit/Repeats.h"

using namespace mlir;
using namespace solder::kernel;

namespace solder {
#define GEN_PASS_DEF_EXPANDREPEATS
#include "passes/Passes.h.inc"
namespace {

class Expander {
public:
  explicit Expander(ModuleOp module) : module(module), originals(originalsIn(module)) {
    for (auto buffer : module.getOps<expr::BufferOp>())
      buffers[argumentFor(buffer)] = buffer;
  }

  LogicalResult expand(expr::RepeatOp repeat) {
    const Instances table(repeat.getArguments());
    // The temporaries that the original's kernels have among themselves.
    DenseMap<Attribute, ArgumentAttr> copies;
    bool isComplete = originals.contains(repeat.getId());
    const auto replace = [&](ArgumentAttr named) {
      if (const ArgumentAttr own = table.find(named, 0))
        return own;
      expr::BufferOp buffer = buffers.lookup(named);
      if (!buffer || buffer.getRole() != expr::Role::temporary) {
        isComplete = false;
        return named;
      }
      ArgumentAttr &copy = copies[named];
      if (!copy)
        copy = argumentFor(createTemporary(module, expr::storedIn(buffer), buffer.getSize()));
      return copy;
    };

    OpBuilder b(repeat);
    for (Operation *op : originals.lookup(repeat.getId())) {
      auto kernel = dyn_cast<func::FuncOp>(op);
      if (!kernel)
        return repeat.emitOpError("needs its original as kernels");
      const func::FuncOp launch =
          launchAgain(b, kernel, kernel.getName() + "_" + Twine(++launches), replace);
      if (auto numbers = kernel->getAttrOfType<DenseI32ArrayAttr>(kFusionsAttr))
        launch->setAttr(kFusionsAttr, b.getDenseI32ArrayAttr(
                                          llvm::map_to_vector(numbers.asArrayRef(), [&](int x) {
                                            return x + int(repeat.getRenumbering());
                                          })));
    }
    if (!isComplete)
      return repeat.emitOpError("lacks its original, or one of that one's arguments");
    return success();
  }

private:
  ModuleOp module;
  DenseMap<unsigned, SmallVector<Operation *>> originals;
  DenseMap<Attribute, expr::BufferOp> buffers;
  int launches = 0;
};

struct ExpandRepeats : impl::ExpandRepeatsBase<ExpandRepeats> {
  void runOnOperation() override {
    Expander expander(getOperation());
    for (Operation &op : llvm::make_early_inc_range(*getOperation().getBody())) {
      if (auto repeat = dyn_cast<expr::RepeatOp>(op); repeat && failed(expander.expand(repeat)))
        return signalPassFailure();
      if (isa<expr::RepeatOp, expr::BeginOriginalOp, expr::EndOriginalOp>(op))
        op.erase();
    }
  }
};

} // namespace
} // namespace solder
