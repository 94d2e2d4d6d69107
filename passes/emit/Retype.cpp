#include "passes/emit/Retype.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

using namespace mlir;

namespace solder {

void holdAsIntegers(ModuleOp module, function_ref<bool(Type)> isHeld,
                    function_ref<bool(Operation *)> isSpared) {
  auto integerFor = [](Type type) {
    return IntegerType::get(type.getContext(), type.getIntOrFloatBitWidth());
  };
  AttrTypeReplacer replacer;
  replacer.addReplacement(
      [&](FloatType type) { return isHeld(type) ? Type(integerFor(type)) : type; });
  replacer.addReplacement([&](FloatAttr x) -> Attribute {
    return isHeld(x.getType())
               ? IntegerAttr::get(integerFor(x.getType()), x.getValue().bitcastToAPInt())
               : Attribute(x);
  });
  replacer.addReplacement([&](DenseFPElementsAttr x) -> Attribute {
    return isHeld(x.getElementType()) ? x.bitcast(integerFor(x.getElementType())) : Attribute(x);
  });
  module.walk([&](Operation *op) {
    if (!isSpared(op))
      replacer.replaceElementsIn(op, /*replaceAttrs=*/true, /*replaceLocs=*/false,
                                 /*replaceTypes=*/true);
  });
  module.walk([](arith::BitcastOp op) {
    if (op.getType() == op.getIn().getType()) {
      op.replaceAllUsesWith(op.getIn());
      op.erase();
    }
  });
}

} // namespace solder
