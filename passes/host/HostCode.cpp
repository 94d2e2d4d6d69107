#include "passes/host/HostCode.h"

#include "passes/emit/ConvertToLlvm.h"
#include "passes/host/Passes.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/IR/TypeUtilities.h>
#include <mlir/Transforms/DialectConversion.h>

using namespace mlir;

namespace solder {
namespace generated {
#define GEN_PASS_REGISTRATION
#include "passes/host/Passes.h.inc"
} // namespace generated

void registerHostPasses() { generated::registerHostPasses(); }

} // namespace solder

namespace solder::host {
namespace {

func::FuncOp enclosingFunction(Emitter &b) {
  return b.getInsertionBlock()->getParent()->getParentOfType<func::FuncOp>();
}

/// Makes a branch that gives buffers give their addresses.
void chooseAmongPointers(scf::IfOp branch) {
  for (OpResult result : branch.getResults()) {
    const Type buffer = result.getType();
    if (!isa<kernel::BufferType>(buffer))
      continue;
    Emitter b(branch.getLoc(), branch);
    for (scf::YieldOp yield : {branch.thenYield(), branch.elseYield()}) {
      b.setInsertionPoint(yield);
      OpOperand &given = yield->getOpOperand(result.getResultNumber());
      given.set(pointerTo(b, given.get()));
    }
    b.setInsertionPointAfter(branch);
    result.setType(pointerType(b));
    auto cast = UnrealizedConversionCastOp::create(b, buffer, result);
    result.replaceAllUsesExcept(cast.getResult(0), cast);
  }
}

} // namespace

Type pointerType(Builder &b) { return LLVM::LLVMPointerType::get(b.getContext()); }

Value pointerTo(Emitter &b, Value buffer) {
  return UnrealizedConversionCastOp::create(b, pointerType(b), buffer).getResult(0);
}

Value advance(Emitter &b, Value pointer, Type element, Value count) {
  auto vector = dyn_cast<VectorType>(count.getType());
  Type result = vector ? vector.clone(pointerType(b)) : pointerType(b);
  return LLVM::GEPOp::create(b, result, element, pointer, ValueRange(count));
}

Value stackSlot(Emitter &b, Type element, int64_t count) {
  const OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(&enclosingFunction(b).front());
  Value size = LLVM::ConstantOp::create(b, b.getI64Type(), count);
  return LLVM::AllocaOp::create(b, pointerType(b), element, size, kernel::kMaxAccessBytes);
}

Value callImport(Emitter &b, StringRef name, ValueRange arguments, Type result) {
  auto module = enclosingFunction(b)->getParentOfType<ModuleOp>();
  auto callee = module.lookupSymbol<LLVM::LLVMFuncOp>(name);
  if (!callee) {
    const OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(module.getBody());
    auto type = LLVM::LLVMFunctionType::get(result ? result : b.getType<LLVM::LLVMVoidType>(),
                                            llvm::to_vector(arguments.getTypes()));
    callee = LLVM::LLVMFuncOp::create(b, name, type);
  }
  auto call = LLVM::CallOp::create(b, callee, arguments);
  return result ? call.getResult() : Value();
}

std::string libraryFunctionFor(Operation *op) {
  StringRef name = libraryNameOf(op);
  // The C library lacks this one, which is a square root and a division.
  if (name.empty() || isa<math::RsqrtOp>(op))
    return {};
  return (name + (getElementTypeOrSelf(op->getResult(0)).isF32() ? "f" : "")).str();
}

void loadArgumentsFromSlots(func::FuncOp kernel, TypeRange extra) {
  Block &body = kernel.front();
  Emitter b(kernel.getLoc(), &body, body.begin());
  const unsigned count = body.getNumArguments();
  Value slots = body.addArgument(pointerType(b), b.getLoc());
  for (Type type : extra)
    body.addArgument(type, b.getLoc());
  for (BlockArgument argument : body.getArguments().take_front(count)) {
    // Of a batch's many arguments, a block loads only its own instance's.
    const OpBuilder::InsertionGuard guard(b);
    if (argument.hasOneUse() && isa<scf::YieldOp>(*argument.user_begin()))
      b.setInsertionPoint(*argument.user_begin());
    const bool isBuffer = isa<kernel::BufferType>(argument.getType());
    Value slot = advance(b, slots, b.getI64Type(),
                         Scalar::integer(b, b.getI64Type(), argument.getArgNumber()));
    Value value = LLVM::LoadOp::create(b, isBuffer ? pointerType(b) : argument.getType(), slot);
    if (isBuffer)
      placeBuffer(b, argument, value);
    else
      argument.replaceAllUsesWith(value);
  }
  kernel.walk(chooseAmongPointers);
  body.eraseArguments(0, count);
  kernel.removeArgAttrsAttr();
  kernel.setFunctionType(b.getFunctionType(body.getArgumentTypes(), {}));
}

void placeBuffer(Emitter &b, Value buffer, Value pointer) {
  buffer.replaceAllUsesWith(
      UnrealizedConversionCastOp::create(b, buffer.getType(), pointer).getResult(0));
}

LogicalResult convertHostCode(ModuleOp module) {
  SmallVector<UnrealizedConversionCastOp> casts;
  module.walk([&](UnrealizedConversionCastOp cast) { casts.push_back(cast); });
  reconcileUnrealizedCasts(casts);
  return convertToLlvm(
      module, [](kernel::Space) { return 0U; },
      [](const LLVMTypeConverter &, RewritePatternSet &) {});
}

} // namespace solder::host
