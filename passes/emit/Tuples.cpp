#include "passes/emit/Tuples.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/IR/IRMapping.h>
#include <mlir/IR/TypeUtilities.h>

using namespace mlir;
using solder::expr::Combine;

namespace solder {

Tuple combineTuples(Emitter &b, Block &body, ValueRange earlier, ValueRange later) {
  IRMapping mapping;
  mapping.map(body.getArguments().take_front(earlier.size()), earlier);
  mapping.map(body.getArguments().take_back(later.size()), later);
  auto vector = dyn_cast<VectorType>(earlier.front().getType());
  for (Operation &op : body.without_terminator()) {
    Operation *copy = b.clone(op, mapping);
    if (!vector)
      continue;
    VectorType type = vector.clone(op.getResult(0).getType());
    copy->getResult(0).setType(type);
    if (auto constant = dyn_cast<arith::ConstantOp>(copy))
      constant.setValueAttr(DenseElementsAttr::get(type, Attribute(constant.getValue())));
  }
  return llvm::map_to_vector(body.back().getOperands(),
                             [&](Value x) { return mapping.lookupOrDefault(x); });
}

Tuple chooseTuple(Emitter &b, Value condition, ValueRange then, ValueRange otherwise) {
  Tuple chosen;
  for (auto [first, second] : llvm::zip_equal(then, otherwise))
    chosen.push_back(condition ? select({b, condition}, {b, first}, {b, second}) : first);
  return chosen;
}

Scalar precedes(Emitter &b, ValueRange x, ValueRange y) {
  const Scalar ours(b, x.front(), /*isUnsigned=*/true), theirs = ours.with(y.front());
  if (x.size() == 1)
    return ours < theirs;
  const Scalar byTheRest = precedes(b, x.drop_front(), y.drop_front());
  const Scalar isTie = ours == theirs;
  return select(isTie, byTheRest, ours < theirs);
}

Scalar digitOf(const Scalar &key, ArrayRef<int> digit) {
  Scalar shifted = apply<arith::ShRUIOp>(key, key.like(digit[0])).to(key.builder().getI32Type());
  return shifted & shifted.like((1 << digit[1]) - 1);
}

Scalar updated(Combine combine, const Scalar &old, const Scalar &update) {
  const bool isUnsigned = combine == Combine::unsigned_min || combine == Combine::unsigned_max;
  const Scalar x = old.to(getElementTypeOrSelf(update.type()), isUnsigned);
  const Scalar result = combine == Combine::set        ? update
                        : combine == Combine::add      ? x + update
                        : combine == Combine::multiply ? x * update
                        : combine == Combine::min || combine == Combine::unsigned_min
                            ? minimum(x, update)
                            : maximum(x, update);
  return result.to(getElementTypeOrSelf(old.type()));
}

} // namespace solder
