#include "passes/host/HalfFloats.h"

#include "passes/emit/Retype.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/IR/TypeUtilities.h>

using namespace mlir;

namespace solder::host {

Scalar halfBitsOf(const Scalar &x, Type format) {
  Emitter &b = x.builder();
  if (!format.isBF16() || x.width() != 32)
    return x.to(format).bitcast(b.getI16Type());
  auto upper = [](const Scalar &word) { return apply<arith::ShRSIOp>(word, word.like(16)); };
  const Scalar bits = x.bitcast(b.getI32Type());
  const Scalar rounded = bits + bits.like(0x7fff) + (upper(bits) & bits.like(1));
  return upper(select(isNan(x), bits.like(0x7fc00000), rounded)).to(b.getI16Type());
}

Scalar widenedHalf(const Scalar &x, Type format) {
  Emitter &b = x.builder();
  if (!format.isBF16())
    return x.bitcast(format).to(b.getF32Type());
  const Scalar bits = x.bitcast(b.getI16Type()).asUnsigned().to(b.getI32Type());
  return apply<arith::ShLIOp>(bits, bits.like(16)).bitcast(b.getF32Type());
}

/// x86 code takes a bf16 through f32 from one block to the next, which flushes subnormals and
/// changes a NaN's bits.
void holdHalvesAsBits(ModuleOp module, function_ref<bool(Operation *)> isSpared) {
  bool hasAny = false;
  module.walk([&](Operation *op) {
    hasAny |= llvm::any_of(op->getResultTypes(),
                           [](Type type) { return getElementTypeOrSelf(type).isBF16(); });
    const bool widens = isa<arith::ExtFOp>(op);
    if (!isa<arith::ExtFOp, arith::TruncFOp>(op) ||
        !(widens ? op->getOperand(0) : op->getResult(0)).getType().isBF16())
      return;
    Emitter b(op->getLoc(), op);
    const Scalar x(b, op->getOperand(0));
    const Type type = op->getResult(0).getType();
    const Value result = widens ? Value(widenedHalf(x, x.type()).to(type))
                                : arith::BitcastOp::create(b, type, halfBitsOf(x, type));
    op->getResult(0).replaceAllUsesWith(result);
    op->erase();
  });
  if (hasAny)
    holdAsIntegers(
        module, [](Type type) { return type.isBF16(); },
        [&](Operation *op) { return isa<arith::TruncFOp>(op) || isSpared(op); });
}

} // namespace solder::host
