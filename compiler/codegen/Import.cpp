#include "compiler/codegen/Import.h"

#include "compiler/codegen/ScalarBody.h"
#include "compiler/codegen/TensorBuilder.h"
#include "passes/support/Sizes.h"

using namespace mlir;
using solder::expr::shapeOf;
using solder::trace::Node;
using solder::trace::NodeId;

namespace solder::codegen {
namespace {

using Args = ArrayRef<Scalar>;
using Kind = trace::Op;

/// An index out of range is an error only if what it read isn't discarded. So while a `where` may
/// still follow, a tensor has a shadow of bools, its faults, that marks the elements affected.
class Importer {
public:
  Importer(ModuleOp module, const Request &request)
      : request(request), nodes(request.trace->nodes), b(module.getLoc(), module.getBodyRegion()),
        tensors(b), values(nodes.size()), faults(nodes.size()), isLive(nodes.size()),
        feedsWhere(nodes.size()) {}

  void run() {
    const trace::Trace &trace = *request.trace;
    for (NodeId output : trace.outputs)
      isLive[output] = !isEmpty(output);
    for (auto id = NodeId(nodes.size()); id-- > 0;) {
      for (NodeId arg : isLive[id] && !isEmpty(id) ? nodes[id].args : std::vector<NodeId>()) {
        isLive[arg] = true;
        feedsWhere[arg] = feedsWhere[arg] || feedsWhere[id] || nodes[id].op == Kind::where;
      }
    }
    for (NodeId id = 0; id < NodeId(nodes.size()); ++id)
      if (isLive[id])
        import(id);
    for (auto [index, id] : llvm::enumerate(trace.outputs))
      if (!isEmpty(id))
        store(int(index), id);
  }

private:
  bool isEmpty(NodeId id) const { return llvm::is_contained(nodes[id].shape, Formula(0)); }
  void locate(NodeId id) { b.setLoc(FileLineColLoc::get(b.getContext(), "trace", id, 0)); }

  void import(NodeId id) {
    const Node &node = nodes[id];
    locate(id);
    if (isEmpty(id)) {
      values[id] = tensors.fill(node.shape, false, node.dtype);
    } else if (node.op == Kind::take || node.op == Kind::take_along_axis) {
      importGather(id);
    } else if (node.op != Kind::constant) {
      values[id] = valueOf(node);
      if (llvm::any_of(node.args, [&](NodeId arg) { return bool(faults[arg]); }))
        faults[id] = faultsOf(node);
    }
    if (faults[id] && !feedsWhere[id]) {
      values[id] = reported(id);
      faults[id] = nullptr;
    }
  }

  /// A node's tensor, computed as a `dtype`.
  Value as(NodeId id, DType dtype) {
    if (nodes[id].op == Kind::constant)
      return tensors.fill({}, nodes[id].value, dtype);
    return tensors.convert(values[id], nodes[id].dtype, dtype);
  }
  Value own(NodeId id) { return as(id, nodes[id].dtype); }

  Value valueOf(const Node &node) {
    if (trace::isElementwise(node.op))
      return elementwiseOf(node);
    if (trace::isReduction(node.op))
      return tensors.reduction(node, own(node.args[0]), nodes[node.args[0]].dtype);
    switch (node.op) {
    case Kind::input:
      return load(node);
    case Kind::full:
      return tensors.fill(node.shape, node.value, node.dtype);
    case Kind::arange:
      return tensors.map(node.shape, {}, [&](Args) {
        return convert(tensors.evaluate(expr::indexOf(node.shape)[0]), node.dtype);
      });
    case Kind::astype:
      if (bytesOf(node.dtype) != 2 || !isFloat(node.dtype))
        return as(node.args[0], node.dtype);
      return tensors.map(node.shape, own(node.args[0]), [&](Args x) {
        return roundTo({b, x[0], isUnsignedInteger(nodes[node.args[0]].dtype)}, node.dtype);
      });
    case Kind::pad:
      return tensors.pad(node, own(node.args[0]), node.value, node.dtype);
    case Kind::concat:
      return tensors.concat(
          llvm::map_to_vector(node.args, [&](NodeId arg) { return as(arg, node.dtype); }),
          node.axes.front());
    default:
      return tensors.view(node, own(node.args[0]));
    }
  }

