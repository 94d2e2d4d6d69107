#include "passes/gpu/tile/Format.h"

#include "passes/emit/FloatTypes.h"
#include "passes/gpu/product/Halves.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

using namespace mlir;

namespace solder::gpu {
namespace {

/// What `x` has the very value of, before any conversions that lose nothing.
Value sourceOf(Value x) {
  Operation *conversion = x.getDefiningOp();
  if (isa<arith::ExtSIOp, arith::ExtUIOp>(conversion))
    return conversion->getOperand(0);
  if (!isa<arith::ExtFOp, arith::TruncFOp>(conversion))
    return x;
  const Value source = sourceOf(conversion->getOperand(0));
  const bool isExact =
      APFloat::isRepresentableBy(cast<FloatType>(source.getType()).getFloatSemantics(),
                                 cast<FloatType>(x.getType()).getFloatSemantics());
  return isExact ? source : x;
}

template <typename Widening> bool areBytes(ArrayRef<Value> factors) {
  return llvm::all_of(factors, [](Value x) {
    return x.getDefiningOp<Widening>() && expr::bytesOf(sourceOf(x).getType()) == 1;
  });
}

} // namespace

Format Format::of(ArrayRef<Value> lefts, ArrayRef<Value> rights, bool allowsByteFloats,
                  bool allowsTf32) {
  const Type own = lefts.front().getType();
  Builder b(own.getContext());
  const std::array isUnsigned = {areBytes<arith::ExtUIOp>(lefts), areBytes<arith::ExtUIOp>(rights)};
  if (own.isInteger(32) && (isUnsigned[0] || areBytes<arith::ExtSIOp>(lefts)) &&
      (isUnsigned[1] || areBytes<arith::ExtSIOp>(rights)))
    return {.element = b.getI8Type(), .sum = own, .isUnsigned = isUnsigned};

  const auto all = llvm::to_vector_of<Value>(llvm::concat<const Value>(lefts, rights));
  for (Type byte : floatTypesOfWidth(b, 8))
    if (allowsByteFloats && own.isF32() &&
        llvm::all_of(all, [&](Value x) { return sourceOf(x).getType() == byte; }))
      return {byte, own};
  for (Type half : floatTypesOfWidth(b, 16))
    if (Halves halves(half); llvm::all_of(all, [&](Value x) { return halves.fits(x); }))
      return {half, own};
  return {own, own, allowsTf32};
}

expr::ReadOp Format::readBehind(Value factor) const {
  const Value source = sourceOf(factor);
  return source.getType() == element ? source.getDefiningOp<expr::ReadOp>() : nullptr;
}

} // namespace solder::gpu
