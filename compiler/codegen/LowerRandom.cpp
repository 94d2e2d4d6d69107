#include "compiler/codegen/Lowerings.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

using namespace mlir;

namespace solder::codegen {

Value lowerRandomBits(TensorBuilder &tensors, const trace::Node &node, ValueRange operands) {
  const int64_t words = bytesOf(node.dtype) / 4, run = node.step, streams = node.dilation;
  const Formula position = expr::linearize(expr::indexOf(node.shape), node.shape);
  // The element's first word, counted along its own stream.
  const Formula first = (position / run / streams * run + position % run) * words;
  auto inputs = llvm::map_to_vector(operands, [&](Value x) { return tensors.reshape(x, {}); });
  return tensors.map(node.shape, inputs, [&](ArrayRef<Scalar> given) {
    Emitter &b = tensors.b;
    Scalar counter = tensors.evaluate(first / 4),
           stream = tensors.evaluate(position / run % streams);
    counter = given.size() > 1 ? counter + given[1] : counter;
    stream = stream + tensors.evaluate(std::get<int64_t>(node.value));
    auto word = [&](int offset) {
      const Scalar which = tensors.evaluate(first % 4 + offset);
      return Scalar(b, expr::PhiloxOp::create(b, b.getI32Type(), given[0], counter, stream, which),
                    true);
    };
    const Scalar low = word(0);
    if (words == 1)
      return low;
    const Scalar high = word(1).to(b.getI64Type()),
                 shifted = apply<arith::ShLIOp>(high, high.like(32));
    return shifted | low.to(b.getI64Type());
  });
}

} // namespace solder::codegen
