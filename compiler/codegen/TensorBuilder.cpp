#include "compiler/codegen/TensorBuilder.h"

#include "compiler/codegen/ScalarBody.h"

using namespace mlir;
using solder::expr::Formulas;
using solder::expr::shapeOf;

namespace solder::codegen {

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
  expr::YieldOp::create(b, Value(result));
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

Value TensorBuilder::round(Value tensor, DType from, DType to) {
  if (!isNarrowFloat(to))
    return convert(tensor, from, to);
  return map(shapeOf(tensor), tensor,
             [&](Args x) { return roundTo({b, x[0], isUnsignedInteger(from)}, to); });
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

Value TensorBuilder::slice(Value x, int axis, const Formula &start, const Formula &length,
                           int64_t step) {
  Formulas shape = shapeOf(x);
  shape[axis] = length;
  Formulas index = expr::indexOf(shape);
  index[axis] = start + index[axis] * step;
  return view(x, shape, index);
}

Value TensorBuilder::take(Value x, int axis, Value positions) {
  Formulas shape = shapeOf(x);
  const Formula extent = std::exchange(shape[axis], shapeOf(positions)[axis]);
  Formulas index = expr::indexOf(shape);
  index[axis] = Formula::variable(int(shape.size()), extent);
  Value wide = map(shapeOf(positions), positions,
                   [&](Args p) { return p[0].asUnsigned().to(b.getI64Type()); });
  return view(x, shape, index, broadcast(wide, shape));
}

Value TensorBuilder::iota(const Formulas &shape, int axis, Type type) {
  return map(shape, {}, [&](Args) { return evaluate(expr::indexOf(shape)[axis]).to(type); });
}

Value TensorBuilder::tiles(Value x, int64_t length, int64_t filler) {
  Formulas shape = shapeOf(x), rest = shape;
  const Formula count = Formula::ceilDiv(shape.back(), length);
  rest.back() = count * length - shape.back();
  Value padding =
      map(rest, {}, [&](Args) { return Scalar::integer(b, expr::elementOf(x), filler); });
  shape.back() = count;
  shape.emplace_back(length);
  Formulas index = expr::indexOf(shape);
  index[index.size() - 2] = index[index.size() - 2] * length + index.back();
  index.pop_back();
  return view(concat({x, padding}, int(rest.size()) - 1), shape, index);
}

SmallVector<Value> TensorBuilder::scan(ValueRange inputs, int axis, Combine combine) {
  ValueRange tensors =
      inputs.take_front(llvm::count_if(inputs.getTypes(), llvm::IsaPred<expr::TensorType>));
  // A kernel with one column would be elementwise.
  if (shapeOf(tensors.front())[axis] == 1)
    return tensors;
  auto op = expr::ScanOp::create(b, tensors.getTypes(), inputs, axis);
  OpBuilder::InsertionGuard guard(b);
  Block *block = b.createBlock(&op.getRegion());
  std::array<SmallVector<Scalar>, 2> sides;
  for (SmallVector<Scalar> &side : sides)
    for (Value x : tensors)
      side.emplace_back(b, block->addArgument(expr::elementOf(x), b.getLoc()));
  expr::YieldOp::create(b, combine(sides[0], sides[1]));
  return op.getResults();
}

} // namespace solder::codegen
