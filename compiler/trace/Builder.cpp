#include "compiler/trace/Builder.h"

#include "compiler/trace/Limits.h"
#include "compiler/trace/Origins.h"

#include <solder/error.h>

#include <algorithm>
#include <set>
#include <utility>

namespace solder::trace {

CombinerNodes combinerOf(const Node &scan, const std::vector<Node> &nodes) {
  CombinerNodes found;
  std::set<NodeId> open(scan.args.begin() + std::ssize(scan.args) / 2, scan.args.end());
  while (!open.empty() && found.own.size() <= kMaxCombinerOps) {
    const NodeId id = open.extract(*open.rbegin()).value();
    if (nodes[id].isInCombiner) {
      found.own.push_back(id);
      open.insert(nodes[id].args.begin(), nodes[id].args.end());
    } else if (nodes[id].op != Op::constant) {
      found.captured.push_back(id);
    }
  }
  std::ranges::reverse(found.own);
  return found;
}

Builder::Builder(Trace start) : trace(std::move(start)) {
  trace.outputs.clear();
  trace.signature.outputs.clear();
  for (const std::string &name : trace.signature.symbols)
    symbolIds.emplace(name, int(symbolIds.size()));
}

Formula Builder::symbol(const std::string &name) {
  std::vector<std::string> &symbols = trace.signature.symbols;
  if (!symbolIds.contains(name)) {
    if (symbols.size() == kMaxSymbols)
      throw Error("a trace may have at most " + std::to_string(kMaxSymbols) + " symbolic sizes");
    symbolIds[name] = int(symbols.size());
    symbols.push_back(name);
  }
  return Formula::symbol(symbolIds[name]);
}

NodeId Builder::input(runtime::Parameter parameter) {
  std::vector<runtime::SizeCheck> checks;
  SizeRules sizes(Op::input, trace.signature.symbols, checks);
  sizes.checkGiven(parameter.shape);
  if (parameter.isScalar && !parameter.shape.empty())
    sizes.refuse("a scalar must have the shape [], not " + sizes.text(parameter.shape));
  NodeId id = append({.op = Op::input,
                      .dtype = parameter.dtype,
                      .operandType = parameter.dtype,
                      .isWeak = parameter.isScalar,
                      .shape = parameter.shape,
                      .value = int64_t(trace.signature.inputs.size())});
  trace.signature.inputs.push_back(std::move(parameter));
  return id;
}

NodeId Builder::constant(Scalar value) { return append(constantNode(value)); }

NodeId Builder::add(Op op, std::vector<NodeId> args, const Attributes &attributes) {
  std::vector<runtime::SizeCheck> checks;
  SizeRules sizes(op, trace.signature.symbols, checks, examples);
  if (int arity = syntaxOf(op).arity; arity != OpSyntax::kAnyArity && arity != std::ssize(args))
    sizes.refuse("takes " + std::to_string(arity) + (arity == 1 ? " argument" : " arguments") +
                 ", not " + std::to_string(args.size()));
  std::vector<Operand> operands;
  operands.reserve(args.size());
  for (NodeId arg : args) {
    const Node &x = node(arg);
    operands.push_back({x.dtype, x.isWeak, x.shape, x.op == Op::constant ? &x.value : nullptr});
  }
  Node result = infer(op, operands, attributes, sizes);
  result.args = std::move(args);
  if (!isElementwise(op))
    result.given = std::make_shared<const Attributes>(attributes);
  checkCombiner(result, sizes);
  conformArguments(result, sizes);
  keep(std::move(checks));

  if (!isElementwise(op) || result.dtype == DType::boolean || result.dtype == result.operandType)
    return append(std::move(result));
  // The op was widened for a scalar, and its result wraps to the tensors' width.
  Node narrowed{.op = Op::astype,
                .dtype = std::exchange(result.dtype, result.operandType),
                .operandType = result.operandType,
                .isWeak = result.isWeak,
                .isInCombiner = result.isInCombiner,
                .shape = result.shape};
  narrowed.args = {append(std::move(result))};
  return append(std::move(narrowed));
}

void Builder::checkCombiner(Node &result, const SizeRules &sizes) const {
  const bool isScan = result.op == Op::associative_scan;
  const size_t members = isScan ? result.args.size() / 2 : result.args.size();
  result.isInCombiner = result.op == Op::scan_argument ||
                        std::any_of(result.args.begin(), result.args.begin() + ptrdiff_t(members),
                                    [&](NodeId arg) { return node(arg).isInCombiner; });
  const bool isAllowed =
      isElementwise(result.op) || result.op == Op::astype || result.op == Op::scan_argument;
  if (result.isInCombiner && !(isAllowed && result.shape.empty()))
    sizes.refuse("a scan's combiner may use only elementwise ops, on single elements");
  if (!isScan)
    return;
  const CombinerNodes combiner = combinerOf(result, trace.nodes);
  if (combiner.own.size() > kMaxCombinerOps ||
      members + combiner.captured.size() > 2 * kMaxScanMembers)
    sizes.refuse("its combiner may have " + std::to_string(kMaxCombinerOps) + " ops, and take " +
                 std::to_string(2 * kMaxScanMembers) + " tensors and numbers in all");
  for (NodeId id : combiner.own) {
    if (node(id).op != Op::scan_argument)
      continue;
    const auto position = size_t(std::get<int64_t>(node(id).value));
    if (position >= 2 * members || node(id).dtype != node(result.args[position % members]).dtype)
      sizes.refuse("its combiner uses a scan argument that stands for none of its tensors");
  }
}

void Builder::output(NodeId id, std::string name) {
  if (node(id).isInCombiner)
    throw Error("a value from inside a scan's combiner has no elements outside it");
  trace.outputs.push_back(id);
  trace.signature.outputs.push_back({std::move(name), node(id).dtype, node(id).shape});
}

Trace Builder::finish() {
  if (trace.outputs.empty())
    throw Error("a trace needs at least one output");
  return std::exchange(*this, {}).trace;
}

NodeId Builder::append(Node node) {
  if (trace.nodes.size() == kMaxNodes)
    throw Error("a trace may have at most " + std::to_string(kMaxNodes) +
                " inputs, ops and constants");
  node.origin = origin;
  trace.nodes.push_back(std::move(node));
  return NodeId(trace.nodes.size() - 1);
}

void Builder::keep(std::vector<runtime::SizeCheck> checks) {
  for (runtime::SizeCheck &check : checks) {
    auto &known = check.relation == runtime::SizeCheck::Relation::equal ? zeros : nonNegatives;
    if (!known.insert(check.lhs - check.rhs).second)
      continue;
    if (const std::string place = placeOf(origin.get()); !place.empty())
      check.message += " (written" + place + ")";
    trace.signature.checks.push_back(std::move(check));
  }
}

void Builder::conformArguments(Node &result, SizeRules &sizes) {
  if (result.conforms == Conforms::none)
    return;
  const bool hasFreeAxis = result.conforms != Conforms::broadcasting,
             mayRepeat = result.conforms != Conforms::besideAxis;
  for (NodeId &arg : result.args) {
    Shape wanted = node(arg).shape;
    size_t skipped = result.shape.size() - wanted.size();
    for (size_t axis = 0; axis < wanted.size(); ++axis) {
      if (hasFreeAxis && int(axis) == result.axes[0])
        continue;
      const Formula &size = result.shape[skipped + axis];
      // The op's rule has checked whichever it is.
      bool isRepeated = mayRepeat && sizes.broadcasts(wanted[axis], size);
      if (wanted[axis] != 1 && wanted[axis] != size)
        arg = resize(arg, axis, isRepeated ? 1 : size);
      wanted[axis] = size;
    }
    if (result.conforms == Conforms::broadcastBesideAxis && wanted != node(arg).shape)
      arg = add(Op::broadcast_to, {arg}, {.shape = wanted});
  }
}

NodeId Builder::resize(NodeId id, size_t axis, const Formula &size) {
  Node resized = resizeNode(node(id), int(axis), size);
  resized.args = {id};
  return append(std::move(resized));
}

} // namespace solder::trace
