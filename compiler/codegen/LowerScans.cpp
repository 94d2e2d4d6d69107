#include "compiler/codegen/Lowerings.h"
#include "passes/analysis/Sizes.h"

#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/IR/IRMapping.h>

using namespace mlir;
using solder::expr::Formulas;
using solder::expr::shapeOf;

namespace solder::codegen {
namespace {

Value reversedIf(TensorBuilder &tensors, const trace::Node &node, Value x) {
  const Formula length = shapeOf(x)[node.axes[0]];
  return node.isReversed ? tensors.slice(x, node.axes[0], length - 1, length, -1) : x;
}

Scalar logAddExp(const Scalar &x, const Scalar &y) {
  const Scalar top = maximum(x, y), gap = minimum(x, y) - top;
  const Scalar finite = top + apply<math::Log1pOp>(apply<math::ExpOp>(gap));
  return select(absolute(top) == top.like(kInfinity), top, finite);
}

Scalar combine(trace::Op op, const Scalar &x, const Scalar &y) {
  switch (op) {
  case trace::Op::cumulative_sum:
    return x + y;
  case trace::Op::cumulative_prod:
    return x * y;
  case trace::Op::cumulative_max:
    return maximum(x, y);
  case trace::Op::cumulative_min:
    return minimum(x, y);
  case trace::Op::cumulative_logsumexp:
    return logAddExp(x, y);
  default:
    refuseOp(op);
  }
}

/// Computes a tensor of rank 0 at the insertion point, from the scalars that stand for others.
Value inlineMaps(Emitter &b, Value tensor, IRMapping &scalars) {
  if (!scalars.contains(tensor)) {
    auto map = tensor.getDefiningOp<expr::MapOp>();
    for (auto [input, argument] : llvm::zip(map.getInputs(), map.getBody()->getArguments()))
      scalars.map(argument, inlineMaps(b, input, scalars));
    for (Operation &op : map.getBody()->without_terminator())
      b.clone(op, scalars);
    scalars.map(tensor, scalars.lookup(map.getYielded()));
  }
  return scalars.lookup(tensor);
}

} // namespace

Value lowerScan(TensorBuilder &tensors, const trace::Node &node, Value x) {
  const int axis = node.axes[0];
  Formulas initial = node.shape;
  initial[axis] = node.shape[axis] - shapeOf(x)[axis];
  x = tensors.concat({tensors.fill(initial, node.op == trace::Op::cumulative_prod, node.dtype),
                      reversedIf(tensors, node, x)},
                     axis);
  // A CPU adds up a whole row in one chain, whose error would grow with its length.
  const bool widens = node.op == trace::Op::cumulative_sum && isFloat(node.dtype) &&
                      targetOf(tensors.module()).kind == runtime::Target::Kind::cpu;
  const DType wide = widens ? DType::f64 : node.dtype;
  Value result = tensors.scan(
      tensors.convert(x, node.dtype, wide), axis,
      [&](Args earlier, Args later) -> SmallVector<Value> {
        return {combine(node.op, {tensors.b, earlier[0], isUnsignedInteger(wide)}, later[0])};
      })[0];
  return reversedIf(tensors, node, tensors.convert(result, wide, node.dtype));
}

Value lowerUserScan(TensorBuilder &tensors, const trace::Node &node, ValueRange inputs,
                    ArrayRef<std::pair<Value, size_t>> arguments, ValueRange captured,
                    ValueRange combined) {
  // What the combiner captures is the same everywhere, so it can travel as part of the tuple.
  SmallVector<Value> members;
  for (Value x : llvm::concat<Value>(inputs, captured))
    members.push_back(reversedIf(tensors, node, tensors.broadcast(x, node.shape)));
  auto results = tensors.scan(members, node.axes[0], [&](Args earlier, Args later) {
    IRMapping scalars;
    for (auto [tensor, position] : arguments)
      scalars.map(tensor,
                  Value((position < inputs.size() ? earlier : later)[position % inputs.size()]));
    SmallVector<Value> tuple(later.begin(), later.end());
    scalars.map(captured, ArrayRef(tuple).drop_front(inputs.size()));
    for (auto [member, tensor] : llvm::zip(tuple, combined))
      member = inlineMaps(tensors.b, tensor, scalars);
    return tuple;
  });
  return reversedIf(tensors, node, results[node.result]);
}

} // namespace solder::codegen
