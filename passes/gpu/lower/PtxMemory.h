#pragma once

#include <mlir/Conversion/LLVMCommon/Pattern.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

namespace solder::gpu {

inline constexpr unsigned kGlobalAddressSpace = 1, kSharedAddressSpace = 3;

/// Lowers the `kernel` ops that access memory, to inline PTX: LLVM has no predicated accesses or
/// cache hints, and would split or narrow vectors.
void addMemoryPatterns(const mlir::LLVMTypeConverter &types, mlir::RewritePatternSet &patterns);

/// Adds a pattern that replaces each `Op` with the values, if any, that `lower(builder, op,
/// adaptor)` gives.
template <typename Op, typename Lower>
void addPattern(const mlir::LLVMTypeConverter &types, mlir::RewritePatternSet &patterns,
                Lower lower) {
  struct Pattern : mlir::ConvertOpToLLVMPattern<Op> {
    Pattern(const mlir::LLVMTypeConverter &types, Lower lower)
        : mlir::ConvertOpToLLVMPattern<Op>(types, /*benefit=*/2), lower(lower) {}
    mlir::LogicalResult matchAndRewrite(Op op, typename Op::Adaptor adaptor,
                                        mlir::ConversionPatternRewriter &rewriter) const override {
      mlir::ImplicitLocOpBuilder b(op.getLoc(), rewriter);
      const auto lowered = lower(b, op, adaptor);
      const mlir::ValueRange results(lowered);
      if (op->getNumResults() == 0)
        rewriter.eraseOp(op);
      else if (results.front())
        rewriter.replaceOp(op, results);
      return mlir::success(op->getNumResults() == 0 || results.front());
    }
    Lower lower;
  };
  patterns.add<Pattern>(types, lower);
}

} // namespace solder::gpu
