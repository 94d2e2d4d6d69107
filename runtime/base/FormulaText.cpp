// Formulas as text, in IR, stored plans and messages.

#include "runtime/base/Formula.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <map>

namespace solder {
namespace {

class Printer {
public:
  Printer(std::span<const std::string> names, bool withExtents)
      : names(names), withExtents(withExtents) {}

  std::string print(const Formula &formula) {
    std::string text;
    auto append = [&](int64_t coefficient, const std::string &factors) {
      std::string digits = std::to_string(coefficient).substr(coefficient < 0);
      if (text.empty())
        text = coefficient < 0 ? "-" : "";
      else
        text += coefficient < 0 ? " - " : " + ";
      text += factors.empty() ? digits : digits == "1" ? factors : digits + "*" + factors;
    };
    for (const Formula::Term &term : formula.terms()) {
      std::string factors;
      for (const AtomRef &factor : term.factors)
        factors += (factors.empty() ? "" : "*") + print(*factor);
      append(term.coefficient, factors);
    }
    if (formula.constantTerm() != 0 || text.empty())
      append(formula.constantTerm(), "");
    return text;
  }

private:
  std::string print(const Atom &atom) {
    if (atom.kind == Atom::Kind::symbol)
      return size_t(atom.id) < names.size() ? names[atom.id] : "s" + std::to_string(atom.id);
    if (atom.kind == Atom::Kind::variable) {
      bool first = withExtents && mentioned.emplace(atom.id, atom.lhs).second;
      return "i" + std::to_string(atom.id) + (first ? "<" + print(atom.lhs) + ">" : "");
    }
    if (atom.kind == Atom::Kind::quotient) {
      std::string numerator = operand(atom.lhs);
      return "(" + numerator + "/" + operand(atom.rhs) + ")";
    }
    std::string first = print(atom.lhs);
    return (atom.kind == Atom::Kind::min ? "min(" : "max(") + first + ", " + print(atom.rhs) + ")";
  }

  std::string operand(const Formula &formula) {
    bool bare = formula.asAtom() || (formula.isConstant() && formula.constantTerm() >= 0);
    return bare ? print(formula) : "(" + print(formula) + ")";
  }

  std::span<const std::string> names;
  bool withExtents;
  std::map<int, Formula> mentioned;
};

/// Builds atoms as they are written, without simplifying, so that time stays linear in the text.
class Parser {
public:
  explicit Parser(std::string_view text) : rest(text) {}

  std::optional<Formula> parseAll() {
    Formula result = sum();
    eat("");
    return failed || !rest.empty() ? std::nullopt : std::optional(result);
  }

private:
  static constexpr int kMaxDepth = 64;
  static constexpr size_t kMaxFactors = 256;

  bool eat(std::string_view token) {
    while (rest.starts_with(' '))
      rest.remove_prefix(1);
    if (failed || !rest.starts_with(token))
      return false;
    rest.remove_prefix(token.size());
    return true;
  }
  void expect(std::string_view token) { failed |= !eat(token); }

  template <typename T> T number() {
    T value = 0;
    eat("");
    auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), value);
    failed |= error != std::errc();
    rest.remove_prefix(end - rest.data());
    return value;
  }

  Formula sum() {
    failed |= ++depth > kMaxDepth;
    std::vector<Formula::Term> terms;
    for (bool negative = eat("-"); !failed;) {
      Formula term = product() * (negative ? -1 : 1);
      terms.insert(terms.end(), term.terms().begin(), term.terms().end());
      terms.push_back({term.constantTerm(), {}});
      negative = eat("-");
      if (!negative && !eat("+"))
        break;
    }
    --depth;
    return Formula::fromTerms(std::move(terms), 0);
  }

  Formula product() {
    Formula result = primary();
    for (size_t count = 1; eat("*"); ++count) {
      Formula next = primary();
      // Sums are never multiplied out: text could make that take exponential time.
      for (const Formula *side : {&result, &next})
        failed |= side->terms().size() + (side->constantTerm() != 0) > 1 || count > kMaxFactors;
      result = failed ? result : result * next;
    }
    if (!eat("/"))
      return result;
    Formula divisor = primary();
    failed |= divisor.variables() != 0;
    return Formula(Atom::make(Atom::Kind::quotient, 0, result, divisor));
  }

  Formula primary() {
    if (eat("(")) {
      Formula inner = sum();
      expect(")");
      return inner;
    }
    if (bool isMin = eat("min("); isMin || eat("max(")) {
      Formula a = sum();
      expect(",");
      Formula b = sum();
      expect(")");
      return Formula(Atom::make(isMin ? Atom::Kind::min : Atom::Kind::max, 0, a, b));
    }
    if (eat("s"))
      return Formula::symbol(number<uint16_t>());
    if (!eat("i"))
      return int64_t(number<uint64_t>());
    int id = number<uint16_t>();
    if (eat("<")) {
      Formula extent = sum();
      failed |= extent.variables() != 0;
      extents[id] = extent;
      expect(">");
    }
    failed |= !extents.contains(id);
    return Formula::variable(id, extents[id]);
  }

  std::string_view rest;
  std::map<int, Formula> extents;
  int depth = 0;
  bool failed = false;
};

} // namespace

std::string Formula::str(std::span<const std::string> names) const {
  return Printer(names, false).print(*this);
}
std::string Formula::serialize() const { return Printer({}, true).print(*this); }
std::optional<Formula> Formula::parse(std::string_view text) { return Parser(text).parseAll(); }

} // namespace solder
