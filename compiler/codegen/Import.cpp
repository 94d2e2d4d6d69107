#include "compiler/codegen/Import.h"

#include "compiler/codegen/Faults.h"
#include "compiler/codegen/Lowerings.h"
#include "compiler/codegen/Rounding.h"
#include "compiler/codegen/ScalarBody.h"
#include "compiler/codegen/UpdatesInPlace.h"
#include "compiler/trace/Builder.h"
#include "dialects/expr/Locations.h"
#include "passes/analysis/Sizes.h"
#include "passes/fusion/Endings.h"
#include "passes/fusion/Storage.h"

#include <solder/error.h>

#include <map>

using namespace mlir;
using solder::trace::Node;
using solder::trace::NodeId;

namespace solder::codegen {
namespace {

using trace::Op;

class Importer {
public:
  Importer(ModuleOp module, const Request &request)
      : request(request), nodes(request.trace->nodes), b(module.getLoc(), module.getBodyRegion()),
        tensors(b), values(nodes.size()), faults(nodes.size()), isLive(nodes.size()),
        feedsWhere(nodes.size()), isRounded(findRounded(nodes)),
        isInPlace(findUpdatesInPlace(request, isRounded, Sizes(module))) {}

  void run() {
    const trace::Trace &trace = *request.trace;
    findUses();
    for (NodeId id = 0; id < NodeId(nodes.size()); ++id)
      if (isLive[id])
        import(id);
    for (auto [index, id] : llvm::enumerate(trace.outputs))
      if (!isEmpty(id))
        store(int(index), id);
  }

private:
  bool isEmpty(NodeId id) const { return llvm::is_contained(nodes[id].shape, Formula(0)); }

  /// If all of a tensor reaches an output, as a token's embedding reaches a cache, then no `where`
  /// on another path can excuse its faults, and it needs no shadow.
  void findUses() {
    std::vector<bool> isSeenWhole(nodes.size());
    for (NodeId output : request.trace->outputs)
      isLive[output] = isSeenWhole[output] = !isEmpty(output);
    for (auto id = NodeId(nodes.size()); id-- > 0;) {
      if (!isLive[id] || isEmpty(id))
        continue;
      const Op op = nodes[id].op;
      feedsWhere[id] = feedsWhere[id] && !isSeenWhole[id];
      for (auto [position, arg] : llvm::enumerate(nodes[id].args)) {
        isLive[arg] = true;
        if (trace::isChoice(op) || (feedsWhere[id] && !trace::isOrdering(op)))
          feedsWhere[arg] = true;
        if (isSeenWhole[id] && trace::usesAll(op, position))
          isSeenWhole[arg] = true;
      }
    }
  }

  void locate(NodeId id) {
    const trace::Origin none, &origin = nodes[id].origin ? *nodes[id].origin : none;
    b.setLoc(expr::locationOfNode(b.getContext(), id, origin.name, origin.file, origin.line));
  }

  void import(NodeId id) {
    const Node &node = nodes[id];
    locate(id);
    if (isEmpty(id)) {
      values[id] = tensors.fill(node.shape, false, node.dtype);
    } else if (trace::familyOf(node.op) == trace::Family::gather) {
      importGather(id);
    } else if (trace::isOrdering(node.op) || isInPlace[id] || node.op == Op::random_bits) {
      // No `where` can tell which of their elements a bad one has reached.
      for (NodeId arg : node.args)
        settleFaults(arg);
      values[id] = isInPlace[id] ? lowerUpdateInPlace(tensors, node, own(node.args[0]),
                                                      as(node.args[1], node.dtype))
                                 : orderedValueOf(node);
    } else if (node.op != Op::constant) {
      values[id] = valueOf(node);
      if (llvm::any_of(node.args, [&](NodeId arg) { return !faults[arg].empty(); }))
        faults[id] =
            passFaults(tensors, node, nodes, faults,
                       trace::isChoice(node.op) ? as(node.args[0], DType::boolean) : Value());
    }
    if (!feedsWhere[id])
      settleFaults(id);
  }

  void settleFaults(NodeId id) {
    if (!faults[id].empty())
      values[id] = reported(id);
    faults[id].clear();
  }

