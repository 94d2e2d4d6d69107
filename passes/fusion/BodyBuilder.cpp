#include "passes/fusion/BodyBuilder.h"

#include "passes/support/Combiner.h"
#include "passes/support/FusionAnalysis.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/IR/IRMapping.h>

using namespace mlir;
using namespace solder::expr;

namespace solder::fusion {
namespace {

Type storedIn(Value buffer) { return cast<BufferType>(buffer.getType()).getElementType(); }

/// Adds `formula >= 0` to `guards`. False if that can never hold.
bool addGuard(Formulas &guards, const Formula &formula) {
  if (!formula.isNonNegative() && !llvm::is_contained(guards, formula))
    guards.push_back(formula);
  return !(formula * -1 - 1).isNonNegative();
}

/// The FMA for a sum with a product that was marked to contract, if `op` is one.
Value contracted(Emitter &b, Operation &op, const IRMapping &mapping) {
  if (!isa<arith::AddFOp, arith::SubFOp>(op))
    return {};
  for (unsigned side : {0, 1}) {
    Operation *product = contractibleProduct(mapping.lookup(op.getOperand(side)));
    if (!product)
      continue;
    Scalar x(b, product->getOperand(0)), other(b, mapping.lookup(op.getOperand(1 - side)));
    if (Scalar &subtracted = side == 0 ? other : x; isa<arith::SubFOp>(op))
      subtracted = negate(subtracted);
    Value fma = multiplyAdd(x, {b, product->getOperand(1)}, other);
    fma.setLoc(b.getFusedLoc({op.getLoc(), product->getLoc()}));
    return fma;
  }
  return {};
}

} // namespace

Value Temporaries::require(Value tensor) {
  auto [entry, isNew] = buffers.try_emplace(tensor);
  if (!isNew)
    return entry->second;
  Builder b(module);
  Type type = elementOf(tensor).isInteger(1) ? b.getI8Type() : elementOf(tensor);
  // A value that was just rounded loses nothing in its narrow type.
  if (auto map = tensor.getDefiningOp<MapOp>())
    if (auto widening = map.getBody()->back().getOperand(0).getDefiningOp<arith::ExtFOp>())
      type = widening.getIn().getType();
  return entry->second = createTemporary(module, type, Formula::product(shapeOf(tensor)));
}

BodyBuilder::BodyBuilder(FusionOp fusion, const Group &group, const Grouping &grouping,
                         Temporaries &temporaries)
    : b(fusion.getLoc(), fusion.getContext()), group(group), grouping(grouping),
      temporaries(temporaries) {
  b.createBlock(&fusion.getRegion());
}

void BodyBuilder::write(Operation *root) {
  const Formulas &index = grouping.homes.at(root).index;
  auto store = dyn_cast<StoreOp>(root);
  Value tensor = store ? Value(store.getValue()) : root->getResult(0);
  Value buffer = store ? store.getBuffer() : temporaries.find(tensor);
  Value value = get({tensor, index, {}});
  b.setLoc(root->getLoc());
  auto widening = value.getDefiningOp<arith::ExtFOp>();
  value = widening && widening.getIn().getType() == storedIn(buffer)
              ? widening.getIn()
              : Value(Scalar(b, value).to(storedIn(buffer)));
  WriteOp::create(b, value, buffer,
                  store ? addressOf(index, store.getStrides()) : linearize(index, shapeOf(tensor)));
}

Value BodyBuilder::get(const Element &element) {
  if (auto found = known.find(element); found != known.end())
    return found->second;
  Location outer = b.getLoc();
  b.setLoc(element.tensor.getLoc());
  Value value = compute(element);
  b.setLoc(outer);
  return known[element] = value;
}

Value BodyBuilder::compute(const Element &element) {
  Operation *op = element.tensor.getDefiningOp();
  if (auto home = grouping.homes.find(op); home != grouping.homes.end()) {
    if (home->second.group->stage < group.stage)
      return read(temporaries.require(element.tensor),
                  linearize(element.index, shapeOf(element.tensor)), element);
  }
  if (auto load = dyn_cast<LoadOp>(op))
    return read(load.getBuffer(), addressOf(element.index, load.getStrides()), element);
  return llvm::TypeSwitch<Operation *, Value>(op).Case<MapOp, ViewOp, ConcatOp, ReduceOp>(
      [&](auto typed) { return compute(typed, element); });
}

Value BodyBuilder::compute(MapOp map, const Element &element) {
  IRMapping mapping;
  for (auto [input, argument] : llvm::zip(map.getInputs(), map.getBody()->getArguments()))
    mapping.map(argument, get({input, element.index, element.guards}));
  for (Operation &op : map.getBody()->without_terminator()) {
    if (auto eval = dyn_cast<EvalOp>(op)) {
      mapping.map(eval.getResult(),
                  evaluate(substitute(eval.getFormula(), element.index), eval.getType()));
    } else if (auto report = dyn_cast<ReportOp>(op)) {
      Value fault = mapping.lookup(report.getFault());
      for (const Formula &guard : element.guards)
        fault = both(b, fault, evaluate(guard, b.getI1Type()));
      ReportOp::create(b, fault);
    } else if (Value fma = contracted(b, op, mapping)) {
      mapping.map(op.getResult(0), fma);
    } else {
      b.clone(op, mapping);
    }
  }
  return mapping.lookup(map.getBody()->back().getOperand(0));
}

Value BodyBuilder::compute(ViewOp view, const Element &element) {
  Formulas variables = element.index, guards = element.guards, index = view.getIndex();
  if (view.getPositions()) {
    Value position = get({view.getPositions(), element.index, element.guards});
    if (!llvm::is_contained(positions, position))
      positions.push_back(position);
    int id = FusionOp::kFirstPosition + int(llvm::find(positions, position) - positions.begin());
    Formula extent = 1;
    for (const Formula &formula : index)
      formula.walk([&](const Atom &atom) {
        if (atom.kind == Atom::Kind::variable && size_t(atom.id) == element.index.size())
          extent = atom.lhs;
      });
    variables.push_back(Formula::variable(id, extent));
    // In an empty axis not even position 0 is in range.
    addGuard(guards, extent - 1);
  }
  return get({view.getSource(), substitute(index, variables), guards});
}

Value BodyBuilder::compute(ConcatOp concat, const Element &element) {
  unsigned axis = concat.getAxis();
  Element piece = element;
  Value result;
  for (auto [number, input] : llvm::enumerate(concat.getInputs())) {
    Formula position = piece.index[axis], length = shapeOf(input)[axis];
    piece.tensor = input;
    piece.guards = element.guards;
    bool isLast = number + 1 == concat.getInputs().size();
    if ((number == 0 || addGuard(piece.guards, position)) &&
        (isLast || addGuard(piece.guards, length - 1 - position))) {
      Value value = get(piece);
      result =
          result ? select({b, evaluate(position, b.getI1Type())}, {b, value}, {b, result}) : value;
    }
    piece.index[axis] = position - length;
  }
  return result ? result : arith::ConstantOp::create(b, b.getZeroAttr(elementOf(concat)));
}

Value BodyBuilder::compute(ReduceOp reduce, const Element &element) {
  Combiner combiner(reduce.getKind(), elementOf(reduce.getSource()), b.getI64Type());
  auto home = grouping.homes.find(reduce);
  if (grouping.folds.contains(reduce)) {
    // The grouping made sure that whoever asks here needs this row's result.
    Element row{reduce, home->second.index, {}};
    if (element != row)
      return get(row);
    Value value =
        get({reduce.getSource(), sourceIndex(reduce, row.index, group.space.column()), {}});
    return FoldOp::create(b, elementOf(reduce), reduce.getKind(), value).getResult(0);
  }
  Combiner::Chunk all;
  for (int64_t i = 0; i < Formula::product(reducedShape(reduce)).constantTerm(); ++i) {
    all.values.push_back(
        get({reduce.getSource(), sourceIndex(reduce, element.index, i), element.guards}));
    all.positions.push_back(Scalar::integer(b, b.getI64Type(), i));
  }
  return combiner.finish(b, combiner.summarize(b, all)).front();
}

SmallVector<Value> BodyBuilder::bindPositions(Formulas &formulas) {
  SmallVector<Value> used;
  for (Formula &formula : formulas) {
    formula = formula.substitute([&](const Atom &atom) -> std::optional<Formula> {
      if (atom.kind != Atom::Kind::variable || atom.id < FusionOp::kFirstPosition)
        return std::nullopt;
      Value position = positions[atom.id - FusionOp::kFirstPosition];
      if (!llvm::is_contained(used, position))
        used.push_back(position);
      return Formula::variable(
          FusionOp::kFirstPosition + int(llvm::find(used, position) - used.begin()), atom.lhs);
    });
  }
  return used;
}

Value BodyBuilder::read(Value buffer, const Formula &address, const Element &element) {
  Formulas formulas = element.guards;
  formulas.push_back(address);
  SmallVector<Value> used = bindPositions(formulas);
  Value stored = ReadOp::create(b, storedIn(buffer), buffer, formulas.back(), used,
                                Formulas(formulas.begin(), formulas.end() - 1), nullptr);
  return Scalar(b, stored).to(elementOf(element.tensor));
}

Value BodyBuilder::evaluate(const Formula &formula, Type type) {
  Formulas formulas = {formula};
  SmallVector<Value> used = bindPositions(formulas);
  return EvalOp::create(b, type, formulas.front(), used);
}

} // namespace solder::fusion
