#pragma once

// From a call to the arrangement to compile for, and from a plan to the calls that it accepts.

#include "runtime/exec/Operands.h"

namespace solder::runtime {

/// The arrangement that these tensors are an instance of. Sets `symbols` to the value of each size
/// and stride symbol.
Arrangement deriveArrangement(const Operands &operands, std::vector<int64_t> &symbols);

enum class Fit : uint8_t {
  /// The plan gives the right result.
  valid,
  /// It also provides for nothing slow that the call lacks: an overlap, or, in a large tensor,
  /// misalignment or gaps between neighbours. Else one odd call would slow all later ones.
  good,
};

/// Tests calls against one plan, which must outlive it.
class Matcher {
public:
  explicit Matcher(const Plan &plan);

  /// Whether the plan fits the call so. If it does, `symbols` holds the value of each of its
  /// symbols.
  bool accepts(const Operands &operands, Fit fit, std::vector<int64_t> &symbols) const;
  /// What about a call keeps the plan from fitting it well.
  std::string whyUnfit(const Operands &operands) const;

private:
  const Plan &plan;
  /// Then row-major tensors fit without a look at their strides.
  bool isRowMajor;
};

/// The number of the stride symbol `s`, if `stride` is `k * s`.
std::optional<size_t> strideSymbolOf(const Formula &stride, const Signature &signature);

} // namespace solder::runtime
