#include "compiler/codegen/Lowerings.h"
#include "compiler/codegen/ScalarBody.h"
#include "passes/analysis/Combiner.h"

#include <mlir/Dialect/Math/IR/Math.h>

using namespace mlir;
using solder::expr::Formulas;
using solder::expr::Reduction;
using solder::expr::shapeOf;

namespace solder::codegen {
namespace {

/// Builds the reductions of one node, whose operand has `dtype`.
class Reducer : TensorBuilder {
public:
  Reducer(const TensorBuilder &tensors, const trace::Node &node)
      : TensorBuilder(tensors), node(node), axes(node.axes), dtype(node.operandType) {}

  Value lower(Value x) {
    switch (node.op) {
    case trace::Op::sum:
      return reduce(Reduction::sum, x);
    case trace::Op::prod:
      return reduce(Reduction::prod, x);
    case trace::Op::mean:
      return perElement(reduce(Reduction::sum, x), x, 0);
    case trace::Op::logsumexp:
      return logSumExp(x);
    case trace::Op::var:
    case trace::Op::var_mean:
      if (node.result == 1)
        return reduce(Reduction::moments, x, /*member=*/0);
      return perElement(reduce(Reduction::moments, x, /*member=*/1), x,
                        std::get<double>(node.value));
    case trace::Op::max:
      return extremum(Reduction::max, x);
    case trace::Op::max_abs:
      return extremum(Reduction::max, map(shapeOf(x), x, [&](Args v) {
                        return absolute({b, v[0], isUnsignedInteger(dtype)});
                      }));
    case trace::Op::min:
    case trace::Op::all:
      return extremum(Reduction::min, x);
    case trace::Op::any: {
      // A max would give an empty axis the lowest integer, which is true.
      Value top = reduce(Reduction::max, convert(x, dtype, DType::i32));
      return map(shapeOf(top), top, [](Args v) { return v[0].like(0) < v[0]; });
    }
    case trace::Op::argmax:
      return position(Reduction::argmax, x);
    case trace::Op::argmin:
      return position(Reduction::argmin, x);
    default:
      refuseOp(node.op);
    }
  }

private:
  /// Keeps the reduced axes, with size 1.
  Value reduce(Reduction kind, Value source, int member = 0) {
    Formulas kept = shapeOf(source), dropped = kept;
    for (int axis : llvm::reverse(axes)) {
      kept[axis] = 1;
      dropped.erase(dropped.begin() + axis);
    }
    if (Formula::product(shapeOf(source)) == 0)
      return map(kept, {}, [&](Args) {
        const Combiner &combiner = Combiner::of(kind);
        Combiner::State nothing = combiner.identity(b, expr::elementOf(source), b.getI64Type());
        return Scalar(b, combiner.finish(b, nothing)[member]);
      });
    Type element = Combiner::of(kind).resultTypes(expr::elementOf(source))[member];
    Type type = b.getType<expr::TensorType>(dropped, element);
    return reshape(expr::ReduceOp::create(b, type, kind, source, axes, member), kept);
  }

  Value extremum(Reduction kind, Value source) {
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
    Value result = reduce(kind, reorder(convert(source, dtype, wide)));
    bool isIndex = Combiner::of(kind).needsPositions();
    return isIndex ? result : convert(reorder(result), wide, dtype);
  }

  /// A node without exactly one axis has them all, and counts in row-major order.
  Value position(Reduction kind, Value source) {
    if (axes.size() != 1) {
      source = reshape(source, {Formula::product(shapeOf(source))});
      axes = {0};
    }
    return extremum(kind, source);
  }

  /// Divides by the number of terms in `source`, less `correction`.
  Value perElement(Value sum, Value source, double correction) {
    Formula count = 1;
    for (int axis : axes)
      count = count * shapeOf(source)[axis];
    return map(shapeOf(sum), sum, [&](Args x) {
      Scalar n = evaluate(count).to(x[0].type());
      return x[0] / (correction == 0 ? n : maximum(n - n.like(correction), n.like(0)));
    });
  }

  Value logSumExp(Value source) {
    Value top = reduce(Reduction::max, source);
    Value terms = map(shapeOf(source), {source, top}, [&](Args x) {
      return approximateIf(isNarrowFloat(dtype), apply<math::ExpOp>(x[0] - x[1]));
    });
    return map(shapeOf(top), {top, reduce(Reduction::sum, terms)}, [](Args x) {
      Scalar finite = x[0] + apply<math::LogOp>(x[1]);
      return select(absolute(x[0]) == x[0].like(kInfinity), x[0], finite);
    });
  }

  const trace::Node &node;
  std::vector<int> axes;
  DType dtype;
};

} // namespace

Value lowerReduction(TensorBuilder &tensors, const trace::Node &node, Value x) {
  return tensors.reshape(Reducer(tensors, node).lower(x), node.shape);
}

} // namespace solder::codegen