  Value elementwiseOf(const Node &node) {
    auto typeOf = [&](size_t position) {
      return node.op == Kind::where && position == 0 ? DType::boolean : node.operandType;
    };
    SmallVector<Value> inputs;
    for (auto [position, arg] : llvm::enumerate(node.args))
      if (nodes[arg].op != Kind::constant)
        inputs.push_back(as(arg, typeOf(position)));
    return tensors.map(node.shape, inputs, [&](Args arguments) {
      SmallVector<Scalar> operands;
      for (auto [position, arg] : llvm::enumerate(node.args)) {
        DType type = typeOf(position);
        operands.push_back(nodes[arg].op == Kind::constant
                               ? constant(b, nodes[arg].value, type)
                               : Scalar(b, arguments.consume_front(), isUnsignedInteger(type)));
      }
      return elementwise(node.op, operands);
    });
  }

  void importGather(NodeId id) {
    const Node &node = nodes[id];
    NodeId source = node.args[0], indices = node.args[1];
    Formula extent = nodes[source].shape[node.axes.front()];
    auto wrapped = [&](const Scalar &index) {
      if (isUnsignedInteger(nodes[indices].dtype))
        return index;
      return select(index < index.like(0), index + tensors.evaluate(extent), index);
    };
    auto isOutside = [&](const Scalar &i) { return tensors.evaluate(extent).asUnsigned() <= i; };
    Value wide = as(indices, DType::i64);
    Value positions = tensors.map(shapeOf(wide), wide, [&](Args x) {
      Scalar position = wrapped(x[0]), outside = isOutside(position);
      if (!feedsWhere[id])
        expr::ReportOp::create(b, outside);
      return select(outside, position.like(0), position);
    });
    values[id] = tensors.gather(node, own(source), positions);

    SmallVector<Value> causes;
    if (feedsWhere[id])
      causes.push_back(tensors.spread(node, tensors.map(shapeOf(wide), wide, [&](Args x) {
        return isOutside(wrapped(x[0]));
      })));
    if (faults[indices])
      causes.push_back(tensors.spread(node, faults[indices]));
    if (faults[source])
      causes.push_back(tensors.gather(node, faults[source], positions));
    faults[id] = causes.empty() ? Value() : anyOf(node.shape, causes);
  }

  Value anyOf(const trace::Shape &shape, ValueRange flags) {
    return tensors.map(shape, flags, [](Args x) {
      return std::accumulate(x.begin() + 1, x.end(), x.front(), std::bit_or<>());
    });
  }

  Value faultsOf(const Node &node) {
    auto flags = llvm::map_to_vector(node.args, [&](NodeId arg) {
      return faults[arg] ? faults[arg] : tensors.fill(nodes[arg].shape, false, DType::boolean);
    });
    if (node.op == Kind::where) {
      flags.push_back(as(node.args[0], DType::boolean));
      return tensors.map(node.shape, flags, [](Args x) { return x[0] | select(x[3], x[1], x[2]); });
    }
    if (trace::isElementwise(node.op) || node.op == Kind::astype)
      return anyOf(node.shape, flags);
    if (trace::isReduction(node.op)) {
      Node any = node;
      any.op = Kind::any;
      return tensors.reduction(any, flags[0], DType::boolean);
    }
    if (node.op == Kind::pad)
      return tensors.pad(node, flags[0], false, DType::boolean);
    return node.op == Kind::concat ? tensors.concat(flags, node.axes.front())
                                   : tensors.view(node, flags[0]);
  }

  /// The node's tensor, whose faults are reported wherever it is computed.
  Value reported(NodeId id) {
    if (!faults[id])
      return own(id);
    return tensors.map(nodes[id].shape, {values[id], faults[id]}, [&](Args x) {
      expr::ReportOp::create(b, x[1]);
      return x[0];
    });
  }

  expr::BufferOp buffer(expr::Role role, int index, const Node &node,
                        const runtime::Layout &layout) {
    return expr::BufferOp::create(b, b.getType<expr::BufferType>(storedType(b, node.dtype)), role,
                                  index, Formula::product(node.shape), layout.alignment, nullptr,
                                  nullptr);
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
    expr::StoreOp::create(b, reported(id), memory, layout.strides);
  }

  const Request &request;
  const std::vector<Node> &nodes;
  Emitter b;
  TensorBuilder tensors;
  std::vector<Value> values, faults;
  std::vector<bool> isLive, feedsWhere;
};

} // namespace

OwningOpRef<ModuleOp> importTrace(MLIRContext &context, const Request &request) {
  OwningOpRef<ModuleOp> module = ModuleOp::create(UnknownLoc::get(&context));
  Sizes::attach(*module, request.symbols);
  attachTarget(*module, request.target);
  Importer(*module, request).run();
  return module;
}

} // namespace solder::codegen
