#include "passes/emit/KernelBuilder.h"

#include "passes/analysis/FusionAnalysis.h"
#include "passes/emit/Instances.h"
#include "runtime/FaultRecord.h"

using namespace mlir;
using solder::kernel::ArgumentKind;

namespace solder {

KernelBuilder::KernelBuilder(expr::FusionOp fusion, StringRef name, Type indexType)
    : b(fusion.getLoc(), fusion),
      index(b, indexType, [this](const Formula &formula) { return size(formula); }),
      fusion(fusion) {
  function = func::FuncOp::create(b, name, b.getFunctionType({}, {}));
  if (std::optional<uint32_t> number = fusion.getNumber())
    function->setAttr(kernel::kFusionsAttr, b.getDenseI32ArrayAttr(int(*number)));
  if (ArrayAttr mechanisms = fusion.getMechanismsAttr())
    function->setAttr(kernel::kMechanismsAttr, mechanisms);
  if (ArrayAttr instances = fusion.getInstancesAttr())
    function->setAttr(kernel::kInstancesAttr, instances);
  b.setInsertionPointToStart(function.addEntryBlock());
}

Value insertArgument(func::FuncOp kernel, kernel::ArgumentAttr what, Type type) {
  unsigned position = kernel.getNumArguments();
  for (; position > 0; --position) {
    auto before =
        kernel.getArgAttrOfType<kernel::ArgumentAttr>(position - 1, kernel::kArgumentAttr);
    if (!before || before.getKind() <= what.getKind())
      break;
  }
  auto attributes = DictionaryAttr::get(kernel.getContext(), {{kernel::kArgumentAttr, what}});
  (void)kernel.insertArgument(position, type, attributes, kernel.getLoc());
  return kernel.getArgument(position);
}

Value KernelBuilder::argument(ArgumentKind kind, const Formula &value, Type type) {
  auto what = kernel::ArgumentAttr::get(b.getContext(), kind, value);
  Value &known = arguments[what];
  if (!known)
    known = insertArgument(function, what, type);
  return known;
}

Value KernelBuilder::buffer(Value exprBuffer) {
  auto op = exprBuffer.getDefiningOp<expr::BufferOp>();
  Type type = b.getType<kernel::BufferType>(op.getType().getElementType(), kernel::Space::global);
  auto pointer = cast<BlockArgument>(argument(argumentFor(op).getKind(), op.getIndex(), type));
  function.setArgAttr(pointer.getArgNumber(), kernel::kAlignmentAttr, op.getAlignmentAttr());
  return pointer;
}

Value KernelBuilder::errorFlag() {
  return argument(ArgumentKind::error_flag, 0,
                  b.getType<kernel::BufferType>(b.getI64Type(), kernel::Space::global));
}

Scalar faultHead(const Scalar &bound, Value site) {
  using runtime::FaultRecord;
  const auto number = [&](int64_t x) { return Scalar::integer(bound.builder(), bound.type(), x); };
  const Scalar clamped = maximum(minimum(bound, number(FaultRecord::kLargestBound)),
                                 number(~FaultRecord::kLargestBound));
  return clamped * number(int64_t(1) << FaultRecord::kTagBits) +
         (site ? bound.with(site) : number(FaultRecord::kNoSite));
}

Value KernelBuilder::scalar(expr::ScalarOp op) {
  Scalar slot(b, argument(argumentFor(op).getKind(), op.getIndex(), b.getI64Type()));
  return slot.to(b.getIntegerType(op.getType().getIntOrFloatBitWidth())).bitcast(op.getType());
}

Value KernelBuilder::size(const Formula &formula) {
  if (formula.isConstant())
    return Scalar::integer(b, b.getI64Type(), formula.constantTerm());
  return argument(ArgumentKind::size, formula, b.getI64Type());
}

void KernelBuilder::finish(const Formula &blocks, int threads, int cluster, int resident) {
  func::ReturnOp::create(b);
  function->setAttr(kernel::kLaunchAttr,
                    kernel::LaunchAttr::get(b.getContext(), blocks, threads, cluster, resident));
  fusion.erase();
}

void noteMechanism(Operation *op, StringRef name) {
  while (!isa<func::FuncOp, expr::FusionOp>(op))
    op = op->getParentOp();
  auto fusion = dyn_cast<expr::FusionOp>(op);
  StringRef key =
      fusion ? fusion.getMechanismsAttrName().strref() : StringRef(kernel::kMechanismsAttr);
  SmallVector<Attribute> names;
  if (auto known = op->getAttrOfType<ArrayAttr>(key))
    names.assign(known.getValue());
  auto added = StringAttr::get(op->getContext(), name);
  if (!llvm::is_contained(names, added))
    names.push_back(added);
  op->setAttr(key, ArrayAttr::get(op->getContext(), names));
}

Type indexTypeFor(expr::FusionOp fusion, Sizes &sizes, bool countsPoints) {
  // Idle threads of the last tile run past the end.
  constexpr int64_t kLimit = INT32_MAX - (int64_t(1) << 26);
  expr::Formulas bounds = {fusion.getRows(), fusion.getColumns()};
  if (countsPoints)
    bounds.push_back(fusion.getRows() * fusion.getColumns());
  auto add = [&](const Formula &formula) {
    for (const Formula &bound : {formula.upperBound(), formula.lowerBound() * -1})
      if (!(bound * -1).isNonNegative() && !llvm::is_contained(bounds, bound))
        bounds.push_back(bound);
  };
  for (Operation &op : *fusion.getBody()) {
    for (const Formula &formula : formulasOf(&op)) {
      add(formula);
      // Accesses and comparisons compute this part alone.
      add(formula - formula.constantTerm());
      formula.walk([&](const Atom &atom) {
        if (atom.kind == Atom::Kind::quotient && atom.variables != 0) {
          add(atom.lhs);
          add(atom.rhs);
        }
      });
    }
  }
  bool fits = llvm::all_of(bounds, [&](const Formula &x) { return sizes.atMost(x, kLimit); });
  return IntegerType::get(fusion.getContext(), fits ? 32 : 64);
}

} // namespace solder
