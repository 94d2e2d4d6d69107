#include "passes/emit/ConvertToLlvm.h"

#include <mlir/Conversion/ArithToLLVM/ArithToLLVM.h>
#include <mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h>
#include <mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h>
#include <mlir/Conversion/MathToLLVM/MathToLLVM.h>
#include <mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h>
#include <mlir/Conversion/UBToLLVM/UBToLLVM.h>
#include <mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Transforms/DialectConversion.h>

using namespace mlir;

namespace solder {

LogicalResult
convertToLlvm(ModuleOp module, const std::function<unsigned(kernel::Space)> &addressSpace,
              function_ref<void(const LLVMTypeConverter &, RewritePatternSet &)> addPatterns) {
  MLIRContext *context = module.getContext();
  for (auto buffer : llvm::make_early_inc_range(module.getOps<expr::BufferOp>()))
    if (buffer->use_empty())
      buffer.erase();
  for (auto function : module.getOps<func::FuncOp>())
    function.removeArgAttrsAttr();

  LLVMTypeConverter types(context);
  types.addConversion([&](kernel::BufferType buffer) {
    return LLVM::LLVMPointerType::get(context, addressSpace(buffer.getSpace()));
  });
  RewritePatternSet patterns(context);
  addPatterns(types, patterns);
  populateSCFToControlFlowConversionPatterns(patterns);
  cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
  arith::populateArithToLLVMConversionPatterns(types, patterns);
  populateMathToLLVMConversionPatterns(types, patterns);
  populateVectorToLLVMConversionPatterns(types, patterns);
  populateFuncToLLVMConversionPatterns(types, patterns);
  ub::populateUBToLLVMConversionPatterns(types, patterns);

  ConversionTarget target(*context);
  target.addLegalDialect<LLVM::LLVMDialect>();
  target.addLegalDialect("nvvm");
  target.addLegalOp<ModuleOp>();
  ConversionConfig config;
  config.foldingMode = DialectConversionFoldingMode::Never;
  return applyFullConversion(module, target, std::move(patterns), config);
}

} // namespace solder
