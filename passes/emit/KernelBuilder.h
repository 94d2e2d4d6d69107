#pragma once

#include "dialects/kernel/KernelOps.h"
#include "passes/analysis/Sizes.h"
#include "passes/emit/Scalar.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include <unordered_map>

namespace solder {

/// Emits formulas as integer arithmetic, each at most once in a scope.
class FormulaEmitter {
public:
  /// `sizeOf` gives a formula without variables as an i64 that dominates everything.
  FormulaEmitter(Emitter &b, mlir::Type indexType,
                 std::function<mlir::Value(const Formula &)> sizeOf = nullptr)
      : indexType(indexType), b(b), sizeOf(std::move(sizeOf)), scopes(1) {}

  /// The variable for `value`, which lies in [0, extent) wherever it matters.
  Formula bind(mlir::Value value, const Formula &extent);
  /// A variable for `formula`, whose range [0, extent) can then simplify what is built on it.
  Formula name(const Formula &formula, const Formula &extent) {
    return bind(emit(formula), extent);
  }
  Scalar emit(const Formula &formula);
  /// Whether `formula >= 0`, as an i1; null if it always is.
  mlir::Value holds(const Formula &formula);
  /// The same for `a < b`.
  mlir::Value less(const Formula &a, const Formula &b) { return holds(b - 1 - a); }

  /// Emits `body` for a nested region, whose values are forgotten afterwards.
  void nested(llvm::function_ref<void()> body);
  /// An `scf.if` without results; `body` runs inline if `condition` is null.
  void when(mlir::Value condition, llvm::function_ref<void()> body);
  using LoopBody =
      llvm::function_ref<llvm::SmallVector<mlir::Value>(const Formula &, mlir::ValueRange)>;
  /// An `scf.for` over [0, trips) that carries `initial`; inline if there is one trip.
  llvm::SmallVector<mlir::Value> loop(const Formula &trips, mlir::ValueRange initial,
                                      LoopBody body);

  const mlir::Type indexType;

private:
  struct Scope {
    std::unordered_map<Formula, mlir::Value> values, conditions;
  };
  mlir::Value remember(std::unordered_map<Formula, mlir::Value> Scope::*table, const Formula &key,
                       llvm::function_ref<mlir::Value()> compute);
  Scalar emitTerm(const Formula::Term &term);
  Scalar emitAtom(const Atom &atom);
  Scalar divide(const Scalar &numerator, const Formula &divisor);

  Emitter &b;
  std::function<mlir::Value(const Formula &)> sizeOf;
  std::vector<Scope> scopes;
  std::vector<mlir::Value> variables;
};

/// Builds the `func.func` that replaces a fusion. Its arguments are added as they are asked for,
/// and stay in the order tensors, workspaces, scalars.
class KernelBuilder {
public:
  /// Starts a kernel before `fusion`, with the fusion's number and mechanisms.
  KernelBuilder(expr::FusionOp fusion, llvm::StringRef name, mlir::Type indexType);

  /// The argument for an `expr.buffer`.
  mlir::Value buffer(mlir::Value exprBuffer);
  mlir::Value errorFlag();
  mlir::Value scalar(expr::ScalarOp op);
  mlir::Value size(const Formula &formula);
  /// Ends the body, and erases the fusion.
  void finish(const Formula &blocks, int threads, int cluster = 1, int resident = 1);

  mlir::func::FuncOp function;
  Emitter b;
  FormulaEmitter index;

private:
  mlir::Value argument(kernel::ArgumentKind kind, const Formula &value, mlir::Type type);

  expr::FusionOp fusion;
  llvm::DenseMap<mlir::Attribute, mlir::Value> arguments;
};

/// Adds an argument after all those of its own or an earlier kind.
mlir::Value insertArgument(mlir::func::FuncOp kernel, kernel::ArgumentAttr what, mlir::Type type);
/// Records for `solder explain` that a mechanism is used in the fusion or kernel around `op`.
void noteMechanism(mlir::Operation *op, llvm::StringRef name);
/// i32 if every formula of the fusion is sure to fit, with room to spare, else i64. With
/// `countsPoints` the number of its points must fit too.
mlir::Type indexTypeFor(expr::FusionOp fusion, Sizes &sizes, bool countsPoints = true);

/// The first word of a `runtime::FaultRecord`. `site` may be null.
Scalar faultHead(const Scalar &bound, mlir::Value site);

} // namespace solder
