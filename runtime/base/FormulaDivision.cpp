// Division, min and max, and the range reasoning that simplifies them.

#include "runtime/base/Formula.h"

#include <algorithm>
#include <numeric>

namespace solder {
namespace {

using Term = Formula::Term;

Formula formulaOf(const Term &term) { return Formula::fromTerms({term}, 0); }

std::optional<Term> divideTerm(Term term, const Term &divisor) {
  if (divisor.coefficient <= 0 || term.coefficient % divisor.coefficient != 0)
    return std::nullopt;
  term.coefficient /= divisor.coefficient;
  for (const AtomRef &factor : divisor.factors) {
    auto at = std::ranges::find_if(term.factors, [&](const AtomRef &x) { return *x == *factor; });
    if (at == term.factors.end())
      return std::nullopt;
    term.factors.erase(at);
  }
  return term;
}

/// Splits `a` into `whole * divisor + rest`, moving as many terms as possible out of `rest`.
std::pair<Formula, Formula> splitMultiples(const Formula &a, const Formula &divisor) {
  if (auto d = divisor.asConstant()) {
    std::vector<Term> whole, rest;
    for (const Term &term : a.terms()) {
      if (term.coefficient % *d == 0)
        whole.push_back({term.coefficient / *d, term.factors});
      else
        rest.push_back(term);
    }
    int64_t quotient = a.constantTerm() / *d, remainder = a.constantTerm() % *d;
    return {Formula::fromTerms(std::move(whole), quotient - (remainder < 0)),
            Formula::fromTerms(std::move(rest), remainder + (remainder < 0 ? *d : 0))};
  }
  // Long division by the term of highest degree.
  const Term &lead = *std::ranges::max_element(divisor.terms(), {},
                                               [](const Term &t) { return t.factors.size(); });
  Formula whole, rest = a;
  for (size_t steps = 4 * a.terms().size(); steps > 0; --steps) {
    std::optional<Term> step;
    for (const Term &term : rest.terms())
      if (auto next = divideTerm(term, lead);
          next && (!step || next->factors.size() > step->factors.size()))
        step = next;
    if (!step)
      break;
    whole = whole + formulaOf(*step);
    rest = rest - formulaOf(*step) * divisor;
  }
  return {whole, rest};
}

bool isNonNegative(const Atom &atom) {
  switch (atom.kind) {
  case Atom::Kind::quotient:
    return atom.lhs.isNonNegative();
  case Atom::Kind::min:
    return atom.lhs.isNonNegative() && atom.rhs.isNonNegative();
  case Atom::Kind::max:
    return atom.lhs.isNonNegative() || atom.rhs.isNonNegative();
  default:
    return true;
  }
}

/// If term `at` of `formula` is the `-a / b * b` of a remainder, gives `a % b` and its multiplier.
struct Remainder {
  Formula value, divisor, multiplier;
};
std::optional<Remainder> findRemainder(const Formula &formula) {
  for (const Term &term : formula.terms()) {
    for (const AtomRef &factor : term.factors) {
      if (factor->kind != Atom::Kind::quotient)
        continue;
      auto multiplier = (formulaOf(term) * -1).exactDiv(Formula(factor) * factor->rhs);
      if (!multiplier || multiplier->variables() != 0)
        continue;
      Formula value = factor->lhs - Formula(factor) * factor->rhs;
      size_t left = (formula - value * *multiplier).terms().size();
      if (left + value.terms().size() <= formula.terms().size())
        return Remainder{value, factor->rhs, *multiplier};
    }
  }
  return std::nullopt;
}

struct Range {
  Formula low, high;
};
Range rangeOf(const Formula &formula);

Range rangeOf(const AtomRef &atom) {
  if (atom->variables == 0)
    return {Formula(atom), Formula(atom)};
  if (atom->kind == Atom::Kind::variable)
    return {0, atom->lhs - 1};
  Range a = rangeOf(atom->lhs), b = rangeOf(atom->rhs);
  if (atom->kind == Atom::Kind::quotient)
    return {a.low / atom->rhs, a.high / atom->rhs};
  auto pick = atom->kind == Atom::Kind::min ? Formula::min : Formula::max;
  return {pick(a.low, b.low), pick(a.high, b.high)};
}

Range multiply(const Range &a, const Range &b) {
  if (b.low.isNonNegative() && (b.low == b.high || a.low.isNonNegative()))
    return {a.low * b.low, a.high * b.high};
  if (a.low == a.high && a.low.isNonNegative())
    return {a.low * b.low, a.low * b.high};
  if (a.low == a.high && (a.low * -1).isNonNegative())
    return {a.low * b.high, a.low * b.low};
  Formula w = a.low * b.low, x = a.low * b.high, y = a.high * b.low, z = a.high * b.high;
  return {Formula::min(Formula::min(w, x), Formula::min(y, z)),
          Formula::max(Formula::max(w, x), Formula::max(y, z))};
}

Range rangeOf(const Formula &formula) {
  if (formula.variables() == 0)
    return {formula, formula};
  if (auto remainder = findRemainder(formula)) {
    Range rest = rangeOf(formula - remainder->value * remainder->multiplier);
    Range part =
        multiply({remainder->multiplier, remainder->multiplier}, {0, remainder->divisor - 1});
    return {rest.low + part.low, rest.high + part.high};
  }
  Range total{formula.constantTerm(), formula.constantTerm()};
  for (const Term &term : formula.terms()) {
    Range part{1, 1};
    for (const AtomRef &factor : term.factors)
      part = multiply(part, rangeOf(factor));
    part = multiply({term.coefficient, term.coefficient}, part);
    total = {total.low + part.low, total.high + part.high};
  }
  return total;
}

/// With a variable in range, the divisor of a formula below it can't be 0.
bool liesBelow(const Range &range, const Formula &divisor) {
  return range.low.isNonNegative() && (divisor - 1 - range.high).isNonNegative();
}

/// In `a % b + a / b * n` the two multiples of `a / b` have merged into one that `n` doesn't
/// divide. That happens where another axis is put between the two digits of `a`.
std::optional<Formula> divideMergedDigit(const Formula &rest, const Formula &divisor) {
  const std::optional<int64_t> n = divisor.asConstant();
  for (const Term &term : rest.terms()) {
    const AtomRef &digit = term.factors.front();
    if (!n || term.coefficient < 0 || term.factors.size() != 1 ||
        digit->kind != Atom::Kind::quotient || digit->variables == 0)
      continue;
    Formula whole = Formula(digit) * (term.coefficient / *n + 1);
    if (liesBelow(rangeOf(rest - whole * divisor), divisor))
      return whole;
  }
  return std::nullopt;
}

/// `rest / divisor`, where no term of `rest` is a multiple of `divisor`.
Formula divideRest(const Formula &rest, const Formula &divisor) {
  if (rest == 0)
    return 0;
  Range range = rangeOf(rest);
  if (liesBelow(range, divisor))
    return 0;
  if (divisor.isConstant() && range.low.isConstant() && range.high.isConstant() &&
      !rest.isConstant() && range.low / divisor == range.high / divisor)
    return range.low / divisor;
  if (std::optional<Formula> digit = divideMergedDigit(rest, divisor))
    return *digit;

  // (a / b + c) / d is (a + c * b) / (b * d). With a variable in c, magnitudes would compound.
  for (const Term &term : rest.terms()) {
    const AtomRef &inner = term.factors.front();
    if (term.coefficient == 1 && term.factors.size() == 1 && inner->kind == Atom::Kind::quotient &&
        (rest - Formula(inner)).variables() == 0 &&
        (inner->rhs.isConstant() || inner->variables != 0))
      return (inner->lhs + (rest - Formula(inner)) * inner->rhs) / (inner->rhs * divisor);
  }

  // (g * a + b) / (g * d) is (a + b / g) / d, which helps if b / g is a constant.
  if (divisor.terms().size() + (divisor.constantTerm() != 0) == 1) {
    std::vector<Formula> factors;
    for (const Term &term : rest.terms()) {
      Term common{std::gcd(formulaOf(term).knownDivisor(), divisor.knownDivisor()), {}};
      for (const AtomRef &factor : term.factors)
        if (factor->variables == 0 && rest.variables() != 0 &&
            divisor.exactDiv(formulaOf(common) * Formula(factor)))
          common.factors.push_back(factor);
      if (Formula g = formulaOf(common); g != 1 && std::ranges::find(factors, g) == factors.end())
        factors.push_back(g);
    }
    for (const Formula &g : factors) {
      auto [whole, low] = splitMultiples(rest, g);
      auto smaller = divisor.exactDiv(g);
      if (!smaller || *smaller == 1)
        continue;
      if (Formula carry = divideRest(low, g); carry.isConstant())
        return (whole + carry) / *smaller;
    }
  }
  return Formula(Atom::make(Atom::Kind::quotient, 0, rest, divisor));
}

Formula extremum(Atom::Kind kind, const Formula &a, const Formula &b) {
  bool isMax = kind == Atom::Kind::max;
  if (a.isConstant() && b.isConstant())
    return (a.constantTerm() > b.constantTerm()) == isMax ? a : b;
  if ((a - b).isNonNegative())
    return isMax ? a : b;
  if ((b - a).isNonNegative())
    return isMax ? b : a;
  bool ordered = std::pair(a.isConstant(), a.hash()) < std::pair(b.isConstant(), b.hash());
  return Formula(Atom::make(kind, 0, ordered ? a : b, ordered ? b : a));
}

} // namespace

Formula operator/(const Formula &a, const Formula &b) {
  if (b == 1)
    return a;
  if (b.isConstant() && b.constantTerm() <= 0)
    return 0;
  // A size's divisor may be 0 at run time, where cancelling it would give a wrong answer. An
  // index is never evaluated in an empty range.
  if (!b.isConstant() && a.variables() == 0 && !(b - 1).isNonNegative())
    return a == 0 ? a : Formula(Atom::make(Atom::Kind::quotient, 0, a, b));
  auto [whole, rest] = splitMultiples(a, b);
  if (!b.isConstant() && rest.variables() == 0)
    return rest == 0 ? whole : whole + Formula(Atom::make(Atom::Kind::quotient, 0, rest, b));
  return whole + divideRest(rest, b);
}

std::optional<Formula> Formula::exactDiv(const Formula &divisor) const {
  if (divisor.isConstant() && divisor.offset <= 0)
    return std::nullopt;
  auto [whole, rest] = splitMultiples(*this, divisor);
  return rest == 0 ? std::optional(whole) : std::nullopt;
}

Formula Formula::min(const Formula &a, const Formula &b) { return extremum(Atom::Kind::min, a, b); }
Formula Formula::max(const Formula &a, const Formula &b) { return extremum(Atom::Kind::max, a, b); }
Formula Formula::lowerBound() const { return rangeOf(*this).low; }
Formula Formula::upperBound() const { return rangeOf(*this).high; }

bool Formula::isNonNegative() const {
  if (offset >= 0 && std::ranges::all_of(terms(), [](const Term &term) {
        return term.coefficient > 0 && std::ranges::all_of(term.factors, [](const AtomRef &x) {
                 return solder::isNonNegative(*x);
               });
      }))
    return true;
  if (variables() != 0)
    return lowerBound().isNonNegative();

  // Reason by cases on one min or max. More terms than this would make the search slow.
  if (terms().size() > 4)
    return false;
  for (const Term &term : terms()) {
    const AtomRef &atom = term.factors.front();
    bool isMax = atom->kind == Atom::Kind::max;
    if (term.factors.size() != 1 || (!isMax && atom->kind != Atom::Kind::min))
      continue;
    Formula rest = *this - formulaOf(term);
    bool first = (rest + atom->lhs * term.coefficient).isNonNegative();
    bool eitherSuffices = isMax == (term.coefficient > 0);
    if (first == eitherSuffices)
      return first;
    return (rest + atom->rhs * term.coefficient).isNonNegative();
  }
  return false;
}

} // namespace solder
