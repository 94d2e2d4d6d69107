#include "compiler/codegen/Lowerings.h"

using namespace mlir;
using solder::expr::Formulas;
using solder::expr::shapeOf;

namespace solder::codegen {
namespace {

/// Where the axes of an operand of this rank lie among the terms'.
ArrayRef<int> placesOf(const trace::Node &node, int side, size_t rank) {
  const ArrayRef<int> all = node.axes;
  return side == 0 ? all.take_front(rank) : all.take_back(rank);
}

/// A view of an operand in `shape`, which is the terms', or the result's once it has been summed.
Value spread(TensorBuilder &tensors, Value x, ArrayRef<int> places, const Formulas &shape) {
  const Formulas own = expr::indexOf(shape);
  Formulas index;
  for (int place : places)
    index.push_back(place == trace::kRepeated || place >= std::ssize(own) ? 0 : own[place]);
  return tensors.view(x, shape, index);
}

} // namespace

Value lowerProduct(TensorBuilder &tensors, const trace::Node &node, std::array<Value, 2> operands) {
  Formulas shape = node.shape;
  SmallVector<int> summed;
  // Of two sizes that are checked to be equal, a fixed one tells the passes more.
  for (int side : {0, 1}) {
    const Formulas own = shapeOf(operands[side]);
    for (auto [place, size] : llvm::zip(placesOf(node, side, own.size()), own)) {
      if (place < std::ssize(node.shape))
        continue;
      shape.resize(std::max<size_t>(shape.size(), place + 1));
      if (side == 0 || size.isConstant())
        shape[place] = size;
    }
  }
  if (llvm::is_contained(shape, Formula(0)))
    return tensors.fill(node.shape, false, node.dtype);
  llvm::append_range(summed, llvm::seq(int(node.shape.size()), int(shape.size())));

  // Reductions have no integers below 32 bits, and the low bits come out the same.
  const DType wide = isInteger(node.dtype) && bytesOf(node.dtype) < 4 ? DType::i32 : node.dtype;
  SmallVector<Value> factors;
  for (int side : {0, 1}) {
    Value x = tensors.convert(operands[side], node.dtype, wide);
    factors.push_back(spread(tensors, x, placesOf(node, side, shapeOf(x).size()), shape));
  }
  Value result = tensors.map(shape, factors, [](Args x) { return x[0] * x[1]; });
  if (!summed.empty()) {
    Type type = tensors.b.getType<expr::TensorType>(node.shape, expr::elementOf(result));
    result = expr::ReduceOp::create(tensors.b, type, expr::Reduction::sum, result, summed, 0);
  }
  return tensors.convert(result, wide, node.dtype);
}

Value lowerProductFlags(TensorBuilder &tensors, const trace::Node &node, int side, Value flags) {
  trace::Node any{.op = trace::Op::any,
                  .dtype = DType::boolean,
                  .operandType = DType::boolean,
                  .shape = shapeOf(flags)};
  const ArrayRef<int> places = placesOf(node, side, any.shape.size());
  for (auto [axis, place] : llvm::enumerate(places)) {
    if (place >= std::ssize(node.shape)) {
      any.axes.push_back(int(axis));
      any.shape[axis] = 1;
    }
  }
  return spread(tensors, any.axes.empty() ? flags : lowerReduction(tensors, any, flags), places,
                node.shape);
}

} // namespace solder::codegen
