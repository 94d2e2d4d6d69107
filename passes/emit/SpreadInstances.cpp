#include "passes/Passes.h"
#include "passes/analysis/FusionAnalysis.h"
#include "passes/emit/Instances.h"
#include "passes/emit/KernelBuilder.h"

#include <mlir/Dialect/SCF/IR/SCF.h>

using namespace mlir;
using namespace solder::kernel;

namespace solder {
#define GEN_PASS_DEF_SPREADINSTANCES
#include "passes/Passes.h.inc"
namespace {

/// The temporaries that a fusion's kernels have among themselves. Each instance gets its own.
class PrivateTemporaries {
public:
  explicit PrivateTemporaries(ModuleOp module) : module(module) {
    for (auto buffer : module.getOps<expr::BufferOp>())
      originals[argumentFor(buffer)] = buffer;
  }

  ArgumentAttr copyFor(ArgumentAttr named, const Instances &instances, size_t instance) {
    ArgumentAttr &copy = copies[{named, instance}];
    expr::BufferOp original = originals.at(named);
    if (!copy)
      copy = argumentFor(createTemporary(module, original.getType().getElementType(),
                                         instances.resolve(original.getSize(), instance)));
    return copy;
  }

private:
  ModuleOp module;
  DenseMap<Attribute, expr::BufferOp> originals;
  DenseMap<std::pair<Attribute, size_t>, ArgumentAttr> copies;
};

/// Puts a search for the block's instance before the body, which then takes what that has found.
class Spreader {
public:
  Spreader(func::FuncOp kernel, PrivateTemporaries &temporaries)
      : kernel(kernel), instances(cast<ArrayAttr>(kernel->removeAttr(kInstancesAttr))),
        temporaries(temporaries), b(Emitter::atBlockBegin(kernel.getLoc(), &kernel.front())) {}

  void run() {
    auto launch = kernel->getAttrOfType<LaunchAttr>(kLaunchAttr);
    for (size_t instance = 0; instance < instances.size(); ++instance)
      starts.push_back(starts.back() + instances.resolve(launch.getBlocks(), instance));
    for (BlockArgument argument : kernel.getArguments())
      named.push_back(
          kernel.getArgAttrOfType<ArgumentAttr>(argument.getArgNumber(), kArgumentAttr));
    SmallVector<BlockIdOp> ids;
    kernel.walk([&](BlockIdOp id) { ids.push_back(id); });

    const Scalar block(b, BlockIdOp::create(b), /*isUnsigned=*/true);
    const SmallVector<Value> found = search(block, 0, instances.size());
    const Value own = block - block.with(found.back());
    for (BlockIdOp id : ids) {
      id.replaceAllUsesWith(own);
      id.erase();
    }
    for (auto [argument, value] : llvm::zip(kernel.getArguments(), ArrayRef(found).drop_back()))
      argument.replaceAllUsesWith(value);
    kernel.front().eraseArguments(0, named.size());
    kernel.setType(b.getFunctionType(kernel.front().getArgumentTypes(), {}));
    kernel.setAllArgAttrs(attributes);
    kernel->setAttr(kLaunchAttr, b.getAttr<LaunchAttr>(starts.back(), launch.getThreads(),
                                                       launch.getCluster(), launch.getResident()));
    noteMechanism(kernel, "one body for " + std::to_string(instances.size()) + " tensors");
  }

private:
  /// The arguments of whichever of these instances has the block, and then its first block.
  SmallVector<Value> search(const Scalar &block, size_t first, size_t end) {
    auto startOf = [&](size_t instance) {
      return block.like(double(starts[instance].constantTerm()));
    };
    if (end - first == 1) {
      SmallVector<Value> values;
      for (size_t i = 0; i < named.size(); ++i)
        values.push_back(argumentOf(i, first));
      values.push_back(startOf(first));
      return values;
    }
    const size_t middle = (first + end) / 2;
    SmallVector<Type> types(TypeRange(kernel.getArguments().take_front(named.size())));
    types.push_back(block.type());
    auto branch = scf::IfOp::create(b, types, block < startOf(middle), /*withElseRegion=*/true);
    const OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(branch.thenBlock());
    scf::YieldOp::create(b, search(block, first, middle));
    b.setInsertionPointToStart(branch.elseBlock());
    scf::YieldOp::create(b, search(block, middle, end));
    return branch.getResults();
  }

  Value argumentOf(size_t position, size_t instance) {
    const ArgumentAttr general = named[position];
    const Type type = kernel.getArgument(position).getType();
    ArgumentAttr own = instances.find(general, instance);
    if (!own && general.getKind() == ArgumentKind::temporary)
      own = temporaries.copyFor(general, instances, instance);
    else if (!own)
      own = b.getAttr<ArgumentAttr>(general.getKind(),
                                    instances.resolve(general.getValue(), instance));
    if (own.getKind() == ArgumentKind::size && own.getValue().isConstant())
      return Scalar::integer(b, type, own.getValue().constantTerm());
    Value &known = added[own];
    if (!known || own.getKind() == ArgumentKind::workspace ||
        own.getKind() == ArgumentKind::zeroed_workspace) {
      NamedAttrList all(kernel.getArgAttrDict(position));
      all.set(kArgumentAttr, own);
      attributes.push_back(all.getDictionary(b.getContext()));
      known = kernel.front().addArgument(type, b.getLoc());
    }
    return known;
  }

  func::FuncOp kernel;
  const Instances instances;
  PrivateTemporaries &temporaries;
  Emitter b;
  expr::Formulas starts = {0};
  /// The arguments that the kernel had, and those that it gets.
  SmallVector<ArgumentAttr> named;
  DenseMap<Attribute, Value> added;
  SmallVector<DictionaryAttr> attributes;
};

struct SpreadInstances : impl::SpreadInstancesBase<SpreadInstances> {
  void runOnOperation() override {
    PrivateTemporaries temporaries(getOperation());
    for (auto kernel : getOperation().getOps<func::FuncOp>()) {
      auto table = kernel->getAttrOfType<ArrayAttr>(kInstancesAttr);
      if (!table)
        continue;
      Sizes(getOperation()).dropGuards([instances = Instances(table)](const Formula &guard) {
        return instances.resolve(guard, 0) != guard;
      });
      Spreader(kernel, temporaries).run();
    }
  }
};

} // namespace
} // namespace solder
