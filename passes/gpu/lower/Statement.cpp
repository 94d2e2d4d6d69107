#include "passes/gpu/lower/Statement.h"

#include "dialects/kernel/KernelOps.h"
#include "passes/emit/FloatTypes.h"
#include "runtime/base/DType.h"

#include <llvm/ADT/StringExtras.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

using namespace mlir;
using namespace solder::kernel;

namespace solder::gpu {

Value constant(Emitter &b, Type type, int64_t value) {
  return LLVM::ConstantOp::create(b, type, value);
}

StringRef ptxNameOf(Type format) {
  StringRef name = nameOf(dtypeOfFloat(format));
  name.consume_front("f8");
  return name;
}

std::string listOf(ArrayRef<std::string> names) { return "{" + llvm::join(names, ", ") + "}"; }

std::string Statement::result(Type type) {
  results.push_back(type);
  return name("=&", type);
}

void Statement::tie(ValueRange before) {
  for (auto [number, value] : llvm::enumerate(before)) {
    operands.push_back(value);
    constraints.push_back(std::to_string(number));
  }
}

std::string Statement::operand(Value value) {
  operands.push_back(value);
  return name("", value.getType());
}

SmallVector<std::string> Statement::resultsOf(Operation *op) {
  return llvm::map_to_vector(op->getResultTypes(), [&](Type type) { return result(type); });
}

SmallVector<std::string> Statement::operandsOf(ValueRange values) {
  return llvm::map_to_vector(values, [&](Value x) { return operand(x); });
}

std::string Statement::address(Value buffer, Value pointer, Value index, uint64_t offset) {
  Type element = elementOf(buffer);
  Value at = LLVM::GEPOp::create(b, pointer.getType(), element, pointer, index);
  int64_t bytes = int64_t(offset) * kernel::bytesOf(element);
  if (!llvm::isInt<31>(bytes))
    at = LLVM::GEPOp::create(b, at.getType(), b.getI8Type(), at,
                             constant(b, b.getI64Type(), std::exchange(bytes, 0)));
  if (spaceOf(buffer) == Space::shared)
    at = LLVM::PtrToIntOp::create(b, b.getI32Type(), at);
  return operand(at) + "+" + std::to_string(bytes);
}

SmallVector<Value> Statement::emit(const std::string &text, bool touchesMemory) {
  Type type = results.size() > 1 ? LLVM::LLVMStructType::getLiteral(b.getContext(), results)
              : results.empty()  ? Type()
                                 : results.front();
  if (touchesMemory)
    constraints.push_back("~{memory}");
  auto op = LLVM::InlineAsmOp::create(b, type ? TypeRange(type) : TypeRange(), operands, text,
                                      llvm::join(constraints, ","), /*has_side_effects=*/true,
                                      /*is_align_stack=*/false, LLVM::TailCallKind::None, nullptr,
                                      nullptr);
  if (results.size() <= 1)
    return op->getResults();
  return llvm::map_to_vector(llvm::seq(int64_t(results.size())), [&](int64_t i) -> Value {
    return LLVM::ExtractValueOp::create(b, op.getRes(), i);
  });
}

std::string Statement::name(const std::string &prefix, Type type) {
  unsigned bits = type.isIntOrFloat() ? type.getIntOrFloatBitWidth() : 64;
  constraints.push_back(prefix + (type.isF32() ? "f"
                                  : bits == 1  ? "b"
                                  : bits == 16 ? "h"
                                  : bits == 32 ? "r"
                                               : "l"));
  return "${" + std::to_string(constraints.size() - 1) + "}";
}

} // namespace solder::gpu
