#pragma once

#include "passes/fusion/Grouping.h"
#include "passes/support/Scalar.h"

#include <unordered_map>

namespace solder::fusion {

/// The buffers for values that one fusion stores for another, made when first read.
class Temporaries {
public:
  explicit Temporaries(mlir::ModuleOp module) : module(module) {}
  mlir::Value find(mlir::Value tensor) const { return buffers.lookup(tensor); }
  mlir::Value require(mlir::Value tensor);

private:
  mlir::ModuleOp module;
  llvm::DenseMap<mlir::Value, mlir::Value> buffers;
};

/// Fills a fusion with scalar code, by asking each root for the element at its index. Views only
/// change the index that is asked for, so they leave no trace but in addresses.
class BodyBuilder {
public:
  BodyBuilder(expr::FusionOp fusion, const Group &group, const Grouping &grouping,
              Temporaries &temporaries);
  /// Writes a store's output or an op's temporary.
  void write(mlir::Operation *root);

private:
  /// An element, wanted only where every guard is at least 0.
  struct Element {
    mlir::Value tensor;
    expr::Formulas index, guards;
    bool operator==(const Element &) const = default;
  };
  struct Hash {
    size_t operator()(const Element &x) const {
      return llvm::hash_combine(x.tensor, x.index, x.guards);
    }
  };

  mlir::Value get(const Element &element);
  mlir::Value compute(const Element &element);
  mlir::Value compute(expr::MapOp map, const Element &element);
  mlir::Value compute(expr::ViewOp view, const Element &element);
  mlir::Value compute(expr::ConcatOp concat, const Element &element);
  mlir::Value compute(expr::ReduceOp reduce, const Element &element);
  mlir::Value read(mlir::Value buffer, const Formula &address, const Element &element);
  mlir::Value evaluate(const Formula &formula, mlir::Type type);
  /// Renumbers the position variables in `formulas` as one op's operands, and gives those.
  llvm::SmallVector<mlir::Value> bindPositions(expr::Formulas &formulas);

  Emitter b;
  const Group &group;
  const Grouping &grouping;
  Temporaries &temporaries;
  std::unordered_map<Element, mlir::Value, Hash> known;
  /// The gathered positions. The Kth is variable `kFirstPosition + K`.
  llvm::SmallVector<mlir::Value> positions;
};

} // namespace solder::fusion
