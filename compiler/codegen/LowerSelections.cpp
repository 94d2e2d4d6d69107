#include "compiler/codegen/Lowerings.h"
#include "compiler/codegen/ScalarBody.h"
#include "compiler/codegen/Sorter.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

using namespace mlir;
using solder::expr::Formulas;
using solder::expr::shapeOf;

namespace solder::codegen {
namespace {

/// Between a dtype's elements and unsigned keys in the same order. A float's key is the same for
/// both zeros, and for every NaN.
class Encoding {
public:
  Encoding(Emitter &b, DType dtype, bool isDescending)
      : bits(dtype == DType::boolean ? 1 : 8 * bytesOf(dtype)), b(b), dtype(dtype),
        isDescending(isDescending) {}

  /// Of `bits` bits.
  Scalar encode(const Scalar &x) const {
    const Scalar raw = bitsOf(x), top = topBit();
    Scalar key = isSignedInteger(dtype) ? raw ^ top : raw;
    if (isFloat(dtype)) {
      const Scalar above = raw | top, below = ~raw, isNegative = top < raw;
      const Scalar isNumber = x == x; // NOLINT(misc-redundant-expression)
      const Scalar ordered = select(isNegative, below, above);
      key = select(isNumber, ordered, raw.like(-1));
    }
    return (isDescending ? ~key : key).asUnsigned();
  }

  /// The sign bit, which a float's key may lose. It is read from the computed type, since LLVM's
  /// x86 back end takes the wrong bit where only the sign of a bf16 is asked for.
  Scalar isNegative(const Scalar &x) const {
    const Scalar raw = x.bitcast(b.getIntegerType(x.width()));
    return raw < raw.like(0);
  }

  Scalar decode(const Scalar &word, const Scalar &negative) const {
    Scalar key = word.to(b.getIntegerType(bits), /*toUnsigned=*/true);
    key = isDescending ? ~key : key;
    const Scalar top = topBit();
    if (!isFloat(dtype))
      return isSignedInteger(dtype) ? key ^ top : key;
    const Scalar inverse = ~key, isAbove = top <= key, raw = select(isAbove, key, inverse);
    const Scalar magnitude = raw & ~top;
    const Scalar signedBits = select(negative, magnitude | top, magnitude);
    return signedBits.bitcast(storedType(b, dtype)).to(computedType(b, dtype));
  }

  const int bits;

private:
  Scalar bitsOf(const Scalar &x) const {
    return (isFloat(dtype) ? x.to(storedType(b, dtype)).bitcast(b.getIntegerType(bits)) : x)
        .asUnsigned();
  }
  Scalar topBit() const {
    return Scalar::integer(b, b.getIntegerType(bits), llvm::minIntN(bits)).asUnsigned();
  }

  Emitter &b;
  DType dtype;
  bool isDescending;
};

} // namespace

std::array<Value, 2> lowerSelection(TensorBuilder &tensors, const trace::Node &node, Value x) {
  Emitter &b = tensors.b;
  Sorter sorter(tensors);
  const DType dtype = node.operandType;
  const Encoding encoding(b, dtype, node.isReversed);
  const int axis = node.axes[0], last = int(node.shape.size()) - 1;
  Value rows = sorter.moveAxis(x, axis, last);
  const Formulas shape = shapeOf(rows);
  const Words keys{
      tensors.map(shape, rows,
                  [&](Args v) { return encoding.encode(v[0]).to(sorter.wordOf(encoding.bits)); }),
      encoding.bits};
  if (node.op == trace::Op::top_k) {
    Value positions = sorter.moveAxis(sorter.lowest(keys, node.shape[axis]), last, axis);
    return {tensors.take(x, axis, positions), tensors.map(node.shape, positions, [&](Args p) {
              return p[0].asUnsigned().to(b.getI64Type());
            })};
  }

  // A float's sign travels below its position, so that the values need no gather.
  const int signBits = isFloat(dtype) ? 1 : 0;
  Words tags = sorter.positionsIn(shape);
  tags.bits += signBits;
  if (signBits != 0)
    tags.tensor = tensors.map(shape, {tags.tensor, rows}, [&](Args v) {
      const Scalar position = v[0].asUnsigned().to(sorter.wordOf(tags.bits)),
                   twice = position + position;
      return twice + encoding.isNegative(v[1]).to(position.type());
    });
  auto valueOf = [&](const Scalar &key, const Scalar &tag) {
    return encoding.decode(key, (tag & tag.like(1)).to(b.getI1Type()));
  };
  auto positionOf = [&](const Scalar &, const Scalar &tag) {
    return apply<arith::ShRUIOp>(tag, tag.like(signBits)).to(b.getI64Type());
  };
  auto results = sorter.sort(keys, tags, shape.back(), axis,
                             {{valueOf, storedType(b, dtype)}, {positionOf, b.getI64Type()}});
  return {results[0], results[1]};
}

/// Halves the range a fixed number of times, with a gather for each.
Value lowerSearch(TensorBuilder &tensors, const trace::Node &node, Value sorted, Value sought,
                  std::optional<Indices> sorter) {
  Emitter &b = tensors.b;
  const Formulas shape = shapeOf(sorted);
  const int axis = node.axes[0];
  const Formula &length = shape[axis];
  Value before = tensors.fill(node.shape, int64_t(0), DType::i64);
  if (length == 0)
    return before;
  if (sorter)
    sorted = tensors.take(sorted, axis, locate(tensors, shape, *sorter, {length}, /*outside=*/0));
  Formulas index = expr::indexOf(node.shape);
  index.resize(axis);
  index.push_back(Formula::variable(int(node.shape.size()), length));
  for (int bit = Sorter(tensors).bitsFor(length) - 1; bit >= 0; --bit) {
    auto stepFrom = [&](const Scalar &x) {
      return x + Scalar::integer(b, x.type(), int64_t(1) << bit);
    };
    Value probe = tensors.map(node.shape, before, [&](Args x) {
      const Scalar end = tensors.evaluate(Formula::max(length, 1)),
                   within = minimum(stepFrom(x[0]), end);
      return within - within.like(1);
    });
    Value found = tensors.view(sorted, node.shape, index, probe);
    before = tensors.map(node.shape, {before, found, sought}, [&](Args x) {
      const Scalar element(b, x[1], isUnsignedInteger(node.operandType)),
          value = element.with(x[2]);
      // NaN is the largest.
      auto isBelow = [](const Scalar &low, const Scalar &high) {
        const Scalar isLess = ~(high <= low);
        return low.isFloat() ? isLess & (low == low) : isLess; // NOLINT(misc-redundant-expression)
      };
      const Scalar passes = node.isReversed ? ~isBelow(value, element) : isBelow(element, value);
      const Scalar next = stepFrom(x[0]), exists = next <= tensors.evaluate(length);
      return select(exists & passes, next, x[0]);
    });
  }
  return before;
}

} // namespace solder::codegen
