#pragma once

// The shape and dtype rules of every op.

#include "compiler/trace/Sizes.h"

namespace solder::trace {

/// An op's attributes as its user gave them. Each op reads those that `syntaxOf` lists for it.
struct Attributes {
  /// `axes`, or the one `axis`. Nothing means all of them.
  std::optional<std::vector<int64_t>> axes;
  bool keepdims = false;
  /// One entry of a `reshape`'s may be -1.
  Shape shape;
  /// Of a slice, as in Python; `stop` is `arange`'s too.
  std::optional<Formula> start, stop;
  int64_t step = 1;
  Formula before, after;
  /// `value`, or `var`'s correction.
  Scalar value = int64_t(0);
  std::optional<DType> dtype;

  bool operator==(const Attributes &) const = default;
};

/// All that the rules read of an op's argument.
struct Operand {
  DType dtype;
  bool isWeak;
  const Shape &shape;
  /// Null unless it is a constant.
  const Scalar *constant = nullptr;
};
using Operands = std::span<const Operand>;

/// The node for `op`, without its `args`. Throws `Error`, naming the op and the cause.
Node infer(Op op, Operands operands, const Attributes &attributes, SizeRules &sizes);
/// The part of `infer` for views and gathers.
void inferView(Node &node, Operands operands, const Attributes &attributes, SizeRules &sizes);
/// The axes of `shape` that `attributes` names, counted from the start, in the order given.
std::vector<int> axesOf(const Attributes &attributes, const Shape &shape, const SizeRules &sizes);
/// The same for an op that takes one axis.
int axisOf(const Attributes &attributes, const Shape &shape, const SizeRules &sizes);

Node constantNode(Scalar value);

} // namespace solder::trace
