#pragma once

#include "compiler/trace/Op.h"
#include "runtime/Signature.h"

#include <memory>
#include <variant>

namespace solder::trace {

using runtime::Shape;

/// Among a product's `Node::axes`, an operand's axis of size 1 that is broadcast.
inline constexpr int kRepeated = -1;

/// What a scatter makes of an element and an update.
enum class Combine : uint8_t { set, add, multiply, min, max };

/// What lies beyond the ends of an axis. The names are NumPy's.
enum class Padding : uint8_t { constant, edge, reflect, symmetric, wrap };

/// Which sizes of an op's arguments the builder makes the result's own; see `Builder`.
enum class Conforms : uint8_t {
  none,
  /// All, but for those that are broadcast.
  broadcasting,
  /// Those beside the op's axis.
  besideAxis,
  /// The same, after the builder has broadcast the arguments there.
  broadcastBesideAxis
};

using Scalar = std::variant<bool, int64_t, uint64_t, double>;
using NodeId = int32_t;

/// An op's attributes as its user gave them. Each op reads those that `syntaxOf` lists for it.
struct Attributes {
  /// `axes`, or the one `axis`. Nothing means all of them.
  std::optional<std::vector<int64_t>> axes;
  /// A `tensordot` pairs `axes` with these, or without `axes` sums along `pairCount` of them.
  std::vector<int64_t> partnerAxes;
  int64_t pairCount = 2;
  bool keepdims = false;
  /// `shape`, or `repetitions`.
  Shape shape;
  /// As in Python. A `length`, a `size` or a `k` is a `stop`.
  std::optional<Formula> start, stop;
  /// Also a draw's `run` and `streams`.
  int64_t step = 1, dilation = 1;
  Formula before, after;
  /// `value`, a variance's correction, or a draw's stream.
  Scalar value = int64_t(0);
  std::optional<DType> dtype;
  /// `reverse`, or `descending`.
  bool reverse = false;
  bool includeInitial = false, anyOrder = false;
  /// `combine`, `mode` or `side`.
  std::optional<std::string> choice;
  /// Which of the op's results is wanted.
  int result = 0;

  bool operator==(const Attributes &) const = default;
};

/// Where the user wrote an op. Any part may be missing, and none changes what is computed.
struct Origin {
  std::string name, file;
  unsigned line = 0;
  /// The named scopes around it, as in "layer3/attention".
  std::string scope;
};
using OriginRef = std::shared_ptr<const Origin>;

/// One result of a checked op. An op with several has a node for each, and these differ only in
/// `result` and their types; the code generator computes them together.
///
/// Its attributes are normalized: axes are never negative, and a slice is clamped.
/// Arguments keep their own shapes and dtypes; the code generator broadcasts and converts them.
struct Node {
  Op op = Op::input;
  DType dtype = DType::f32;
  /// What an elementwise op, a concat or a reduction converts its arguments to before computing.
  DType operandType = DType::f32;
  /// A constant or a scalar input, which doesn't widen a tensor of its own kind.
  bool isWeak = false;
  /// It is a scan argument, or is computed from one, and so has a value only inside that scan.
  bool isInCombiner = false;
  /// Its rule found that it has the shape, the dtype and the elements of its only argument.
  bool isCopy = false;
  /// The builder added this slice, to give its argument a size that is checked to be equal.
  bool isResize = false;
  Conforms conforms = Conforms::none;
  Shape shape;
  std::vector<NodeId> args;
  /// A permutation, or else the sorted axes that the op works along. A product has an entry for
  /// each axis of each operand: its place among the result's axes, which the summed ones follow.
  std::vector<int> axes;
  /// A slice's first index, or the padding before the data.
  Formula start;
  int64_t step = 1, dilation = 1;
  Padding padding = Padding::constant;
  /// A roll's, one for each of its axes; or without axes, one for the flattened tensor.
  Shape shifts;
  /// The value of a constant, `full` or `pad`; a correction; a draw's stream, or an input's or a
  /// scan argument's position, as int64_t.
  Scalar value;
  /// A scan or a search starts from the end, and a selection with the largest.
  bool isReversed = false;
  Combine combine = Combine::set;
  /// A scatter may apply its updates in another order on each run.
  bool inAnyOrder = false;
  int result = 0;
  /// The attributes as they were given; null for an op that has none. They are only for saving:
  /// plans are cached without them.
  std::shared_ptr<const Attributes> given;
  OriginRef origin;
};

/// A whole checked program. A node's arguments come before it, and some nodes may be unused.
struct Trace {
  runtime::Signature signature;
  std::vector<Node> nodes;
  std::vector<NodeId> outputs; ///< One for each of `signature.outputs`.
};

} // namespace solder::trace
