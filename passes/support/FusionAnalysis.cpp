#include "passes/support/FusionAnalysis.h"

using namespace mlir;
using namespace solder::expr;

namespace solder {

Formulas formulasOf(Operation *op) {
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
                          index, size, /*alignment=*/16, nullptr, nullptr);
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
    dependences[&op] = own;

    if (auto fold = dyn_cast<FoldOp>(op))
      folds.push_back(fold);
    if (isa<WriteOp, AccumulateOp, ReportOp>(op))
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

Dependence FusionAnalysis::of(Value value) const {
  Operation *op = value.getDefiningOp();
  return isa<FoldOp>(op) ? Dependence{true, false, of(op).phase + 1} : of(op);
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
    if (needed.contains(&op) && !isa<FoldOp>(op)) {
      cone.push_back(&op);
      need(&op);
    }
  }
  std::ranges::reverse(cone);
  return cone;
}

int64_t FusionAnalysis::strideOf(const Access &access, int variable, const Formula &step) const {
  auto at = [&](const Formula &value) {
    return sizes.hint(access.address.substitute([&](const Atom &atom) -> std::optional<Formula> {
      if (atom.kind != Atom::Kind::variable)
        return std::nullopt;
      return atom.id == variable ? value : Formula(0);
    }),
                      /*floor=*/2);
  };
  return at(step) - at(0);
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
