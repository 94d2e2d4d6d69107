#include "compiler/codegen/Lowerings.h"

using namespace mlir;
using solder::expr::Formulas;
using solder::expr::shapeOf;

namespace solder::codegen {
namespace {

/// An index as counted from the start of its axis, and whether it is out of range.
std::pair<Scalar, Scalar> placeIn(const Scalar &bound, const Scalar &value,
                                  const Indices &indices) {
  const Scalar index =
      indices.countsFromEnd ? select(value < value.like(0), value + bound, value) : value;
  return {index, bound.asUnsigned() <= index};
}

} // namespace

Gather::Gather(TensorBuilder &tensors, const trace::Node &node, const Formulas &sourceShape)
    : tensors(tensors), node(node), indexShape(node.shape) {
  for (int axis : node.axes)
    extents.push_back(sourceShape[axis]);
  // Otherwise the indices' shape stands in place of the indexed axes.
  if (node.op != trace::Op::take_along_axis) {
    ptrdiff_t trailing = std::ssize(sourceShape) - node.axes.back() - 1;
    indexShape = {node.shape.begin() + node.axes.front(), node.shape.end() - trailing};
  }
}

Value locate(TensorBuilder &tensors, const Formulas &shape, ArrayRef<Indices> indices,
             const Formulas &extents, int64_t outside, bool reports) {
  auto inputs = llvm::map_to_vector(indices, [](const Indices &each) { return each.tensor; });
  return tensors.map(shape, inputs, [&](ArrayRef<Scalar> values) {
    Scalar position, isOutside;
    for (auto [value, each, extent] : llvm::zip_equal(values, indices, extents)) {
      const Scalar bound = tensors.evaluate(extent);
      const auto [index, misses] = placeIn(bound, value, each);
      if (reports)
        expr::ReportOp::create(tensors.b, misses, value,
                               tensors.evaluate(each.reportedBound(extent)), Value());
      position = position ? position * bound + index : index;
      isOutside = isOutside ? isOutside | misses : misses;
    }
    return select(isOutside, position.like(double(outside)), position);
  });
}

Value Gather::positions(ArrayRef<Indices> indices, bool reports) const {
  return locate(tensors, indexShape, indices, extents, /*outside=*/0, reports);
}

Value Gather::misses(const Indices &indices, size_t axis) const {
  return spread(tensors.map(indexShape, indices.tensor, [&](ArrayRef<Scalar> x) {
    return placeIn(tensors.evaluate(extents[axis]), x[0], indices).second;
  }));
}

Value Gather::spread(Value tensor) const {
  Value whole = tensors.broadcast(tensor, indexShape);
  if (node.op == trace::Op::take_along_axis)
    return whole;
  Formulas index = expr::indexOf(node.shape);
  auto first = index.begin() + node.axes.front();
  return tensors.view(whole, node.shape, {first, first + std::ssize(indexShape)});
}

Value Gather::read(Value source, Value positions) const {
  Formulas own = shapeOf(source), index = expr::indexOf(node.shape);
  Formula extent = Formula::product(extents);
  Formula position = Formula::variable(int(node.shape.size()), extent);
  // Nothing is read from an empty axis, and nothing may be divided by its size.
  Formulas indexed =
      extent == 0 ? Formulas(extents.size(), position) : expr::delinearize(position, extents);
  ptrdiff_t trailing = std::ssize(own) - node.axes.back() - 1;
  auto first = index.erase(index.begin() + node.axes.front(), index.end() - trailing);
  index.insert(first, indexed.begin(), indexed.end());
  for (auto [i, size] : llvm::zip(index, own))
    i = size == 1 ? Formula(0) : i;
  return tensors.view(source, node.shape, index, spread(positions));
}

} // namespace solder::codegen
