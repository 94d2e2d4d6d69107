#pragma once

#include "compiler/trace/Names.h"

namespace solder::trace {

/// Proves what one op needs of its sizes, or leaves it to be checked at each run.
class SizeRules {
public:
  /// Unproved needs are appended to `checks`. `symbols` names the sizes in messages. A caller that
  /// can trace again for other sizes gives their present values as `examples`.
  SizeRules(Op op, std::span<const std::string> symbols, std::vector<runtime::SizeCheck> &checks,
            std::span<const int64_t> examples = {})
      : op(op), symbols(symbols), checks(checks), examples(examples) {}

  /// Throws `Error`, naming the op.
  [[noreturn]] void refuse(const std::string &why) const;
  std::string text(const Formula &size) const { return size.str(symbols); }
  std::string text(const Shape &shape) const;

  /// Gives the simpler of two sizes that must be equal. `why` is called only if that isn't plain.
  template <typename Why> Formula same(const Formula &a, const Formula &b, const Why &why) {
    if (a == b)
      return a;
    defer(a, runtime::SizeCheck::Relation::equal, b, why());
    return b.isConstant() ? b : a;
  }
  template <typename Why> void atLeast(const Formula &size, int64_t least, const Why &why) {
    if (!(size - least).isNonNegative())
      defer(size, runtime::SizeCheck::Relation::atLeast, least, why());
  }

  /// `max(size, 0)`. If the examples make `size` at least 0, that is assumed, and checked.
  Formula clamp(const Formula &size);

  /// Whether `size` is repeated to meet `other`. It is 1, or it is checked to be 1 since it can't
  /// be more, like the length of `x[:1]`.
  bool broadcasts(const Formula &size, const Formula &other);
  /// The shape of both operands after broadcasting.
  Shape broadcast(const Shape &a, const Shape &b);
  /// An axis of `shape`, counted from the start.
  int axis(int64_t axis, const Shape &shape) const;
  /// Refuses a shape that passes the limits. Arithmetic on any other can't overflow or blow up.
  void checkLimits(const Shape &shape) const;
  /// The same, whatever its rank.
  void checkElements(const Shape &shape) const;
  /// As `checkLimits`, for a shape that the user wrote, whose sizes must also not be negative.
  void checkGiven(const Shape &shape);

private:
  void defer(const Formula &lhs, runtime::SizeCheck::Relation relation, const Formula &rhs,
             const std::string &why);

  Op op;
  std::span<const std::string> symbols;
  std::vector<runtime::SizeCheck> &checks;
  std::span<const int64_t> examples;
};

/// From the first to the last of `count` elements that lie `step` apart.
Formula spanOf(const Formula &count, int64_t step);

/// Reads a symbol's name or a formula of them, such as "2*n + 1". Throws `Error`.
Formula parseSize(std::string_view text, std::span<const std::string> symbols);
/// Whether a symbol with this name can stand in a formula.
bool isIdentifier(std::string_view name);

} // namespace solder::trace
