#include "passes/emit/FloatTypes.h"

#include "runtime/base/DType.h"

#include <mlir/IR/BuiltinTypes.h>

using namespace mlir;

namespace solder {
namespace {

SmallVector<std::pair<DType, Type>> floatTypes(Builder &b) {
  return {{DType::f64, b.getF64Type()},
          {DType::f32, b.getF32Type()},
          {DType::bf16, b.getBF16Type()},
          {DType::f16, b.getF16Type()},
          {DType::f8e4m3, b.getType<Float8E4M3FNType>()},
          {DType::f8e5m2, b.getType<Float8E5M2Type>()}};
}

} // namespace

Type floatTypeOf(Builder &b, DType dtype) {
  for (auto [each, type] : floatTypes(b))
    if (each == dtype)
      return type;
  llvm::report_fatal_error("the code generator has no float type for " + Twine(nameOf(dtype)));
}

DType dtypeOfFloat(Type type) {
  Builder b(type.getContext());
  for (auto [dtype, each] : floatTypes(b))
    if (each == type)
      return dtype;
  llvm::report_fatal_error("the code generator has a float type that is no dtype");
}

SmallVector<Type> floatTypesOfWidth(Builder &b, unsigned width) {
  SmallVector<Type> types;
  for (auto [dtype, type] : floatTypes(b))
    if (type.getIntOrFloatBitWidth() == width)
      types.push_back(type);
  return types;
}

} // namespace solder
