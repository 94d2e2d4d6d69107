#include "compiler/codegen/Faults.h"

#include <numeric>

using namespace mlir;
using solder::expr::Formulas;
using solder::trace::Node;

namespace solder::codegen {
namespace {

/// Each one costs a shadow of its own through all the later ops.
constexpr size_t kMostFaults = 3;

/// One fault for all of them, without its indices.
Fault merged(TensorBuilder &tensors, const Formulas &shape, ArrayRef<Fault> faults) {
  const bool hasOneCause =
      llvm::all_equal(llvm::map_range(faults, [](auto &x) { return x.cause; }));
  return {anyOf(tensors, shape, llvm::map_to_vector(faults, [](auto &x) { return x.flags; })),
          hasOneCause ? faults[0].cause : tensors.b.getUnknownLoc()};
}

/// What the node's op makes of tensors of another dtype, where padding is 0.
Node withDType(Node node, DType dtype) {
  node.dtype = node.operandType = dtype;
  node.value = false;
  return node;
}

Fault throughElement(TensorBuilder &tensors, const Node &node, size_t position, Fault fault,
                     Value condition) {
  if (trace::isAlternative(node.op, position))
    fault.flags = tensors.map(node.shape, {fault.flags, condition},
                              [&](Args x) { return x[0] & (position == 1 ? x[1] : ~x[1]); });
  else
    fault.flags = tensors.broadcast(fault.flags, node.shape);
  return fault;
}

Fault throughView(TensorBuilder &tensors, const Node &node, Fault fault) {
  if (fault.indices)
    fault.indices = lowerView(tensors, withDType(node, DType::i64),
                              tensors.broadcast(fault.indices, expr::shapeOf(fault.flags)));
  fault.flags = lowerView(tensors, withDType(node, DType::boolean), fault.flags);
  return fault;
}

/// For a view that puts several tensors together.
Fault throughPieces(TensorBuilder &tensors, const Node &node, const std::vector<Node> &nodes,
                    ArrayRef<Faults> all) {
  SmallVector<Value> flags;
  std::optional<Location> cause;
  for (trace::NodeId arg : node.args) {
    if (all[arg].empty()) {
      flags.push_back(tensors.fill(nodes[arg].shape, false, DType::boolean));
      continue;
    }
    const Fault piece = merged(tensors, nodes[arg].shape, all[arg]);
    flags.push_back(piece.flags);
    cause = cause.value_or(piece.cause) == piece.cause ? piece.cause : tensors.b.getUnknownLoc();
  }
  return {lowerView(tensors, withDType(node, DType::boolean), flags),
          cause.value_or(tensors.b.getUnknownLoc())};
}

Fault throughCombination(TensorBuilder &tensors, const Node &node, size_t position, Fault fault) {
  Node any = withDType(node, DType::boolean);
  any.op = trace::Op::any;
  fault.flags = trace::isProduct(node.op)
                    ? lowerProductFlags(tensors, node, int(position), fault.flags)
                    : lowerReduction(tensors, any, fault.flags);
  return fault;
}

} // namespace

Value anyOf(TensorBuilder &tensors, const Formulas &shape, ValueRange flags) {
  if (flags.size() == 1)
    return tensors.broadcast(flags.front(), shape);
  return tensors.map(shape, flags, [](Args x) {
    return std::accumulate(x.begin() + 1, x.end(), x.front(), std::bit_or<>());
  });
}

void addFault(TensorBuilder &tensors, const Formulas &shape, Faults &faults, Fault fault) {
  auto *same = llvm::find_if(faults, [&](const Fault &x) {
    return x.cause == fault.cause && x.indices == fault.indices && x.bound == fault.bound;
  });
  if (same == faults.end() && faults.size() < kMostFaults)
    faults.push_back(std::move(fault));
  else if (same == faults.end())
    faults.back() = merged(tensors, shape, {faults.back(), fault});
  else if (same->flags != fault.flags)
    same->flags = anyOf(tensors, shape, {same->flags, fault.flags});
}

Faults passFaults(TensorBuilder &tensors, const Node &node, const std::vector<Node> &nodes,
                  ArrayRef<Faults> all, Value condition) {
  const trace::Family family = trace::familyOf(node.op);
  if (family == trace::Family::view && node.args.size() > 1)
    return {throughPieces(tensors, node, nodes, all)};
  Faults faults;
  const auto add = [&](Fault fault) { addFault(tensors, node.shape, faults, std::move(fault)); };
  for (auto [position, arg] : llvm::enumerate(node.args)) {
    if (family > trace::Family::view && !all[arg].empty())
      add(throughCombination(tensors, node, position, merged(tensors, nodes[arg].shape, all[arg])));
    else
      for (const Fault &fault : all[arg])
        add(family == trace::Family::view
                ? throughView(tensors, node, fault)
                : throughElement(tensors, node, position, fault, condition));
  }
  return faults;
}

Value reportFaults(TensorBuilder &tensors, Value tensor, const Faults &faults) {
  for (const Fault &fault : faults) {
    const Value indices = fault.indices ? fault.indices : tensors.fill({}, int64_t(0), DType::i64);
    tensor = tensors.map(expr::shapeOf(tensor), {tensor, fault.flags, indices}, [&](Args x) {
      const Value bound = tensors.evaluate(fault.indices ? fault.bound : Formula(1));
      expr::ReportOp::create(tensors.b, fault.cause, x[1], x[2], bound, Value());
      return x[0];
    });
  }
  return tensor;
}

} // namespace solder::codegen
