// A gate multiplies one half of a product's columns by the other, and a rotation mixes them. That
// needs two rows of a fusion. As two products of half the size, both halves come from one row, and
// the consumer joins their kernel.

#include "passes/Passes.h"
#include "passes/analysis/Products.h"

#include <llvm/ADT/SetVector.h>

using namespace mlir;
using namespace solder::expr;

namespace solder {
#define GEN_PASS_DEF_SPLITPRODUCTS
#include "passes/Passes.h.inc"
namespace {

constexpr size_t kMostParts = 4, kMostOps = 16;

ViewOp asPlainView(Operation *op) {
  auto view = dyn_cast<ViewOp>(op);
  return view && !view.getPositions() ? view : nullptr;
}

/// Whether formulas that differ only in their constants never have the same value. They are
/// compared modulo each coefficient, since the terms that it divides then drop out.
bool areDisjoint(const Formulas &places) {
  const Formula shared = places.front() - places.front().constantTerm();
  if (llvm::any_of(places, [&](const Formula &x) { return !(x - shared).isConstant(); }))
    return false;
  SmallVector<int64_t> periods = {int64_t(1) << 60};
  for (const Formula::Term &term : shared.terms())
    periods.push_back(std::abs(term.coefficient));
  return llvm::any_of(periods, [&](int64_t period) {
    Formula within;
    for (const Formula::Term &term : shared.terms())
      if (term.coefficient % period != 0)
        within = within + Formula::fromTerms({term}, 0);
    const std::optional<int64_t> reach = (within.upperBound() - within.lowerBound()).asConstant();
    for (auto [number, one] : llvm::enumerate(places))
      for (const Formula &other : ArrayRef(places).take_front(number))
        if (int64_t apart = llvm::mod((one - other).constantTerm(), period);
            !reach || std::min(apart, period - apart) <= *reach)
          return false;
    return true;
  });
}

/// Whether all the parts go through maps alone into one map.
bool meetAgain(ArrayRef<ViewOp> parts) {
  DenseMap<Operation *, size_t> reached;
  for (ViewOp part : parts) {
    llvm::SmallSetVector<Operation *, kMostOps> found;
    found.insert(part);
    for (size_t i = 0; i < std::min(found.size(), kMostOps); ++i)
      for (Operation *user : found[i]->getUsers())
        if (isa<MapOp>(user) && found.insert(user) && ++reached[user] == parts.size())
          return true;
  }
  return false;
}

/// A product, the maps and views that each have it as their only user, and the views of the last.
class Splitter {
public:
  explicit Splitter(ReduceOp product) : product(product) {
    Operation *last = product;
    for (chain.insert(last); last->hasOneUse() && chain.size() < kMostOps; chain.insert(last)) {
      Operation *user = *last->user_begin();
      if (!isa<MapOp>(user) && !asPlainView(user))
        break;
      last = user;
    }
    parts = llvm::map_to_vector(last->getUsers(), asPlainView);
  }

  bool pays() {
    if (parts.size() < 2 || parts.size() > kMostParts || llvm::is_contained(parts, nullptr) ||
        Formula::product(shapeOf(parts.front())) * std::ssize(parts) !=
            Formula::product(shapeOf(product)) ||
        !meetAgain(parts))
      return false;
    // An element that two products computed could have two values.
    Formulas places;
    for (ViewOp part : parts) {
      Formulas index = part.getIndex();
      for (Operation *op : llvm::reverse(chain))
        if (auto view = dyn_cast<ViewOp>(op))
          index = substitute(view.getIndex(), index);
      places.push_back(linearize(index, shapeOf(product)));
    }
    return areDisjoint(places);
  }

  void split() {
    Operation *terms = product.getSource().getDefiningOp();
    const SmallVector<Operation *> replaced(chain.getArrayRef());
    chain.insert(terms);
    for (ViewOp part : parts) {
      OpBuilder b(part);
      part.replaceAllUsesWith(partOf(b, part.getSource(), shapeOf(part), part.getIndex()));
      part.erase();
    }
    // Another product may have shared the chain's end, and now has the parts as its only users.
    for (Operation *op : llvm::reverse(replaced))
      op->erase();
    terms->erase();
  }

private:
  /// Computes the view of `tensor` with this shape and index, from views of the chain's inputs.
  Value partOf(OpBuilder &b, Value tensor, const Formulas &shape, const Formulas &index) {
    Operation *op = tensor.getDefiningOp();
    const auto type = b.getType<expr::TensorType>(shape, elementOf(tensor));
    if (!chain.contains(op))
      return ViewOp::create(b, op->getLoc(), type, tensor, nullptr, index);
    if (auto view = dyn_cast<ViewOp>(op))
      return partOf(b, view.getSource(), shape, substitute(view.getIndex(), index));
    if (op == product)
      return sumOf(b, type, index);
    auto inputs =
        llvm::map_to_vector(op->getOperands(), [&](Value x) { return partOf(b, x, shape, index); });
    Operation *copy = b.clone(*op);
    copy->setOperands(inputs);
    copy->getResult(0).setType(type);
    rewriteFormulas(copy, [&](const Formula &x) { return substitute(x, index); });
    return copy->getResult(0);
  }

  Value sumOf(OpBuilder &b, expr::TensorType type, Formulas index) {
    Formulas shape = type.getShape();
    SmallVector<int> axes;
    for (auto [axis, size] : llvm::zip(product.getAxes(), product.getReducedShape())) {
      axes.push_back(int(shape.size()));
      shape.push_back(size);
      index.insert(index.begin() + axis, indexOf(shape).back());
    }
    Value terms = partOf(b, product.getSource(), shape, index);
    return ReduceOp::create(b, product.getLoc(), type, Reduction::sum, terms, axes, 0);
  }

  ReduceOp product;
  llvm::SmallSetVector<Operation *, kMostOps> chain;
  SmallVector<ViewOp> parts;
};

struct SplitProducts : impl::SplitProductsBase<SplitProducts> {
  void runOnOperation() override {
    for (ReduceOp sum : llvm::to_vector(getOperation().getOps<ReduceOp>())) {
      if (!reuseOf(sum))
        continue;
      if (Splitter splitter(sum); splitter.pays())
        splitter.split();
    }
  }
};

} // namespace
} // namespace solder
