#pragma once

#include "runtime/Signature.h"

#include <variant>

namespace solder::trace {

using runtime::Shape;

/// The enumerators are spelled as in a trace file.
enum class Op : uint8_t {
#define SOLDER_ELEMENTWISE(name, arity, rule, body) name,
#include "compiler/trace/Elementwise.def"
  astype,
  // Sources.
  input,
  constant,
  full,
  arange,
  // Views and gathers.
  reshape,
  permute_dims,
  broadcast_to,
  flip,
  slice,
  pad,
  concat,
  take,
  take_along_axis,
  // Reductions.
  sum,
  mean,
  prod,
  max,
  min,
  max_abs,
  any,
  all,
  logsumexp,
  var,
  argmax,
  argmin,
};

constexpr bool isElementwise(Op op) { return op < Op::astype; }
constexpr bool isReduction(Op op) { return op >= Op::sum; }

using Scalar = std::variant<bool, int64_t, uint64_t, double>;
using NodeId = int32_t;

/// One checked op. Its attributes are normalized: axes are never negative, and a slice is clamped.
/// Arguments keep their own shapes and dtypes; the code generator broadcasts and converts them.
struct Node {
  Op op = Op::input;
  DType dtype = DType::f32;
  /// What an elementwise op, a concat or a reduction converts its arguments to before computing.
  DType operandType = DType::f32;
  /// A constant or a scalar input, which doesn't widen a tensor of its own kind.
  bool isWeak = false;
  Shape shape;
  std::vector<NodeId> args;
  /// A permutation; the sorted axes of a flip or reduction; or the one axis of another op.
  std::vector<int> axes;
  /// A slice's first index, or the padding before the data.
  Formula start;
  int64_t step = 1;
  /// The value of a constant, `full` or `pad`; `var`'s correction; an input's position, as int64_t.
  Scalar value;
};

/// A whole checked program. A node's arguments come before it, and some nodes may be unused.
struct Trace {
  runtime::Signature signature;
  std::vector<Node> nodes;
  std::vector<NodeId> outputs; ///< One for each of `signature.outputs`.
};

} // namespace solder::trace
