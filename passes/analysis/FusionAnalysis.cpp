#include "passes/analysis/FusionAnalysis.h"

#include "passes/analysis/Combiner.h"

#include <llvm/ADT/TypeSwitch.h>

using namespace mlir;
using namespace solder::expr;

namespace solder {
namespace {

bool dependsOnOrder(Operation &op) {
  if (auto update = dyn_cast<UpdateOp>(op))
    return needsOwnRows(update.getCollisions());
  StringRef dialect = op.getName().getDialectNamespace();
  return dialect != "arith" && dialect != "math" && !isa<OrderFree, FoldOp>(op);
}

} // namespace

LogicalResult checkEmittable(FusionOp fusion) {
  for (Operation &op : *fusion.getBody()) {
    if (dependsOnOrder(op) && !isa<PrefixOp, ArrangeOp, UpdateOp, StepOp, DotOp>(op))
      return op.emitOpError("may depend on the order of the points, which no emitter keeps");
    auto fold = dyn_cast<FoldOp>(op);
    if (!fold)
      continue;
    const Combiner &combiner = Combiner::of(fold.getKind());
    if (!llvm::equal(fold.getResultTypes(), combiner.resultTypes(fold.getValue().getType())))
      return op.emitOpError("has other result types than its combiner");
    if (combiner.needsWeights() != bool(fold.getWeight()))
      return op.emitOpError("must have a weight just if its combiner takes one");
  }
  return success();
}

SmallVector<Value, 2> inputsOf(Operation *sink) {
  return llvm::filter_to_vector<2>(sink->getOperands(),
                                   [](Value x) { return !isa<BufferType>(x.getType()); });
}

Formulas formulasOf(Operation *op) {
  if (auto update = dyn_cast<UpdateOp>(op))
    return {update.getPoint(), update.getAddress()};
  if (auto read = dyn_cast<ReadOp>(op)) {
    Formulas formulas = read.getGuards();
    formulas.push_back(read.getAddress());
    return formulas;
  }
  if (auto eval = dyn_cast<EvalOp>(op))
    return {eval.getFormula()};
  if (isa<WriteOp, AccumulateOp>(op))
    return {cast<FormulaAttr>(*op->getInherentAttr("address")).getValue()};
  return {};
}

BufferOp createTemporary(ModuleOp module, Type element, const Formula &size) {
  // Each goes to the top of the module, so the first one there has the highest number.
  auto newest = llvm::find_if(module.getOps<BufferOp>(),
                              [](BufferOp x) { return x.getRole() == Role::temporary; });
  unsigned index = newest == module.getOps<BufferOp>().end() ? 0 : (*newest).getIndex() + 1;
  auto b = OpBuilder::atBlockBegin(module.getBody());
  return BufferOp::create(b, module.getLoc(), b.getType<BufferType>(element), Role::temporary,
                          index, size, /*alignment=*/16, nullptr, nullptr, false, false);
}

void eraseDeadOps(FusionOp fusion) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*fusion.getBody())))
    if (isOpTriviallyDead(&op))
      op.erase();
}

