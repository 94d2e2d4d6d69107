// Placements are guessed, and then checked by substitution, so a bad guess can only miss a fusion.

#include "passes/fusion/Placement.h"

using namespace solder::expr;

namespace solder::fusion {
namespace {

/// For a row that is a weighted sum of whole axes and of their upper parts, `index / part`.
std::optional<Formulas> guessByAxis(const Formulas &shape, const Formula &row, const Space &space) {
  Formulas index(shape.size()), rest = shape;
  for (const Formula::Term &term : row.terms()) {
    const AtomRef &digit = term.factors.front();
    bool isSplit = digit->kind == Atom::Kind::quotient;
    const Atom *variable = isSplit ? digit->lhs.asAtom() : digit.get();
    Formula weight =
        Formula::fromTerms({{term.coefficient, {term.factors.begin() + 1, term.factors.end()}}}, 0);
    if (!variable || variable->kind != Atom::Kind::variable || weight.variables() != 0 ||
        term.coefficient < 0)
      return std::nullopt;
    Formula part = isSplit ? digit->rhs : 1;
    std::optional<Formula> extent = shape[variable->id].exactDiv(part);
    if (!extent)
      return std::nullopt;
    index[variable->id] = space.row() / weight % *extent * part;
    rest[variable->id] = part;
  }
  if (Formula::product(rest) != space.columns)
    return std::nullopt;
  for (auto [i, low] : llvm::zip(index, delinearize(space.column(), rest)))
    i = i + low;
  return index;
}

/// For one element to a row, and axes that each join two of the rows' digits, as when heads are put
/// side by side.
std::optional<Formulas> guessByDigit(const Formulas &shape, const Formula &row,
                                     const Space &space) {
  Formulas index(shape.size()), parts(shape.size(), 1);
  row.walk([&](const Atom &atom) {
    const Atom *variable = atom.kind == Atom::Kind::quotient ? atom.lhs.asAtom() : nullptr;
    if (variable && variable->kind == Atom::Kind::variable && size_t(variable->id) < shape.size())
      parts[variable->id] = atom.rhs;
  });
  for (auto [axis, size, part] : llvm::enumerate(shape, parts)) {
    const std::optional<Formula> upper = size.exactDiv(part);
    if (!upper || space.columns != 1)
      return std::nullopt;
    for (const auto &[weight, extent] : {std::pair(Formula(1), part), std::pair(part, *upper)}) {
      Formulas next(shape.size(), 0);
      next[axis] = weight;
      const Formula stride = substitute(row, next);
      if (extent != 1 && (stride == 0 || !stride.isNonNegative()))
        return std::nullopt;
      index[axis] = index[axis] + (extent == 1 ? 0 : space.row() / stride % extent * weight);
    }
  }
  return index;
}

} // namespace

std::optional<Formulas> place(const Formulas &shape, const Formula &row, const Space &space) {
  if (Formula::product(shape) != space.rows * space.columns)
    return std::nullopt;
  for (const std::optional<Formulas> &guess :
       {guessByAxis(shape, row, space),
        std::optional(delinearize(space.row() * space.columns + space.column(), shape)),
        std::optional(delinearize(space.column() * space.rows + space.row(), shape)),
        guessByDigit(shape, row, space)})
    if (guess && substitute(row, *guess) == space.row())
      return guess;
  return std::nullopt;
}

Formula addressOf(const Formulas &index, const Formulas &strides) {
  return std::inner_product(index.begin(), index.end(), strides.begin(), Formula());
}

bool hasQuotient(const Formula &formula) {
  return llvm::any_of(formula.terms(), [](const Formula::Term &term) {
    return llvm::any_of(term.factors, [](const AtomRef &x) {
      return x->kind == Atom::Kind::quotient && x->variables != 0;
    });
  });
}

} // namespace solder::fusion
