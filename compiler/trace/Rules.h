#pragma once

// The shape and dtype rules of every op.

#include "compiler/trace/SizeRules.h"

namespace solder::trace {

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

/// What a rule reads and fills in. The node starts with the first operand's dtype and shape.
struct Inference {
  Node &node;
  Operands operands;
  const Attributes &attributes;
  SizeRules &sizes;

  /// The axes that the attributes name, counted from the start, in the order given.
  std::vector<int> axes() const;
  /// The same for an op that takes one axis.
  int axis() const;
  /// The position of the attributes' choice among `words`. The first is the default.
  size_t choice(std::initializer_list<std::string_view> words) const;
  void requireIntegers(const Operand &indices) const;
};

/// Those that ops.def names.
namespace rules {
// NOLINTBEGIN(readability-redundant-declaration): ops share rules.
#define SOLDER_OP(name, summary, family, rule, ...) void rule(const Inference &op);
#include <solder/ops.def>
// NOLINTEND(readability-redundant-declaration)
} // namespace rules

Node constantNode(Scalar value);
/// All of `source`, with another formula for the size of an axis. It has no `args` yet.
Node resizeNode(const Node &source, int axis, const Formula &size);

} // namespace solder::trace
