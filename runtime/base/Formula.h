#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace solder {

struct Atom;
using AtomRef = std::shared_ptr<const Atom>;

/// An integer formula over symbolic sizes and loop variables: a shape, a stride, an address or a
/// grid size. It is an immutable polynomial in canonical form, so `==` proves equality. A remainder
/// is held as `a - a / b * b`, which lets an index that is split and joined again cancel out.
///
/// Constants don't allocate. Arithmetic wraps and never throws.
class Formula {
public:
  /// `coefficient` times the product of `factors`, which are sorted and never empty.
  struct Term {
    int64_t coefficient;
    std::vector<AtomRef> factors;
  };

  Formula(int64_t value = 0) : offset(value) {} // NOLINT(google-explicit-constructor)
  explicit Formula(AtomRef atom);
  /// A size or stride known only at run time, never negative. Prints as `s0`, `s1`, ...
  static Formula symbol(int id);
  /// A loop variable in [0, extent). Prints as `i0`, `i1`, ...
  static Formula variable(int id, const Formula &extent);

  bool isConstant() const { return !sum; }
  std::optional<int64_t> asConstant() const {
    return sum ? std::nullopt : std::optional<int64_t>(offset);
  }
  int64_t constantTerm() const { return offset; }
  std::span<const Term> terms() const { return sum ? std::span(*sum) : std::span<const Term>(); }
  /// The atom, if the formula is exactly one.
  const Atom *asAtom() const;
  /// Bit `min(id, 63)` is set for each variable that occurs.
  uint64_t variables() const;
  bool uses(int variable) const;
  uint64_t hash() const;

  friend Formula operator+(const Formula &a, const Formula &b);
  friend Formula operator*(const Formula &a, const Formula &b);
  friend Formula operator-(const Formula &a, const Formula &b) { return a + b * -1; }
  /// Rounds down. The divisor is never negative and holds no variable; dividing by 0 gives 0.
  friend Formula operator/(const Formula &a, const Formula &b);
  friend Formula operator%(const Formula &a, const Formula &b) { return a - a / b * b; }
  friend bool operator==(const Formula &a, const Formula &b);
  static Formula min(const Formula &a, const Formula &b);
  static Formula max(const Formula &a, const Formula &b);
  static Formula ceilDiv(const Formula &a, const Formula &b) { return (a + b - 1) / b; }
  static Formula product(std::span<const Formula> factors);
  /// The quotient, if `divisor` divides this as a polynomial.
  std::optional<Formula> exactDiv(const Formula &divisor) const;
  /// The largest integer known to divide every value; 0 for the constant 0.
  int64_t knownDivisor() const;

  /// Bounds over the variables' ranges, as formulas of the symbols alone.
  Formula lowerBound() const;
  Formula upperBound() const;
  /// True only if it can be proved.
  bool isNonNegative() const;

  /// Replaces each atom, at any depth, for which `replace` gives a formula, and simplifies.
  Formula substitute(const std::function<std::optional<Formula>(const Atom &)> &replace) const;
  /// Visits each atom, inner ones first.
  void walk(const std::function<void(const Atom &)> &visit) const;
  /// The value, or nothing if it overflows, holds a variable, or names a symbol past `symbols`.
  std::optional<int64_t> evaluate(std::span<const int64_t> symbols) const;

  /// Symbol `i` prints as `names[i]` where there is one.
  std::string str(std::span<const std::string> names = {}) const;
  /// Like `str`, but each variable's extent follows its first mention, as in `i0<s1>`.
  std::string serialize() const;
  /// Reads what `serialize` writes. Gives nothing for malformed or too deeply nested text.
  static std::optional<Formula> parse(std::string_view text);

  /// The sum of `terms`, in any order, and `constant`.
  static Formula fromTerms(std::vector<Term> terms, int64_t constant);

private:
  int64_t offset = 0;
  std::shared_ptr<const std::vector<Term>> sum;
};

/// What a polynomial can't express.
struct Atom {
  enum class Kind : uint8_t { symbol, variable, quotient, min, max };
  Kind kind;
  int id;           ///< Of a symbol or variable.
  Formula lhs, rhs; ///< The operands. A variable's `lhs` is its extent.
  uint64_t hash, variables;

  static AtomRef make(Kind kind, int id, Formula lhs = {}, Formula rhs = {});
  bool operator==(const Atom &other) const;
};

} // namespace solder

template <> struct std::hash<solder::Formula> {
  size_t operator()(const solder::Formula &formula) const { return formula.hash(); }
};
