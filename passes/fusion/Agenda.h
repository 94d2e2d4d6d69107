#pragma once

#include "passes/fusion/Groups.h"
#include "passes/fusion/Pieces.h"

#include <map>
#include <unordered_map>

namespace solder::fusion {

/// An op's place in the module. Ops that are added after another share its first number.
using Position = std::pair<int, int>;

/// A root that no kernel has been planned for yet.
struct Root {
  mlir::Operation *op;
  Position position;
  /// The tensor that it stores a piece or all of. Null unless it is a store.
  mlir::Value whole;
  /// The points of its kernel, when that may run, and the group of any folds that it has.
  Formula points;
  Tie tie;
  /// Null unless it belongs in one kernel with the other pieces of its buffer.
  mlir::Value bundle;

  /// Its first tensor, whose shape any others share.
  mlir::Value value() const { return op->getOperand(0); }
};

/// The roots that are still to be planned, the latest first, and the values that they need.
class Agenda {
public:
  using Roots = std::map<Position, Root, std::greater<>>;

  /// `draft` is a grouping of the module as it is. `elementsOf` counts a tensor's elements.
  Agenda(mlir::ModuleOp module, const Grouping &draft, const Folds &folds,
         std::function<double(mlir::Value)> elementsOf);

  bool empty() const { return latest.empty(); }
  const Root &next() const { return alike(latest.begin()->second).at(latest.begin()->first); }
  const Roots &alike(const Formula &points) const { return byPoints.at(points); }
  void remove(const Root &root);

  Position positionOf(mlir::Value value) const { return positions.at(value.getDefiningOp()); }
  /// Whether a kernel gets the value from memory, or from a fold, and never computes it.
  bool isLeaf(mlir::Value value) const;
  /// When a value can be computed, if nothing is stored.
  int waveOf(mlir::Value value) const { return draft.tieOf(value).wave; }
  /// Whether a product's kernel can compute the value from its results, element by element.
  bool followsProduct(mlir::Value value) const;
  /// How many uses of the value some root on the agenda leads to.
  int usesOf(mlir::Value value) const { return uses.lookup(value); }
  /// Whether some store leaves the value in memory anyway.
  bool isStored(mlir::Value value) const { return copies.contains(value); }
  /// The load that stands for a stored value, if there is one yet.
  mlir::Value loadOf(mlir::Value value) const { return copies.lookup(value).load; }

  /// Makes a use that some root leads to read its value from memory. A new store joins the agenda.
  void cut(mlir::OpOperand &use, llvm::StringRef reason);

private:
  struct Copy {
    expr::LoadOp load;
    llvm::SmallVector<expr::StoreOp> stores;
    bool isUsed = false;
  };

  void add(mlir::Operation *op, mlir::Value whole, mlir::Value bundle);
  /// Adds a store of a whole tensor, which stands right after that tensor's op.
  void addInPieces(expr::StoreOp store);
  void count(mlir::Value value, int change);

  const Grouping &draft;
  const Folds &folds;
  std::function<double(mlir::Value)> elementsOf;
  TimeModel time;
  Pieces pieces;
  llvm::DenseMap<mlir::Operation *, Position> positions;
  int added = 0;
  std::map<Position, Formula, std::greater<>> latest;
  std::unordered_map<Formula, Roots> byPoints;
  llvm::DenseMap<mlir::Value, int> uses;
  llvm::DenseMap<mlir::Value, Copy> copies;
};

} // namespace solder::fusion
