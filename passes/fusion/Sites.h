#pragma once

#include "dialects/expr/ExprOps.h"

#include <deque>
#include <unordered_map>

namespace solder::fusion {

/// Which element of a tensor a kernel needs for one of its points, as the number of that index. In
/// `x[1:-1] + x[2:]`, `x` is needed at two sites. Two paths through the graph that give the same
/// site lead to the same element, which the kernel then computes only once.
using Site = int;

/// One tensor at one site.
using Element = std::pair<mlir::Value, Site>;

/// From an element to one that it is computed from.
struct Step {
  mlir::OpOperand *use;
  Site site;
  /// It is needed only where each of these is at least 0. None is known to hold, or to fail.
  expr::Formulas guards;

  Element element() const { return {use->get(), site}; }
};

/// Follows indices through tensor ops.
class Sites {
public:
  /// The variables from `firstPosition` on are free to stand for gathered positions.
  explicit Sites(int firstPosition) : firstPosition(firstPosition) {}

  Site at(const expr::Formulas &index);
  const expr::Formulas &operator[](Site site) const { return indices[site]; }
  /// What `op` needs for its element at `site`, in the order of its operands. A reduction is
  /// unrolled.
  llvm::SmallVector<Step> stepsOf(expr::TensorOp op, Site site);
  /// The element that a position variable stands for.
  Element positionOf(int variable) const { return positions[variable - firstPosition]; }

  const int firstPosition;

private:
  Site through(expr::ViewOp view, Site site);

  struct Hash {
    size_t operator()(const expr::Formulas &index) const { return hash_value(index); }
  };
  std::deque<expr::Formulas> indices;
  std::unordered_map<expr::Formulas, Site, Hash> numbers;
  /// Where an index map leads from a site. A stencil has the same few in each step.
  llvm::DenseMap<std::pair<mlir::Attribute, Site>, Site> mapped;
  llvm::SmallVector<Element> positions;
};

/// Adds `formula >= 0` to `guards`, unless it is known or implied. False if it can never hold.
bool addGuard(expr::Formulas &guards, const Formula &formula);
/// Adds guards that keep `index` inside `shape`.
void addRangeGuards(expr::Formulas &guards, const expr::Formulas &index,
                    const expr::Formulas &shape);
/// Whether `formula >= 0` fails only along a thin edge.
bool mostlyHolds(const Formula &formula);
/// A view that isn't a gather, or null.
expr::ViewOp plainViewOf(mlir::Value value);
/// What any number of such views show, or else the value itself.
mlir::Value behindPlainViews(mlir::Value value);

} // namespace solder::fusion
