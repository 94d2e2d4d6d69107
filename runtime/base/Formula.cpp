// Polynomial arithmetic, substitution and evaluation.

#include "runtime/base/Formula.h"

#include <algorithm>
#include <numeric>

namespace solder {
namespace {

using Term = Formula::Term;

int64_t wrappingAdd(int64_t a, int64_t b) { return int64_t(uint64_t(a) + uint64_t(b)); }
int64_t wrappingMul(int64_t a, int64_t b) { return int64_t(uint64_t(a) * uint64_t(b)); }

uint64_t mix(uint64_t seed, uint64_t value) {
  uint64_t x = (seed ^ value) * 0x9e3779b97f4a7c15ULL + (seed << 7);
  x = (x ^ (x >> 31)) * 0xd6e8feb86659fd93ULL;
  return x ^ (x >> 29);
}

/// Variables come first so that addresses read naturally. The order never depends on pointers.
bool precedes(const AtomRef &a, const AtomRef &b) {
  auto key = [](const Atom &x) { return std::tuple(x.variables == 0, x.kind, x.id, x.hash); };
  return key(*a) < key(*b);
}

bool sameFactors(const Term &a, const Term &b) {
  return std::ranges::equal(a.factors, b.factors,
                            [](const AtomRef &x, const AtomRef &y) { return *x == *y; });
}

std::optional<int64_t> evaluateAtom(const Atom &atom, std::span<const int64_t> symbols) {
  if (atom.kind == Atom::Kind::symbol)
    return size_t(atom.id) < symbols.size() ? std::optional(symbols[atom.id]) : std::nullopt;
  if (atom.kind == Atom::Kind::variable)
    return std::nullopt;
  auto a = atom.lhs.evaluate(symbols), b = atom.rhs.evaluate(symbols);
  if (!a || !b)
    return std::nullopt;
  if (atom.kind == Atom::Kind::quotient)
    return *b <= 0 ? 0 : *a / *b - (*a % *b < 0);
  return atom.kind == Atom::Kind::min ? std::min(*a, *b) : std::max(*a, *b);
}

using Replacer = std::function<std::optional<Formula>(const Atom &)>;

/// Gives nothing if the atom stays as it is.
std::optional<Formula> substituteAtom(const Atom &atom, const Replacer &replace) {
  if (auto replaced = replace(atom))
    return replaced;
  if (atom.kind == Atom::Kind::symbol)
    return std::nullopt;
  Formula a = atom.lhs.substitute(replace), b = atom.rhs.substitute(replace);
  if (a == atom.lhs && b == atom.rhs)
    return std::nullopt;
  switch (atom.kind) {
  case Atom::Kind::variable:
    return Formula::variable(atom.id, a);
  case Atom::Kind::quotient:
    return a / b;
  case Atom::Kind::min:
    return Formula::min(a, b);
  default:
    return Formula::max(a, b);
  }
}

} // namespace

AtomRef Atom::make(Kind kind, int id, Formula lhs, Formula rhs) {
  uint64_t hash = mix(mix(mix(uint64_t(kind) + 1, id), lhs.hash()), rhs.hash());
  uint64_t variables =
      kind == Kind::variable ? uint64_t(1) << std::min(id, 63) : lhs.variables() | rhs.variables();
  return std::make_shared<const Atom>(
      Atom{kind, id, std::move(lhs), std::move(rhs), hash, variables});
}

bool Atom::operator==(const Atom &other) const {
  return this == &other || (hash == other.hash && kind == other.kind && id == other.id &&
                            lhs == other.lhs && rhs == other.rhs);
}

Formula::Formula(AtomRef atom)
    : sum(std::make_shared<const std::vector<Term>>(1, Term{1, {std::move(atom)}})) {}

Formula Formula::symbol(int id) { return Formula(Atom::make(Atom::Kind::symbol, id)); }

Formula Formula::variable(int id, const Formula &extent) {
  return extent == 1 ? Formula(0) : Formula(Atom::make(Atom::Kind::variable, id, extent));
}

Formula Formula::fromTerms(std::vector<Term> terms, int64_t constant) {
  for (Term &term : terms)
    std::ranges::sort(term.factors, precedes);
  std::ranges::sort(terms, [](const Term &a, const Term &b) {
    return std::ranges::lexicographical_compare(a.factors, b.factors, precedes);
  });
  std::vector<Term> merged;
  for (Term &term : terms) {
    if (term.factors.empty())
      constant = wrappingAdd(constant, term.coefficient);
    else if (!merged.empty() && sameFactors(merged.back(), term))
      merged.back().coefficient = wrappingAdd(merged.back().coefficient, term.coefficient);
    else
      merged.push_back(std::move(term));
  }
  std::erase_if(merged, [](const Term &term) { return term.coefficient == 0; });
  Formula result(constant);
  if (!merged.empty())
    result.sum = std::make_shared<const std::vector<Term>>(std::move(merged));
  return result;
}

const Atom *Formula::asAtom() const {
  if (offset != 0 || terms().size() != 1)
    return nullptr;
  const Term &term = terms().front();
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors.front().get() : nullptr;
}

uint64_t Formula::variables() const {
  uint64_t mask = 0;
  for (const Term &term : terms())
    for (const AtomRef &factor : term.factors)
      mask |= factor->variables;
  return mask;
}

bool Formula::uses(int variable) const {
  if (variable < 63)
    return (variables() >> variable & 1) != 0;
  bool found = false;
  walk([&](const Atom &a) { found |= a.kind == Atom::Kind::variable && a.id == variable; });
  return found;
}

uint64_t Formula::hash() const {
  uint64_t result = mix(1, offset);
  for (const Term &term : terms()) {
    result = mix(result, term.coefficient);
    for (const AtomRef &factor : term.factors)
      result = mix(result, factor->hash);
  }
  return result;
}

Formula operator+(const Formula &a, const Formula &b) {
  if (a.isConstant() || b.isConstant()) {
    Formula result = a.isConstant() ? b : a;
    result.offset = wrappingAdd(a.offset, b.offset);
    return result;
  }
  std::vector<Term> terms = *a.sum;
  terms.insert(terms.end(), b.sum->begin(), b.sum->end());
  return Formula::fromTerms(std::move(terms), wrappingAdd(a.offset, b.offset));
}

Formula operator*(const Formula &a, const Formula &b) {
  if (a.isConstant() && b.isConstant())
    return wrappingMul(a.offset, b.offset);
  if (a == 1 || b == 1)
    return a == 1 ? b : a;
  std::vector<Term> terms;
  for (const Term &x : a.terms()) {
    if (b.offset != 0)
      terms.push_back({wrappingMul(x.coefficient, b.offset), x.factors});
    for (const Term &y : b.terms()) {
      terms.push_back({wrappingMul(x.coefficient, y.coefficient), x.factors});
      terms.back().factors.insert(terms.back().factors.end(), y.factors.begin(), y.factors.end());
    }
  }
  if (a.offset != 0)
    for (const Term &y : b.terms())
      terms.push_back({wrappingMul(y.coefficient, a.offset), y.factors});
  return Formula::fromTerms(std::move(terms), wrappingMul(a.offset, b.offset));
}

bool operator==(const Formula &a, const Formula &b) {
  return a.offset == b.offset &&
         (a.sum == b.sum || std::ranges::equal(a.terms(), b.terms(), [](auto &x, auto &y) {
            return x.coefficient == y.coefficient && sameFactors(x, y);
          }));
}

Formula Formula::product(std::span<const Formula> factors) {
  return std::accumulate(factors.begin(), factors.end(), Formula(1), std::multiplies<>());
}

int64_t Formula::knownDivisor() const {
  auto magnitude = [](int64_t x) { return x < 0 ? 0 - uint64_t(x) : uint64_t(x); };
  uint64_t divisor = magnitude(offset);
  for (const Term &term : terms())
    divisor = std::gcd(divisor, magnitude(term.coefficient));
  return int64_t(divisor > uint64_t(INT64_MAX) ? divisor / 2 : divisor);
}

Formula Formula::substitute(const Replacer &replace) const {
  std::vector<Term> result;
  bool changed = false;
  for (const Term &term : terms()) {
    std::vector<AtomRef> kept;
    Formula replaced = term.coefficient;
    for (const AtomRef &factor : term.factors) {
      if (auto value = substituteAtom(*factor, replace))
        replaced = replaced * *value;
      else
        kept.push_back(factor);
    }
    changed |= kept.size() != term.factors.size();
    for (Term part : replaced.terms()) {
      part.factors.insert(part.factors.end(), kept.begin(), kept.end());
      result.push_back(std::move(part));
    }
    result.push_back({replaced.offset, std::move(kept)});
  }
  return changed ? fromTerms(std::move(result), offset) : *this;
}

void Formula::walk(const std::function<void(const Atom &)> &visit) const {
  for (const Term &term : terms()) {
    for (const AtomRef &factor : term.factors) {
      factor->lhs.walk(visit);
      factor->rhs.walk(visit);
      visit(*factor);
    }
  }
}

std::optional<int64_t> Formula::evaluate(std::span<const int64_t> symbols) const {
  int64_t total = offset;
  for (const Term &term : terms()) {
    int64_t value = term.coefficient;
    for (const AtomRef &factor : term.factors) {
      auto x = evaluateAtom(*factor, symbols);
      if (!x || __builtin_mul_overflow(value, *x, &value))
        return std::nullopt;
    }
    if (__builtin_add_overflow(total, value, &total))
      return std::nullopt;
  }
  return total;
}

} // namespace solder