  /// A node's tensor, computed as a `dtype`.
  Value as(NodeId id, DType dtype) {
    if (nodes[id].op == Op::constant)
      return tensors.fill({}, nodes[id].value, dtype);
    return tensors.convert(values[id], nodes[id].dtype, dtype);
  }
  Value own(NodeId id) { return as(id, nodes[id].dtype); }

  /// A node's tensor as `user` takes it, as a `dtype`.
  Value seenBy(const Node &user, NodeId id, DType dtype) {
    return decides(user) ? roundedAs(id, dtype) : as(id, dtype);
  }

  /// What storing a node's tensor and converting that would give.
  Value roundedAs(NodeId id, DType dtype) {
    if (nodes[id].op == Op::constant)
      return tensors.round(as(id, dtype), dtype, dtype);
    DType from = nodes[id].dtype;
    Value stored = isRounded[id] ? own(id) : tensors.round(own(id), from, from);
    return from == dtype ? stored : tensors.round(stored, from, dtype);
  }

  Value castOf(const Node &node) {
    NodeId source = node.args[0];
    DType from = nodes[source].dtype;
    if (!isNarrowFloat(node.dtype))
      return seenBy(node, source, node.dtype);
    return from == node.dtype && isRounded[source] ? own(source)
                                                   : tensors.round(own(source), from, node.dtype);
  }

  Value valueOf(const Node &node) {
    if (trace::isElementwise(node.op))
      return elementwiseOf(node);
    if (trace::isReduction(node.op))
      return lowerReduction(tensors, node, seenBy(node, node.args[0], node.operandType));
    if (trace::isProduct(node.op))
      return lowerProduct(
          tensors, node,
          {roundedAs(node.args[0], node.dtype), roundedAs(node.args[1], node.dtype)});
    if (trace::familyOf(node.op) == trace::Family::view)
      return lowerView(tensors, node, llvm::map_to_vector(node.args, [&](NodeId arg) {
                         return as(arg, node.dtype);
                       }));
    switch (node.op) {
    case Op::input:
      return load(node);
    case Op::full:
      return tensors.fill(node.shape, node.value, node.dtype);
    case Op::scan_argument:
      return tensors.fill({}, false, node.dtype); // Its scan replaces it.
    case Op::arange:
      return tensors.map(node.shape, {}, [&](Args) {
        return convert(tensors.evaluate(expr::indexOf(node.shape)[0]), node.dtype);
      });
    case Op::astype:
      return castOf(node);
    case Op::bitcast:
      return tensors.map(node.shape, own(node.args[0]),
                         [&](Args x) { return bitcast(x[0], node.operandType, node.dtype); });
    case Op::relabel:
      return own(node.args[0]);
    case Op::materialize:
      return fusion::loadBack(fusion::storeForLater(own(node.args[0]), fusion::kMaterialized));
    default:
      refuseOp(node.op);
    }
  }

  Value elementwiseOf(const Node &node) {
    auto typeOf = [&](size_t position) {
      return trace::isCondition(node.op, position) ? DType::boolean : node.operandType;
    };
    SmallVector<Value> inputs;
    for (auto [position, arg] : llvm::enumerate(node.args))
      if (nodes[arg].op != Op::constant)
        inputs.push_back(
            decides(node) && nodes[arg].isWeak && !infoOf(node.operandType).hasInfinity
                ? tensors.map({}, as(arg, node.operandType),
                              [&](Args x) { return roundNumber(x[0], node.operandType); })
                : seenBy(node, arg, typeOf(position)));
    return tensors.map(node.shape, inputs, [&](Args arguments) {
      SmallVector<Scalar> operands;
      for (auto [position, arg] : llvm::enumerate(node.args)) {
        DType type = typeOf(position);
        if (nodes[arg].op != Op::constant)
          operands.emplace_back(b, arguments.consume_front(), isUnsignedInteger(type));
        else if (Scalar number = constant(b, nodes[arg].value, type); decides(node))
          operands.push_back(roundNumber(number, type));
        else
          operands.push_back(number);
      }
      return elementwise(node.op, node.operandType, operands);
    });
  }

