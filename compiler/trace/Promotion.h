#pragma once

// Type promotion, which is PyTorch's.

#include "compiler/trace/Rules.h"

namespace solder::trace {

/// The dtype of two tensors together. There is none for u64 and a signed integer.
std::optional<DType> promote(DType a, DType b);
/// The dtype of several operands together, of which the weak ones count only by their kind.
DType commonType(Operands operands, const SizeRules &rules);
/// What a weak scalar of this dtype becomes when no tensor of its kind is near: bool, i64 or f32.
DType defaultType(DType scalar);
/// False only for an integer that is out of an integer dtype's range.
bool holds(DType dtype, const Scalar &value);

/// Sets the dtype, operand type and weakness of an elementwise node, by its row in elementwise.def.
///
/// If an integer scalar may not fit the common dtype, the operand type is wider than that. A node
/// that isn't a predicate then has a narrower dtype than its operand type.
void inferElementwiseTypes(Node &node, Operands operands, const SizeRules &rules);

} // namespace solder::trace
