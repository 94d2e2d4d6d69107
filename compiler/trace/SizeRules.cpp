#include "compiler/trace/SizeRules.h"

#include "compiler/trace/Clamps.h"
#include "compiler/trace/Limits.h"

#include <solder/error.h>

#include <algorithm>
#include <cctype>
#include <cmath>

namespace solder::trace {
namespace {

using Relation = runtime::SizeCheck::Relation;

/// The size's value with each atom taken as 1 and each coefficient as positive.
double magnitudeOf(const Formula &size) {
  double total = std::abs(double(size.constantTerm()));
  for (const Formula::Term &term : size.terms())
    total += std::abs(double(term.coefficient));
  return total;
}

bool isTooComplex(const Formula &size) {
  int parts = 0, extrema = 0;
  size.walk([&](const Atom &atom) {
    ++parts;
    extrema += atom.kind == Atom::Kind::min || atom.kind == Atom::Kind::max ? 1 : 0;
  });
  return parts > kMaxSizeParts || extrema > kMaxSizeExtrema;
}

/// `Formula::parse` keeps atoms as they were written. Equal sizes need equal forms.
Formula simplified(const Formula &size) {
  return size.substitute([](const Atom &atom) -> std::optional<Formula> {
    if (atom.kind == Atom::Kind::symbol)
      return std::nullopt;
    Formula a = simplified(atom.lhs), b = simplified(atom.rhs);
    if (atom.kind == Atom::Kind::quotient)
      return a / b;
    return atom.kind == Atom::Kind::min ? Formula::min(a, b) : Formula::max(a, b);
  });
}

bool isWordLetter(unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c >= 0x80; }

std::string spellWord(std::string_view word, std::span<const std::string> symbols) {
  if (auto found = std::ranges::find(symbols, word); found != symbols.end())
    return "s" + std::to_string(found - symbols.begin());
  bool isNumber = word.find_first_not_of("0123456789") == std::string_view::npos;
  if (word == "min" || word == "max" || (isNumber && word.size() <= 15))
    return std::string(word);
  std::vector<std::string_view> names(symbols.begin(), symbols.end());
  throw Error("no input has a size called " + quote(word) + suggest(word, names));
}

} // namespace

void SizeRules::refuse(const std::string &why) const {
  throw Error(std::string(nameOf(op)) + ": " + why);
}

std::string SizeRules::text(const Shape &shape) const {
  std::string result = "[";
  for (const Formula &size : shape)
    result += (result.size() == 1 ? "" : ",") + text(size);
  return result + "]";
}

void SizeRules::defer(const Formula &lhs, Relation relation, const Formula &rhs,
                      const std::string &why) {
  bool isBelow = (rhs - lhs - 1).isNonNegative(), isAbove = (lhs - rhs - 1).isNonNegative();
  if (isBelow || (isAbove && relation == Relation::equal))
    refuse(why);
  checks.push_back({lhs, relation, rhs, std::string(nameOf(op)) + ": " + why});
}

Formula SizeRules::clamp(const Formula &size) {
  if (examples.empty() || size.isNonNegative() || size.evaluate(examples).value_or(-1) < 0)
    return atLeastZero(size);
  atLeast(size, 0, [] { return "it was traced for a range that lies within its tensor"; });
  return size;
}

bool SizeRules::broadcasts(const Formula &size, const Formula &other) {
  if (size == 1 || size == other || other == 0 || other == 1 || !isAtMostOne(size) ||
      isAtMostOne(other))
    return size == 1;
  same(size, 1, [&] { return "cannot broadcast an empty axis to " + text(other); });
  return true;
}

Shape SizeRules::broadcast(const Shape &a, const Shape &b) {
  const Shape &shorter = a.size() < b.size() ? a : b;
  Shape result = a.size() < b.size() ? b : a;
  auto size = result.end() - std::ssize(shorter);
  for (const Formula &other : shorter) {
    if (broadcasts(*size, other))
      *size = other;
    else if (!broadcasts(other, *size))
      *size = same(*size, other, [&] {
        bool isFixed = size->isConstant() && other.isConstant();
        return "cannot broadcast " + text(a) + " with " + text(b) +
               "; trailing sizes must match or be " + (isFixed ? "1" : "a fixed 1");
      });
    ++size;
  }
  return result;
}

int SizeRules::axis(int64_t axis, const Shape &shape) const {
  int64_t rank = std::ssize(shape);
  if (axis < -rank || axis >= rank)
    refuse("axis " + std::to_string(axis) + " is out of range for shape " + text(shape) +
           (rank == 0 ? ", which has no axes"
                      : "; use " + std::to_string(-rank) + " to " + std::to_string(rank - 1)));
  return int(axis < 0 ? axis + rank : axis);
}

void SizeRules::checkLimits(const Shape &shape) const {
  if (shape.size() > kMaxRank)
    refuse("rank " + std::to_string(shape.size()) + " is above the limit of " +
           std::to_string(kMaxRank));
  checkElements(shape);
}

void SizeRules::checkElements(const Shape &shape) const {
  double elements = 1, terms = 1;
  for (const Formula &size : shape) {
    elements *= std::max(magnitudeOf(size), 1.0);
    if (size.isConstant())
      continue;
    terms *= double(size.terms().size() + (size.constantTerm() != 0 ? 1 : 0));
    if (terms > kMaxSizeParts || isTooComplex(size))
      refuse("a symbolic shape has grown past the limit of " + std::to_string(kMaxSizeParts) +
             " parts or " + std::to_string(kMaxSizeExtrema) + " min and max; fix some sizes");
  }
  if (elements > double(kMaxElements))
    refuse("shape " + text(shape) + " is above the limit of 2^48 elements");
}

void SizeRules::checkGiven(const Shape &shape) {
  checkLimits(shape);
  for (const Formula &size : shape)
    atLeast(size, 0, [&] { return "size " + text(size) + " must not be negative"; });
}

Formula spanOf(const Formula &count, int64_t step) {
  return step == 1 ? count : atLeastZero((count - 1) * step + 1);
}

bool isIdentifier(std::string_view name) {
  return !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) == 0 &&
         std::ranges::all_of(name, isWordLetter) && name != "min" && name != "max";
}

Formula parseSize(std::string_view text, std::span<const std::string> symbols) {
  if (auto found = std::ranges::find(symbols, text); found != symbols.end())
    return Formula::symbol(int(found - symbols.begin()));
  std::string spelled;
  for (std::string_view rest = text; !rest.empty();) {
    size_t length = std::ranges::find_if_not(rest, isWordLetter) - rest.begin();
    spelled += length > 0 ? spellWord(rest.substr(0, length), symbols) : std::string(1, rest[0]);
    rest.remove_prefix(rest.starts_with("//") ? 2 : std::max<size_t>(length, 1));
  }
  std::optional<Formula> size = Formula::parse(spelled);
  if (!size)
    throw Error("cannot read the size " + quote(text) +
                "; write a sum of products, such as '2*m*n + (n + 1)/2 - min(m, 4)'");
  if (isTooComplex(*size))
    throw Error("the size " + quote(text) + " has too many parts");
  return simplified(*size);
}

} // namespace solder::trace
