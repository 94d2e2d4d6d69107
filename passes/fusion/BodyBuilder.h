#pragma once

#include "passes/emit/Scalar.h"
#include "passes/fusion/Demands.h"
#include "passes/fusion/Groups.h"

namespace solder::fusion {

/// The buffers for the results that one fusion folds for another, made when first read.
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
              const Demands::Order &order, Temporaries &temporaries);
  /// Whether it knows how to compute one element of a tensor op.
  static bool canCompute(mlir::Operation *op);
  /// Writes these of the group's stores and scatters, and the temporaries of its other roots.
  void write(llvm::ArrayRef<mlir::Operation *> roots);

private:
  /// The tag of a location's first node, or null.
  mlir::Value siteAt(mlir::Location location);
  /// What a root takes in at its own point.
  llvm::SmallVector<Element> operandsOf(mlir::Operation *root);
  llvm::SmallVector<Element> findOperands();

  mlir::Value get(Element element);
  mlir::Value compute(Element element);
  mlir::Value compute(expr::MapOp map, Element element);
  mlir::Value compute(expr::ViewOp view, Element element);
  mlir::Value compute(expr::ConcatOp concat, Element element);
  mlir::Value compute(expr::ReduceOp reduce, Element element);
  /// The result of one of the group's own roots.
  mlir::Value resultOf(mlir::Value tensor);
  llvm::SmallVector<mlir::Value> resultsOf(mlir::Operation *root, mlir::ValueRange inputs);
  void write(mlir::Value value, mlir::Value buffer, const Formula &address);
  void update(expr::ScatterOp scatter);
  mlir::Value narrowed(mlir::Value value, mlir::Type type);
  expr::Formulas guardsFor(Element element) const;
  mlir::Value read(mlir::Value buffer, const expr::Formulas &strides, Element element);
  /// Whether a point really needs the element, rather than just computes it. Null if all do.
  mlir::Value isWanted(Element element);
  mlir::Value evaluate(const Formula &formula, mlir::Type type);
  /// Renumbers the position variables in `formulas` as one op's operands, and gives those.
  llvm::SmallVector<mlir::Value> bindPositions(expr::Formulas &formulas);

  Emitter b;
  const Group &group;
  const Grouping &grouping;
  Temporaries &temporaries;
  Sites sites{expr::FusionOp::kFirstPosition};
  Demands demands;
  llvm::DenseMap<Element, mlir::Value> known, wanted;
  llvm::DenseMap<mlir::Value, mlir::Value> results;
  /// A report that is still to be made.
  struct Fault {
    mlir::Value holds, index, bound;
    mlir::Location location;
    Element element;
  };
  llvm::SmallVector<Fault> faults;
  llvm::SmallDenseMap<int, mlir::Value> siteTags;
};

} // namespace solder::fusion
