#pragma once

#include "passes/fusion/Sites.h"

namespace solder::fusion {

/// The elements that one kernel computes, and where each may be computed without leaving its
/// tensor.
///
/// A padded stencil reaches an element by many paths, each under its own guards. Computing it for
/// each would take exponential work, so it is computed once, wherever it is in range.
class Demands {
public:
  struct Demand {
    /// They hold wherever it is needed, and where they hold it is in range.
    expr::Formulas guards;
    llvm::SmallVector<Step> steps;
    /// Who needs it, each under the guards of its step. A root always does.
    llvm::SmallVector<std::pair<Element, expr::Formulas>, 1> users;
    bool isRoot = false;
  };
  /// Each op's place in the module.
  using Order = llvm::DenseMap<mlir::Operation *, int>;

  /// Follows `roots` back to the values for which `isComputed` is false.
  Demands(Sites &sites, llvm::ArrayRef<Element> roots, const Order &order,
          llvm::function_ref<bool(mlir::Value)> isComputed);

  const Demand &operator[](Element element) const { return demands.at(element); }

private:
  llvm::DenseMap<Element, Demand> demands;
};

} // namespace solder::fusion