  /// A cast to u64 is how a program refuses negative indices, so messages show what was cast.
  Indices indicesOf(NodeId id) {
    const Node &node = nodes[id];
    const bool wasSigned = node.op == Op::astype && !isFloat(nodes[node.args[0]].dtype) &&
                           !isUnsignedInteger(nodes[node.args[0]].dtype);
    return {.tensor = as(id, DType::i64),
            .countsFromEnd = !isUnsignedInteger(node.dtype),
            .isUnsigned = node.dtype == DType::u64 && !wasSigned};
  }

  Value orderedValueOf(const Node &node) {
    const ArrayRef<NodeId> args = node.args;
    switch (node.op) {
    case Op::associative_scan:
      return userScanOf(node);
    case Op::random_bits:
      return lowerRandomBits(
          tensors, node, llvm::map_to_vector(args, [&](NodeId id) { return as(id, DType::u64); }));
    case Op::scatter_at:
    case Op::scatter_along_axis: {
      auto indices = llvm::map_to_vector(args.drop_front().drop_back(),
                                         [&](NodeId id) { return indicesOf(id); });
      return scatterOf(node, own(args[0]), indices, as(args.back(), node.dtype));
    }
    case Op::bincount: {
      Value zeros = tensors.fill(node.shape, false, node.dtype);
      Indices bins = indicesOf(args[0]);
      bins.countsFromEnd = false;
      Value weights =
          args.size() == 2 ? as(args[1], node.dtype) : tensors.fill({}, true, node.dtype);
      return scatterOf(node, zeros, bins, weights);
    }
    case Op::searchsorted: {
      Value sorted = roundedAs(args[0], node.operandType),
            sought = roundedAs(args[1], node.operandType);
      return lowerSearch(tensors, node, sorted, sought,
                         args.size() == 3 ? std::optional(indicesOf(args[2])) : std::nullopt);
    }
    case Op::sort:
    case Op::argsort:
    case Op::top_k:
      return selectionOf(node)[node.op == Op::argsort ? 1 : node.result];
    default:
      return lowerScan(tensors, node,
                       nodes[args[0]].dtype == node.dtype ? own(args[0])
                                                          : roundedAs(args[0], node.dtype));
    }
  }

  /// Kernels only ever replace an 8-bit float in memory, so updates are combined in an f32 copy.
  Value scatterOf(const Node &node, Value x, ArrayRef<Indices> indices, Value updates) {
    if (!isByteFloat(node.dtype) || node.combine == trace::Combine::set)
      return lowerScatter(tensors, node, x, indices, updates);
    Node wide = node;
    wide.dtype = wide.operandType = DType::f32;
    auto rounded = [&](Value tensor) { return tensors.round(tensor, DType::f32, node.dtype); };
    return rounded(lowerScatter(tensors, wide, rounded(x), indices, updates));
  }

  /// Values and indices come from one sort, whichever nodes ask for them.
  const std::array<Value, 2> &selectionOf(const Node &node) {
    const int axis = node.axes[0];
    const std::string count = node.op == Op::top_k ? node.shape[axis].str() : "";
    auto [entry, isNew] = selections.try_emplace({node.args[0], axis, node.isReversed, count});
    if (isNew)
      entry->second = lowerSelection(tensors, node, roundedAs(node.args[0], node.operandType));
    return entry->second;
  }

  Value userScanOf(const Node &node) {
    const size_t members = node.args.size() / 2;
    const trace::CombinerNodes combiner = trace::combinerOf(node, nodes);
    SmallVector<std::pair<Value, size_t>> arguments;
    for (NodeId id : combiner.own)
      if (nodes[id].op == Op::scan_argument)
        arguments.emplace_back(values[id], std::get<int64_t>(nodes[id].value));
    SmallVector<Value> inputs, combined;
    for (auto [input, result] : llvm::zip(node.args, ArrayRef(node.args).drop_front(members))) {
      inputs.push_back(own(input));
      combined.push_back(as(result, nodes[input].dtype));
    }
    auto captured = llvm::map_to_vector(combiner.captured, [&](NodeId id) { return values[id]; });
    return lowerUserScan(tensors, node, inputs, arguments, captured, combined);
  }