FusionAnalysis::FusionAnalysis(FusionOp fusion, const Sizes &sizes) : fusion(fusion), sizes(sizes) {
  // Sizes that are small now may be large on the next call.
  constexpr int64_t kTypicalSize = 1024;
  int64_t heaviest = 0;
  for (Operation &op : *fusion.getBody()) {
    Dependence own;
    for (Value operand : op.getOperands()) {
      Dependence other = of(operand);
      own = {own.row || other.row, own.column || other.column, std::max(own.phase, other.phase)};
    }
    Formulas formulas = formulasOf(&op);
    for (const Formula &formula : formulas) {
      own.row |= formula.uses(FusionOp::kRow);
      own.column |= formula.uses(FusionOp::kColumn);
    }
    if (isa<PrefixOp, ArrangeOp, DotOp>(op))
      own.row = own.column = true;
    own.column |= isa<StepOp>(op);
    dependences[&op] = own;

    llvm::TypeSwitch<Operation *>(&op)
        .Case([&](FoldOp fold) { folds.push_back(fold); })
        .Case([&](PrefixOp prefix) { prefixes.push_back(prefix); })
        .Case([&](ArrangeOp sort) { arrangements.push_back(sort); })
        .Case([&](DotOp inner) { dot = inner; })
        .Case([&](UpdateOp update) { updates.push_back(update); });
    if (isa<WriteOp, UpdateOp, AccumulateOp, ReportOp>(op))
      sinks.push_back(&op);
    if (bool isWrite = isa<WriteOp>(op); isWrite || isa<ReadOp>(op)) {
      auto buffer = op.getOperand(isWrite ? 1 : 0).getDefiningOp<BufferOp>();
      int bytes = bytesOf(buffer.getType().getElementType());
      Formula points = (own.row ? fusion.getRows() : 1) * (own.column ? fusion.getColumns() : 1);
      int64_t traffic = std::min({sizes.hint(points, kTypicalSize), INT64_MAX / 1024,
                                  sizes.hint(buffer.getSize(), kTypicalSize)}) *
                        bytes;
      accesses.push_back({&op, buffer, formulas.back(), bytes, isWrite, traffic, false});
      heaviest = std::max(heaviest, traffic);
    }
  }
  for (Access &access : accesses)
    access.isHeavy = access.traffic * 10 >= heaviest;
}

bool FusionAnalysis::isOrdered() const {
  return llvm::any_of(*FusionOp(fusion).getBody(), dependsOnOrder);
}

Dependence FusionAnalysis::of(Value value) const {
  Operation *op = value.getDefiningOp();
  return isa<FoldOp, ArrangeOp>(op) ? Dependence{true, isa<ArrangeOp>(op), of(op).phase + 1}
                                    : of(op);
}

SmallVector<Operation *> FusionAnalysis::coneOf(ArrayRef<Operation *> roots) const {
  DenseSet<Operation *> needed;
  auto need = [&](Operation *user) {
    for (Value operand : user->getOperands())
      needed.insert(operand.getDefiningOp());
  };
  llvm::for_each(roots, need);
  SmallVector<Operation *> cone;
  for (Operation &op : llvm::reverse(*FusionOp(fusion).getBody())) {
    if (needed.contains(&op) && !isa<FoldOp, ArrangeOp>(op)) {
      cone.push_back(&op);
      need(&op);
    }
  }
  std::ranges::reverse(cone);
  return cone;
}

int64_t FusionAnalysis::addressAt(const Access &access, int variable, const Formula &value) const {
  Formula address = access.address.substitute([&](const Atom &atom) -> std::optional<Formula> {
    if (atom.kind != Atom::Kind::variable)
      return std::nullopt;
    return atom.id == variable ? value : Formula(0);
  });
  return sizes.hint(address, /*floor=*/2);
}

SmallVector<Digit> FusionAnalysis::digitsOf(int variable) const {
  FusionOp op = fusion;
  Formula whole = variable == FusionOp::kRow ? op.row() : op.column();
  Formula total = variable == FusionOp::kRow ? op.getRows() : op.getColumns();
  Formulas weights;
  for (const Access &access : accesses) {
    access.address.walk([&](const Atom &atom) {
      if (atom.kind == Atom::Kind::quotient && atom.lhs == whole &&
          !llvm::is_contained(weights, atom.rhs))
        weights.push_back(atom.rhs);
    });
  }
  llvm::sort(weights, [&](const Formula &a, const Formula &b) {
    return sizes.hint(a, 2) < sizes.hint(b, 2);
  });
  SmallVector<Digit> digits;
  Formula weight = 1;
  for (const Formula &next : weights) {
    if (auto extent = next.exactDiv(weight); extent && total.exactDiv(next)) {
      digits.push_back({weight, *extent});
      weight = next;
    }
  }
  digits.push_back({weight, total.exactDiv(weight).value_or(total)});
  return digits;
}

} // namespace solder
