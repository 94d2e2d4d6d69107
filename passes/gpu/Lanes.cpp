#include "passes/gpu/Lanes.h"

#include "dialects/kernel/KernelOps.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

using namespace mlir;

namespace solder::gpu {
namespace {

Scalar wordByWord(const Scalar &x, function_ref<Value(Value)> move) {
  return fromWords(x.builder(), llvm::map_to_vector(toWords(x), move), x.type());
}

} // namespace

SmallVector<Value, 2> toWords(const Scalar &x) {
  Emitter &b = x.builder();
  const Scalar bits = x.bitcast(b.getIntegerType(x.width())).asUnsigned();
  SmallVector<Value, 2> words = {bits.to(b.getI32Type())};
  if (wordsIn(x.type()) == 2)
    words.push_back(apply<arith::ShRUIOp>(bits, bits.like(32)).to(b.getI32Type()));
  return words;
}

Scalar fromWords(Emitter &b, ValueRange words, Type type) {
  const Type bitsType = b.getIntegerType(type.getIntOrFloatBitWidth());
  Scalar bits = Scalar(b, words[0], /*isUnsigned=*/true).to(bitsType);
  if (wordsIn(type) == 2) {
    const Scalar high = Scalar(b, words[1], /*isUnsigned=*/true).to(bitsType);
    bits = bits | apply<arith::ShLIOp>(high, high.like(32));
  }
  return bits.bitcast(type);
}

SmallVector<Value> toWords(Emitter &b, ValueRange tuple) {
  SmallVector<Value> words;
  for (Value member : tuple)
    words.append(toWords({b, member}));
  return words;
}

SmallVector<Value> fromWords(Emitter &b, ValueRange words, TypeRange types) {
  SmallVector<Value> tuple;
  for (Type type : types) {
    tuple.push_back(fromWords(b, words, type));
    words = words.drop_front(wordsIn(type));
  }
  return tuple;
}

Scalar shuffle(const Scalar &x, int lanes) {
  return wordByWord(
      x, [&](Value word) { return kernel::ShuffleOp::create(x.builder(), word, lanes); });
}

Scalar shuffleFrom(const Scalar &x, Value lane) {
  return wordByWord(
      x, [&](Value word) { return kernel::ShuffleFromOp::create(x.builder(), word, lane); });
}

} // namespace solder::gpu
