#pragma once

#include "dialects/expr/ExprOps.h"
#include "passes/Options.h"
#include "runtime/Target.h"

#include <mlir/IR/BuiltinOps.h>

namespace solder {

/// The symbolic sizes that a module is being compiled for. A pass may ask about them, and each
/// answer is recorded in the module as a guard, so the plan is reused exactly where it would have
/// come out the same. Questions about fixed sizes record nothing.
class Sizes {
public:
  explicit Sizes(mlir::ModuleOp module);
  static void attach(mlir::ModuleOp module, llvm::ArrayRef<int64_t> symbols, Reach reach);
  /// Each is at least 0 wherever the module is valid.
  static expr::Formulas guardsOf(mlir::ModuleOp module);

  Reach reach() const { return planReach; }
  bool atMost(const Formula &size, int64_t bound);
  /// The same, for a choice that is also right, and not much slower, if the answer is a wrong no.
  bool isSmall(const Formula &size, int64_t bound) {
    return (size.isConstant() || planReach == Reach::exact) && atMost(size, bound);
  }
  /// A fixed size itself, else the power of two at or above it, at least `floor`. Sizes above
  /// `ceiling` share one bucket, 2 * ceiling.
  int64_t bucket(const Formula &size, int64_t floor, int64_t ceiling);
  /// Makes `size` a known multiple of the power of two `factor` if it is one now, by rewriting a
  /// symbol `s` as `k * (s / k)` throughout `scope`. Formulas read from `scope` before are stale.
  /// With `orLess` it settles for a smaller power of two, at the price of more plans.
  void exposeMultiple(mlir::Operation *scope, const Formula &size, int64_t factor,
                      bool orLess = true);

  /// The present value, with symbols raised to `floor`. It is not guarded, so it may steer only
  /// choices that are right for any size.
  int64_t hint(const Formula &size, int64_t floor = 0) const;

  /// A symbol that no run provides, and that a pass must replace. Its guards can't be checked, so
  /// answers about it must stay right for any value up to `example`, which should be odd.
  Formula addSymbol(int64_t example);
  /// Drops the guards that `isStale` picks.
  void dropGuards(llvm::function_ref<bool(const Formula &)> isStale);

private:
  void guard(const Formula &nonNegative);

  mlir::ModuleOp module;
  llvm::SmallVector<int64_t> symbols;
  Reach planReach = Reach::exact;
};

/// The device that a module is being compiled for; an H100 if the module doesn't say.
runtime::Target targetOf(mlir::ModuleOp module);
void attachTarget(mlir::ModuleOp module, const runtime::Target &target);

} // namespace solder
