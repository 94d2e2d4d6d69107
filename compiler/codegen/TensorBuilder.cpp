#include "compiler/codegen/TensorBuilder.h"

#include "compiler/codegen/ScalarBody.h"
#include "passes/support/Combiner.h"

#include <mlir/Dialect/Math/IR/Math.h>

using namespace mlir;
using solder::expr::Formulas;
using solder::expr::Reduction;
using solder::expr::shapeOf;

namespace solder::codegen {

using Args = ArrayRef<Scalar>;

Value TensorBuilder::map(const Formulas &shape, ValueRange inputs, Body body) {
  auto operands = llvm::map_to_vector(inputs, [&](Value x) { return broadcast(x, shape); });
  // The element type is known only once the body is built.
  auto op = expr::MapOp::create(b, b.getType<expr::TensorType>(shape, b.getI1Type()), operands);
  OpBuilder::InsertionGuard guard(b);
  Block *block = b.createBlock(&op.getRegion());
  auto arguments = llvm::map_to_vector(operands, [&](Value x) {
    return Scalar(b, block->addArgument(expr::elementOf(x), b.getLoc()));
  });
  Scalar result = body(arguments);
  expr::YieldOp::create(b, result);
  op.getResult().setType(b.getType<expr::TensorType>(shape, result.type()));
  return op;
}

Value TensorBuilder::fill(const Formulas &shape, const trace::Scalar &value, DType dtype) {
  return map(shape, {}, [&](Args) { return constant(b, value, dtype); });
}

Value TensorBuilder::convert(Value tensor, DType from, DType to) {
  if (computedType(b, from) == computedType(b, to))
    return tensor;
  return map(shapeOf(tensor), tensor,
             [&](Args x) { return codegen::convert({b, x[0], isUnsignedInteger(from)}, to); });
}

Scalar TensorBuilder::evaluate(const Formula &formula) {
  if (formula.isConstant())
    return Scalar::integer(b, b.getI64Type(), formula.constantTerm());
  return {b, expr::EvalOp::create(b, b.getI64Type(), formula, ValueRange())};
}

Value TensorBuilder::view(Value source, const Formulas &shape, const Formulas &index,
                          Value positions) {
  return expr::ViewOp::create(b, b.getType<expr::TensorType>(shape, expr::elementOf(source)),
                              source, positions, index);
}

Value TensorBuilder::broadcast(Value tensor, const Formulas &shape) {
  Formulas own = shapeOf(tensor), index = expr::indexOf(shape);
  if (own == shape)
    return tensor;
  index.erase(index.begin(), index.end() - ptrdiff_t(own.size()));
  for (auto [i, size] : llvm::zip(index, own))
    i = size == 1 ? Formula(0) : i;
  return view(tensor, shape, index);
}

Value TensorBuilder::reshape(Value tensor, const Formulas &shape) {
  Formulas own = shapeOf(tensor);
  if (own == shape)
    return tensor;
  return view(tensor, shape, expr::delinearize(expr::linearize(expr::indexOf(shape), shape), own));
}

Value TensorBuilder::view(const trace::Node &node, Value source) {
  if (node.op == trace::Op::reshape)
    return reshape(source, node.shape);
  if (node.op == trace::Op::broadcast_to)
    return broadcast(source, node.shape);
  Formulas own = expr::indexOf(node.shape), index = own;
  for (auto [position, axis] : llvm::enumerate(node.axes)) {
    if (node.op == trace::Op::permute_dims)
      index[axis] = own[position];
    else if (node.op == trace::Op::flip)
      index[axis] = node.shape[axis] - 1 - own[axis];
    else
      index[axis] = node.start + own[axis] * node.step;
  }
  return view(source, node.shape, index);
}

Value TensorBuilder::pad(const trace::Node &node, Value source, const trace::Scalar &value,
                         DType dtype) {
  int axis = node.axes.front();
  Formulas before = node.shape, after = node.shape;
  before[axis] = node.start;
  after[axis] = node.shape[axis] - node.start - shapeOf(source)[axis];
  return concat({fill(before, value, dtype), source, fill(after, value, dtype)}, axis);
}

Value TensorBuilder::concat(SmallVector<Value> pieces, int axis) {
  // A tree of narrow joins leaves the fuser places to cut.
  constexpr size_t kMaxPieces = 8;
  llvm::erase_if(pieces, [&](Value piece) { return shapeOf(piece)[axis] == 0; });
  while (pieces.size() > 1) {
    SmallVector<Value> joined;
    for (ArrayRef<Value> rest = pieces; !rest.empty();) {
      ArrayRef<Value> some = rest.take_front(kMaxPieces);
      rest = rest.drop_front(some.size());
      Formulas shape = shapeOf(some.front());
      for (Value piece : some.drop_front())
        shape[axis] = shape[axis] + shapeOf(piece)[axis];
      Type type = b.getType<expr::TensorType>(shape, expr::elementOf(some.front()));
      joined.push_back(expr::ConcatOp::create(b, type, some, axis));
    }
    pieces = joined;
  }
  return pieces.front();
}

Value TensorBuilder::spread(const trace::Node &gather, Value indices) {
  if (gather.op == trace::Op::take_along_axis)
    return broadcast(indices, gather.shape);
  Formulas index = expr::indexOf(gather.shape);
  auto first = index.begin() + gather.axes.front();
  return view(indices, gather.shape, {first, first + ptrdiff_t(shapeOf(indices).size())});
}

Value TensorBuilder::gather(const trace::Node &node, Value source, Value positions) {
  Formulas own = shapeOf(source), index = expr::indexOf(node.shape);
  int axis = node.axes.front();
  auto first = index.erase(index.begin() + axis, index.end() - ptrdiff_t(own.size() - axis - 1));
  index.insert(first, Formula::variable(int(node.shape.size()), own[axis]));
  for (auto [i, size] : llvm::zip(index, own))
    i = size == 1 ? Formula(0) : i;
  return view(source, node.shape, index, spread(node, positions));
}

Value TensorBuilder::reduce(Reduction kind, Value source, ArrayRef<int> axes) {
  Formulas kept = shapeOf(source), dropped = kept;
  for (int axis : llvm::reverse(axes)) {
    kept[axis] = 1;
    dropped.erase(dropped.begin() + axis);
  }
  Combiner combiner(kind, expr::elementOf(source), b.getI64Type());
  if (Formula::product(shapeOf(source)) == 0)
    return map(kept, {}, [&](Args) { return Scalar(b, combiner.identity(b).back()); });
  Type element = combiner.needsPositions() ? b.getI64Type() : expr::elementOf(source);
  Type type = b.getType<expr::TensorType>(dropped, element);
  return reshape(expr::ReduceOp::create(b, type, kind, source, axes), kept);
}

Value TensorBuilder::extremum(Reduction kind, Value source, DType dtype, ArrayRef<int> axes) {
  // Reductions compare signed integers of at least 32 bits. Flipping the top bit puts unsigned
  // ones in that order.
  DType wide = isFloat(dtype) || bytesOf(dtype) >= 4 ? dtype : DType::i32;
  auto reorder = [&](Value tensor) {
    if (!isUnsignedInteger(wide))
      return tensor;
    return map(shapeOf(tensor), tensor, [&](Args x) {
      return x[0] ^ Scalar::integer(b, x[0].type(), llvm::minIntN(x[0].width()));
    });
  };
  Value result = reduce(kind, reorder(convert(source, dtype, wide)), axes);
  bool isIndex = kind == Reduction::argmax || kind == Reduction::argmin;
  return isIndex ? result : convert(reorder(result), wide, dtype);
}

Value TensorBuilder::average(Value source, ArrayRef<int> axes, double correction) {
  Formula count = 1;
  for (int axis : axes)
    count = count * shapeOf(source)[axis];
  Value sum = reduce(Reduction::sum, source, axes);
  return map(shapeOf(sum), sum, [&](Args x) {
    Scalar n = evaluate(count).to(x[0].type());
    return x[0] / (correction == 0 ? n : maximum(n - n.like(correction), n.like(0)));
  });
}

Value TensorBuilder::logSumExp(Value source, ArrayRef<int> axes) {
  Value top = reduce(Reduction::max, source, axes);
  Value terms =
      map(shapeOf(source), {source, top}, [](Args x) { return apply<math::ExpOp>(x[0] - x[1]); });
  return map(shapeOf(top), {top, reduce(Reduction::sum, terms, axes)}, [](Args x) {
    Scalar finite = x[0] + apply<math::LogOp>(x[1]);
    return select(absolute(x[0]) == x[0].like(kInfinity), x[0], finite);
  });
}

Value TensorBuilder::reduction(const trace::Node &node, Value source, DType dtype) {
  using trace::Op;
  DType type = node.op == Op::any || node.op == Op::all ? DType::boolean : node.operandType;
  Value x = convert(source, dtype, type);
  Formulas shape = shapeOf(x);
  auto kept = [&]() -> Value {
    switch (node.op) {
    case Op::sum:
      return reduce(Reduction::sum, x, node.axes);
    case Op::prod:
      return reduce(Reduction::prod, x, node.axes);
    case Op::mean:
      return average(x, node.axes);
    case Op::var: {
      Value squares = map(shape, {x, average(x, node.axes)}, [](Args v) {
        Scalar deviation = v[0] - v[1];
        return deviation * deviation;
      });
      return average(squares, node.axes, std::visit([](auto v) { return double(v); }, node.value));
    }
    case Op::logsumexp:
      return logSumExp(x, node.axes);
    case Op::max_abs:
      x = map(shape, x, [&](Args v) { return absolute({b, v[0], isUnsignedInteger(type)}); });
      [[fallthrough]];
    case Op::max:
      return extremum(Reduction::max, x, type, node.axes);
    case Op::any: {
      // A max would give an empty axis the lowest integer, which is true.
      Value top = reduce(Reduction::max, convert(x, type, DType::i32), node.axes);
      return map(shapeOf(top), top, [](Args v) { return v[0].like(0) < v[0]; });
    }
    case Op::argmax:
      return extremum(Reduction::argmax, x, type, node.axes);
    case Op::argmin:
      return extremum(Reduction::argmin, x, type, node.axes);
    default:
      return extremum(Reduction::min, x, type, node.axes);
    }
  };
  return reshape(kept(), node.shape);
}

} // namespace solder::codegen
