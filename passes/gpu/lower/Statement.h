#pragma once

#include "passes/emit/Scalar.h"

namespace solder::gpu {

/// An integer in the LLVM dialect.
mlir::Value constant(Emitter &b, mlir::Type type, int64_t value);

/// How PTX spells a float type.
llvm::StringRef ptxNameOf(mlir::Type format);
/// Registers in braces.
std::string listOf(llvm::ArrayRef<std::string> names);

/// One PTX statement under construction. Results must be named before operands.
class Statement {
public:
  explicit Statement(Emitter &b) : b(b) {}

  /// It never shares a register with an operand, so it may be cleared before those are read.
  std::string result(mlir::Type type);
  /// Gives the first results their values from before the statement.
  void tie(mlir::ValueRange before);
  std::string operand(mlir::Value value);
  llvm::SmallVector<std::string> resultsOf(mlir::Operation *op);
  llvm::SmallVector<std::string> operandsOf(mlir::ValueRange values);
  std::string guard(mlir::Value mask) { return mask ? "@" + operand(mask) + " " : ""; }
  /// An address as a register and a constant. Shared addresses have 32 bits.
  std::string address(mlir::Value buffer, mlir::Value pointer, mlir::Value index, uint64_t offset);

  llvm::SmallVector<mlir::Value> emit(const std::string &text, bool touchesMemory = true);

private:
  std::string name(const std::string &prefix, mlir::Type type);

  Emitter &b;
  llvm::SmallVector<mlir::Type> results;
  llvm::SmallVector<mlir::Value> operands;
  llvm::SmallVector<std::string> constraints;
};

} // namespace solder::gpu
