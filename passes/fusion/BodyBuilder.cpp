#include "passes/fusion/BodyBuilder.h"

#include "dialects/expr/Locations.h"
#include "passes/analysis/Combiner.h"
#include "passes/analysis/FusionAnalysis.h"
#include "passes/fusion/Storage.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/IR/IRMapping.h>

using namespace mlir;
using namespace solder::expr;

namespace solder::fusion {

namespace {

constexpr int kMostSelects = 8;

/// Whether it is only picked among constants and values of a narrow type.
bool isPicked(Value value, Type narrow, int depth = 0) {
  if (auto choice = value.getDefiningOp<arith::SelectOp>())
    return depth < kMostSelects && isPicked(choice.getTrueValue(), narrow, depth + 1) &&
           isPicked(choice.getFalseValue(), narrow, depth + 1);
  auto widening = value.getDefiningOp<arith::ExtFOp>();
  return widening ? widening.getIn().getType() == narrow
                  : bool(value.getDefiningOp<arith::ConstantOp>());
}

/// The bits that whichever value was selected had before it was widened. A round trip through f32
/// would change a NaN's.
Scalar narrowBitsOf(Emitter &b, Value value, Type narrow, int depth = 0) {
  auto choice = value.getDefiningOp<arith::SelectOp>();
  if (choice && depth < kMostSelects) {
    const Scalar then = narrowBitsOf(b, choice.getTrueValue(), narrow, depth + 1);
    const Scalar otherwise = narrowBitsOf(b, choice.getFalseValue(), narrow, depth + 1);
    return select({b, choice.getCondition()}, then, otherwise);
  }
  // `to` folds away a widening from the same type.
  return Scalar(b, value).to(narrow).bitcast(b.getIntegerType(narrow.getIntOrFloatBitWidth()));
}

} // namespace

Value Temporaries::require(Value tensor) {
  Value &buffer = buffers[tensor];
  if (!buffer)
    buffer = createTemporary(module, storedTypeOf(tensor), Formula::product(shapeOf(tensor)));
  return buffer;
}

BodyBuilder::BodyBuilder(FusionOp fusion, const Group &group, const Grouping &grouping,
                         const Demands::Order &order, Temporaries &temporaries)
    : b(fusion.getLoc(), fusion.getContext()), group(group), grouping(grouping),
      temporaries(temporaries), demands(sites, findOperands(), order, [&](Value value) {
        Operation *op = value.getDefiningOp();
        return !isa<LoadOp>(op) && !grouping.homes.contains(op);
      }) {
  b.createBlock(&fusion.getRegion());
}

bool BodyBuilder::canCompute(Operation *op) {
  return isa<MapOp, ViewOp, ConcatOp, ReduceOp, ScanOp, SortOp>(op);
}

SmallVector<Element> BodyBuilder::operandsOf(Operation *root) {
  const Formulas &index = grouping.homes.at(root).index;
  auto reduce = dyn_cast<ReduceOp>(root);
  const Site site = sites.at(reduce ? reduce.getSourceIndex(index, group.space.column()) : index);
  return llvm::map_to_vector(tensorsOf(root), [&](Value tensor) { return Element(tensor, site); });
}

SmallVector<Element> BodyBuilder::findOperands() {
  SmallVector<Element> all;
  for (Operation *root : group.roots)
    all.append(operandsOf(root));
  return all;
}

Value BodyBuilder::narrowed(Value value, Type type) {
  // An 8-bit float that is only moved is spared two costly conversions.
  if (isNarrowFloat(type) && bytesOf(type) == 1 && isPicked(value, type))
    return narrowBitsOf(b, value, type).bitcast(type);
  auto widening = value.getDefiningOp<arith::ExtFOp>();
  return widening && widening.getIn().getType() == type ? widening.getIn()
                                                        : Value(Scalar(b, value).to(type));
}

void BodyBuilder::write(Value value, Value buffer, const Formula &address) {
  WriteOp::create(b, narrowed(value, storedIn(buffer)), buffer, address);
}

void BodyBuilder::update(ScatterOp scatter) {
  const SmallVector<Element> operands = operandsOf(scatter);
  Value value = get(operands[0]), position = get(operands[1]);
  const Type stored = storedIn(scatter.getBuffer());
  if (scatter.getCombine() == Combine::set || !isNarrowFloat(stored))
    value = narrowed(value, stored);
  Formulas variables = grouping.homes.at(scatter).index;
  const Formula point = linearize(variables, shapeOf(scatter.getValue()));
  variables.push_back(Formula::variable(FusionOp::kFirstPosition, scatter.getExtent()));
  UpdateOp::create(b, value, scatter.getBuffer(), position, scatter.getCombine(),
                   scatter.getCollisions(), scatter.getExtent(),
                   addressOf(substitute(scatter.getIndex(), variables), scatter.getStrides()),
                   point);
}

void BodyBuilder::write(ArrayRef<Operation *> roots) {
  for (Operation *root : roots) {
    const Formulas &index = grouping.homes.at(root).index;
    b.setLoc(root->getLoc());
    if (auto store = dyn_cast<StoreOp>(root))
      write(get(operandsOf(root).front()), store.getBuffer(),
            store.getOffset().value_or(0) + addressOf(index, store.getStrides()));
    else if (auto scatter = dyn_cast<ScatterOp>(root))
      update(scatter);
    for (Value tensor : root->getResults())
      if (Value buffer = temporaries.find(tensor))
        write(resultOf(tensor), buffer, linearize(index, shapeOf(tensor)));
  }
  // Asking whether a fault counts may bring more positions, and so more faults.
  for (size_t i = 0; i < faults.size(); ++i) { // NOLINT(modernize-loop-convert)
    const auto [holds, index, bound, location, element] = faults[i];
    b.setLoc(element.first.getLoc());
    const Value counts = both(b, holds, isWanted(element));
    ReportOp::create(b, counts, index, bound, siteAt(location));
  }
}

Value BodyBuilder::siteAt(Location location) {
  // Each takes one of the kernel's parameters.
  constexpr size_t kMostSites = 128;
  std::optional<int> first;
  forEachNode(location, [&](int node) { first = std::min(node, first.value_or(node)); });
  if (!first || (siteTags.size() == kMostSites && !siteTags.contains(*first)))
    return {};
  Value &tag = siteTags[*first];
  return tag = tag ? tag : ScalarOp::create(b, b.getI64Type(), *first, /*site=*/true);
}

Value BodyBuilder::get(Element element) {
  if (Value found = known.lookup(element))
    return found;
  Location outer = b.getLoc();
  b.setLoc(element.first.getLoc());
  Value value = compute(element);
  b.setLoc(outer);
  return known[element] = value;
}

Value BodyBuilder::compute(Element element) {
  Value tensor = element.first;
  Operation *op = tensor.getDefiningOp();
  if (auto load = dyn_cast<LoadOp>(op))
    return read(load.getBuffer(), load.getStrides(), element);
  if (auto home = grouping.homes.find(op); home != grouping.homes.end()) {
    // The grouping made sure that whoever asks in the same wave needs this point's result.
    return resolve(home->second.group)->wave < group.wave
               ? read(temporaries.require(tensor), denseStrides(shapeOf(tensor)), element)
               : resultOf(tensor);
  }
  return llvm::TypeSwitch<Operation *, Value>(op).Case<MapOp, ViewOp, ConcatOp, ReduceOp>(
      [&](auto typed) { return compute(typed, element); });
}

Value BodyBuilder::compute(MapOp map, Element element) {
  IRMapping mapping;
  for (auto [step, argument] : llvm::zip(demands[element].steps, map.getBody()->getArguments()))
    mapping.map(argument, get(step.element()));
  for (Operation &op : map.getBody()->without_terminator()) {
    if (auto eval = dyn_cast<EvalOp>(op))
      mapping.map(eval.getResult(),
                  evaluate(substitute(eval.getFormula(), sites[element.second]), eval.getType()));
    else if (auto report = dyn_cast<ReportOp>(op))
      faults.push_back({mapping.lookup(report.getFault()), mapping.lookup(report.getIndex()),
                        mapping.lookup(report.getBound()), report.getLoc(), element});
    else if (isa<arith::TruncFOp>(op) &&
             llvm::all_of(op.getUsers(), llvm::IsaPred<arith::BitcastOp>))
      mapping.map(op.getResult(0),
                  narrowBitsOf(b, mapping.lookup(op.getOperand(0)), op.getResult(0).getType())
                      .bitcast(op.getResult(0).getType()));
    else
      b.clone(op, mapping);
  }
  return mapping.lookup(map.getYielded());
}

Value BodyBuilder::compute(ViewOp /*view*/, Element element) {
  // A gather's positions are checked even if nothing depends on them.
  Value source;
  for (const Step &step : llvm::reverse(demands[element].steps))
    source = get(step.element());
  return source;
}

Value BodyBuilder::compute(ConcatOp concat, Element element) {
  Value result;
  for (const Step &step : demands[element].steps) {
    Value piece = get(step.element());
    Formula position =
        sites[element.second][concat.getAxis()] - concat.getOffset(step.use->getOperandNumber());
    result =
        result ? select({b, evaluate(position, b.getI1Type())}, {b, piece}, {b, result}) : piece;
  }
  return result ? result : arith::ConstantOp::create(b, b.getZeroAttr(elementOf(concat)));
}

Value BodyBuilder::compute(ReduceOp reduce, Element element) {
  const Combiner &combiner = Combiner::of(reduce.getKind());
  Combiner::Chunk all;
  for (auto [position, step] : llvm::enumerate(demands[element].steps)) {
    all.values.push_back(get(step.element()));
    all.positions.push_back(Scalar::integer(b, b.getI64Type(), int64_t(position)));
  }
  return combiner.finish(b, combiner.summarize(b, all))[reduce.getMember()];
}

Value BodyBuilder::resultOf(Value tensor) {
  if (!results.contains(tensor)) {
    Operation *root = tensor.getDefiningOp();
    auto inputs = llvm::map_to_vector(operandsOf(root), [&](Element each) { return get(each); });
    for (auto [whole, element] : llvm::zip_equal(root->getResults(), resultsOf(root, inputs)))
      results[whole] = element;
  }
  return results.at(tensor);
}

SmallVector<Value> BodyBuilder::resultsOf(Operation *root, ValueRange inputs) {
  if (auto reduce = dyn_cast<ReduceOp>(root)) {
    auto types = Combiner::of(reduce.getKind()).resultTypes(inputs[0].getType());
    return {FoldOp::create(b, root->getLoc(), types, reduce.getKind(), inputs[0], nullptr)
                .getResult(reduce.getMember())};
  }
  auto types = llvm::map_to_vector(root->getResults(), elementOf);
  if (auto sort = dyn_cast<SortOp>(root))
    return ArrangeOp::create(b, root->getLoc(), types, inputs, sort.getDigitAttr()).getResults();
  auto prefix = PrefixOp::create(b, root->getLoc(), types, inputs);
  b.cloneRegionBefore(root->getRegion(0), prefix.getRegion(), prefix.getRegion().end());
  return prefix.getResults();
}

Value BodyBuilder::isWanted(Element element) {
  if (auto found = wanted.find(element); found != wanted.end())
    return found->second;
  Scalar any;
  for (const auto &[user, guards] : demands[element].users) {
    Value here = isWanted(user);
    for (const Formula &guard : guards)
      here = both(b, here, evaluate(guard, b.getI1Type()));
    if (!here)
      return wanted[element] = nullptr;
    any = any ? any | Scalar(b, here) : Scalar(b, here);
  }
  return wanted[element] = demands[element].isRoot ? nullptr : Value(any);
}

SmallVector<Value> BodyBuilder::bindPositions(Formulas &formulas) {
  SmallVector<Value> used;
  for (Formula &formula : formulas) {
    formula = formula.substitute([&](const Atom &atom) -> std::optional<Formula> {
      if (atom.kind != Atom::Kind::variable || atom.id < FusionOp::kFirstPosition)
        return std::nullopt;
      Value position = get(sites.positionOf(atom.id));
      if (!llvm::is_contained(used, position))
        used.push_back(position);
      return Formula::variable(
          FusionOp::kFirstPosition + int(llvm::find(used, position) - used.begin()), atom.lhs);
    });
  }
  return used;
}

/// A guard that spares only an edge isn't worth the vectors that it breaks up, as long as the read
/// stays inside its tensor without it.
Formulas BodyBuilder::guardsFor(Element element) const {
  const Formulas &all = demands[element].guards;
  Formulas guards = all;
  if (std::erase_if(guards, mostlyHolds) == 0)
    return all;
  addRangeGuards(guards, sites[element.second], shapeOf(element.first));
  auto varying = [](const Formulas &each) {
    return llvm::count_if(each, [](const Formula &guard) { return guard.variables() != 0; });
  };
  return varying(guards) < varying(all) ? guards : all;
}

Value BodyBuilder::read(Value buffer, const Formulas &strides, Element element) {
  Formulas formulas = guardsFor(element);
  formulas.push_back(addressOf(sites[element.second], strides));
  SmallVector<Value> used = bindPositions(formulas);
  Value stored = ReadOp::create(b, storedIn(buffer), buffer, formulas.back(), used,
                                Formulas(formulas.begin(), formulas.end() - 1), nullptr);
  return Scalar(b, stored).to(elementOf(element.first));
}

Value BodyBuilder::evaluate(const Formula &formula, Type type) {
  Formulas formulas = {formula};
  SmallVector<Value> used = bindPositions(formulas);
  return EvalOp::create(b, type, formulas.front(), used);
}

} // namespace solder::fusion
