// Slices and concats of one symbolic axis give piecewise linear functions of its size n. Each is
// exactly one sum of a line and of ramps `max(n - k, 0)`, with a ramp wherever its slope changes.

#include "compiler/trace/Clamps.h"

#include <algorithm>
#include <set>

namespace solder::trace {
namespace {

/// A function of one symbol, built from sums, multiples, `min` and `max`.
class Polyline {
public:
  static std::optional<Polyline> of(const Formula &size) {
    std::set<int> symbols;
    bool isLinear = isSum(size);
    size.walk([&](const Atom &atom) {
      if (atom.kind == Atom::Kind::symbol)
        symbols.insert(atom.id);
      isLinear &= atom.kind != Atom::Kind::quotient && isSum(atom.lhs) && isSum(atom.rhs);
    });
    return isLinear && symbols.size() == 1 ? std::optional(Polyline(size, *symbols.begin()))
                                           : std::nullopt;
  }

  Formula asRamps() const {
    Formula n = Formula::symbol(symbol), sum = at(size, 0) + n * slopeAt(size, 0);
    for (int64_t k : knots)
      if (k > 0)
        sum = sum + Formula::max(n - k, 0) * (slopeAt(size, k) - slopeAt(size, k - 1));
    return sum;
  }

  bool staysAtMost(int64_t bound) const {
    return slopeAt(size, *knots.rbegin()) <= 0 &&
           std::ranges::all_of(knots, [&](int64_t k) { return at(size, k) <= bound; });
  }

private:
  Polyline(Formula formula, int symbol) : size(std::move(formula)), symbol(symbol) {
    // Inner atoms come first, so both sides of this one are straight between the knots so far.
    size.walk([&](const Atom &atom) {
      Formula gap = atom.lhs - atom.rhs;
      for (int64_t k : std::vector(knots.begin(), knots.end())) {
        int64_t slope = slopeAt(gap, k), crossing = slope == 0 ? -1 : k - at(gap, k) / slope;
        if (auto next = knots.upper_bound(k);
            crossing >= k && (next == knots.end() || crossing < *next))
          knots.insert({crossing, crossing + 1});
      }
    });
  }

  static bool isSum(const Formula &formula) {
    return std::ranges::all_of(formula.terms(),
                               [](auto &term) { return term.factors.size() == 1; });
  }
  static int64_t at(const Formula &formula, int64_t n) {
    auto value = [&](const Atom &atom) {
      return atom.kind == Atom::Kind::symbol ? std::optional<Formula>(n) : std::nullopt;
    };
    return formula.substitute(value).constantTerm();
  }
  static int64_t slopeAt(const Formula &formula, int64_t n) {
    return (Formula(at(formula, n + 1)) - at(formula, n)).constantTerm();
  }

  Formula size;
  int symbol;
  /// The slope changes nowhere else.
  std::set<int64_t> knots = {0};
};

bool isExtremum(const Atom &atom) {
  return atom.kind == Atom::Kind::min || atom.kind == Atom::Kind::max;
}

/// The `a` of `max(a, 0)`, or the size itself.
Formula withoutClamp(const Formula &size) {
  const Atom *atom = size.asAtom();
  return atom != nullptr && atom->kind == Atom::Kind::max && atom->rhs == 0 ? atom->lhs : size;
}

} // namespace

Formula atLeastZero(const Formula &size) {
  int64_t offset = size.constantTerm();
  Formula inner = offset <= 0 ? withoutClamp(size - offset) + offset : size;
  bool nests = false;
  inner.walk([&](const Atom &atom) { nests |= isExtremum(atom); });
  Formula clamped = Formula::max(inner, 0);
  std::optional<Polyline> line = nests ? Polyline::of(clamped) : std::nullopt;
  return line ? line->asRamps() : clamped;
}

bool isAtMostOne(const Formula &size) {
  if (size.isConstant())
    return false;
  std::optional<Polyline> line = Polyline::of(size);
  return line ? line->staysAtMost(1) : (1 - size).isNonNegative();
}

} // namespace solder::trace