  void importGather(NodeId id) {
    const Node &node = nodes[id];
    NodeId source = node.args[0];
    auto indexNodes = ArrayRef(node.args).drop_front();
    auto indices = llvm::map_to_vector(indexNodes, [&](NodeId each) { return indicesOf(each); });
    Gather gather(tensors, node, nodes[source].shape);
    Value positions = gather.positions(indices, /*reports=*/!feedsWhere[id]);
    values[id] = gather.read(own(source), positions);

    const auto add = [&](Fault fault) {
      addFault(tensors, node.shape, faults[id], std::move(fault));
    };
    for (NodeId each : indexNodes)
      for (const Fault &fault : faults[each])
        add({gather.spread(fault.flags), fault.cause,
             fault.indices ? gather.spread(fault.indices) : Value(), fault.bound});
    for (const Fault &fault : faults[source])
      add({gather.read(fault.flags, positions), fault.cause});
    SmallVector<Value> misses;
    for (auto [axis, each] : llvm::enumerate(indices)) {
      misses.push_back(gather.misses(each, axis));
      if (feedsWhere[id])
        add({misses.back(), b.getLoc(), gather.spread(each.tensor),
             each.reportedBound(gather.extent(axis))});
    }
    // The report may come late, and until then the result must not look like data.
    if (isFloat(node.dtype))
      values[id] = tensors.map(node.shape, {values[id], anyOf(tensors, node.shape, misses)},
                               [](Args x) { return select(x[1], x[0].like(std::nan("")), x[0]); });
  }

  Value reported(NodeId id) { return reportFaults(tensors, own(id), faults[id]); }

  expr::BufferOp buffer(expr::Role role, int index, const Node &node,
                        const runtime::Layout &layout) {
    return expr::BufferOp::create(b, b.getType<expr::BufferType>(storedType(b, node.dtype)), role,
                                  index, Formula::product(node.shape), layout.alignment, nullptr,
                                  nullptr, false, false);
  }

  Value load(const Node &node) {
    auto index = int(std::get<int64_t>(node.value));
    if (request.trace->signature.inputs[index].isScalar)
      return tensors.map({}, {}, [&](Args) {
        return convert({b, expr::ScalarOp::create(b, storedType(b, node.dtype), index)},
                       node.dtype);
      });
    const runtime::Layout &layout = request.arrangement.inputs[index];
    Value memory = buffer(expr::Role::input, index, node, layout);
    return expr::LoadOp::create(
        b, b.getType<expr::TensorType>(node.shape, computedType(b, node.dtype)), memory,
        layout.strides);
  }

  void store(int index, NodeId id) {
    locate(id);
    const runtime::Layout &layout = request.arrangement.outputs[index];
    expr::BufferOp memory = buffer(expr::Role::output, index, nodes[id], layout);
    SmallVector<int> aliases, exact;
    for (const runtime::Overlap &overlap : request.arrangement.overlaps) {
      if (overlap.output != index)
        continue;
      aliases.push_back(overlap.input);
      if (overlap.isExact)
        exact.push_back(overlap.input);
    }
    if (!aliases.empty()) {
      memory.setAliases(aliases);
      memory.setExactAliases(exact);
    }
    expr::StoreOp::create(b, reported(id), memory, layout.strides, nullptr, nullptr);
  }

  const Request &request;
  const std::vector<Node> &nodes;
  Emitter b;
  TensorBuilder tensors;
  std::vector<Value> values;
  std::vector<Faults> faults;
  std::vector<bool> isLive, feedsWhere, isRounded, isInPlace;
  std::map<std::tuple<NodeId, int, bool, std::string>, std::array<Value, 2>> selections;
};

} // namespace

void refuseOp(trace::Op op) {
  throw Error("the code generator has no lowering for " + std::string(trace::nameOf(op)));
}

OwningOpRef<ModuleOp> importTrace(MLIRContext &context, const Request &request) {
  OwningOpRef<ModuleOp> module = ModuleOp::create(UnknownLoc::get(&context));
  Sizes::attach(*module, request.symbols, request.reach);
  attachTarget(*module, request.target);
  Importer(*module, request).run();
  return module;
}

} // namespace solder::codegen
