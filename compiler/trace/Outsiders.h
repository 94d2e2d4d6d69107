#pragma once

// Integer numbers that lie outside the range of the tensors that they meet, such as 300 with a u8.
// `x < 300` and `minimum(x, 300)` have a right answer, but `maximum(x, 300)` has none in that
// dtype. elementwise.def says which numbers each op takes.

#include "compiler/trace/Rules.h"

namespace solder::trace {

bool takesOutsiders(Op op);

/// An elementwise op's operand that is a number.
struct NumberUse {
  Op op;
  size_t position;
  /// The tensors' common dtype, and the one that the op computes in.
  DType dtype, operandType;

  /// Throws `Error` if `number` would wrap there.
  void check(const Scalar &number) const;
};

/// Checks the constants among the operands of an elementwise node.
void checkConstants(const Node &node, Operands operands);
/// Where a scalar input meets integer tensors that may not hold it, each with that input's
/// position.
std::vector<std::pair<size_t, NumberUse>> narrowUsesOfScalars(const Trace &trace);

} // namespace solder::trace
