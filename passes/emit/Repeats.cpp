#include "passes/emit/Repeats.h"

using namespace mlir;
using namespace solder::kernel;

namespace solder {

DenseMap<unsigned, SmallVector<Operation *>> originalsIn(ModuleOp module) {
  DenseMap<unsigned, SmallVector<Operation *>> originals;
  for (auto begin : module.getOps<expr::BeginOriginalOp>())
    for (Operation *op = begin->getNextNode(); op && !isa<expr::EndOriginalOp>(op);
         op = op->getNextNode())
      originals[begin.getId()].push_back(op);
  return originals;
}

ArgumentAttr roleOf(func::FuncOp launch, unsigned position) {
  return launch.getArgAttrOfType<ArgumentAttr>(position, kArgumentAttr);
}

StringRef entryOf(func::FuncOp launch) {
  auto code = launch->getAttrOfType<StringAttr>(kCodeAttr);
  return code ? code.getValue() : launch.getName();
}

DenseMap<Operation *, func::FuncOp> kernelsOfLaunches(ModuleOp module) {
  const SymbolTable symbols(module);
  DenseMap<Operation *, func::FuncOp> kernels;
  for (auto launch : module.getOps<func::FuncOp>())
    kernels[launch] = symbols.lookup<func::FuncOp>(entryOf(launch));
  return kernels;
}

func::FuncOp launchAgain(OpBuilder &b, func::FuncOp kernel, const Twine &name,
                         function_ref<ArgumentAttr(ArgumentAttr)> replace) {
  func::FuncOp launch = b.cloneWithoutRegions(kernel);
  launch.setName(name.str());
  launch.setPrivate();
  launch->setAttr(kCodeAttr, kernel.getNameAttr());
  SmallVector<DictionaryAttr> arguments;
  for (unsigned i = 0; i < kernel.getNumArguments(); ++i) {
    NamedAttrList attributes(kernel.getArgAttrDict(i));
    if (const ArgumentAttr role = roleOf(kernel, i); isReplaceable(role))
      attributes.set(kArgumentAttr, replace(role));
    arguments.push_back(attributes.getDictionary(b.getContext()));
  }
  launch.setAllArgAttrs(arguments);
  return launch;
}

void eraseRepeatedLaunches(ModuleOp module) {
  for (auto launch : llvm::make_early_inc_range(module.getOps<func::FuncOp>()))
    if (launch->hasAttr(kCodeAttr))
      launch.erase();
}

} // namespace solder
