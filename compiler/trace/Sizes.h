#pragma once

#include "compiler/trace/Names.h"

namespace solder::trace {

/// Proves what one op needs of its sizes, or leaves it to be checked at each run.
class SizeRules {
public:
  /// Unproved needs are appended to `checks`. `symbols` names the sizes in messages.
  SizeRules(Op op, std::span<const std::string> symbols, std::vector<runtime::SizeCheck> &checks)
      : op(op), symbols(symbols), checks(checks) {}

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

  /// The shape of both operands after broadcasting.
  Shape broadcast(const Shape &a, const Shape &b);
  /// An axis of `shape`, counted from the start.
  int axis(int64_t axis, const Shape &shape) const;
  /// Refuses a shape that passes the limits. Arithmetic on any other can't overflow or blow up.
  void checkLimits(const Shape &shape) const;
  /// The same for a shape that the user wrote, whose sizes must also not be negative.
  void checkGiven(const Shape &shape);

private:
  void defer(const Formula &lhs, runtime::SizeCheck::Relation relation, const Formula &rhs,
             const std::string &why);

  Op op;
  std::span<const std::string> symbols;
  std::vector<runtime::SizeCheck> &checks;
};

/// `max(size, 0)`, in a form that doesn't nest when it is applied again to a shorter size.
Formula atLeastZero(const Formula &size);
/// The `a` of `max(a, 0)`, or the size itself.
Formula withoutClamp(const Formula &size);

/// Reads a symbol's name or a formula of them, such as "2*n + 1". Throws `Error`.
Formula parseSize(std::string_view text, std::span<const std::string> symbols);
/// Whether a symbol with this name can stand in a formula.
bool isIdentifier(std::string_view name);

} // namespace solder::trace
