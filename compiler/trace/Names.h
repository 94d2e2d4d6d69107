#pragma once

// How ops and dtypes are spelled, and how messages quote what a user wrote.

#include "compiler/trace/Trace.h"

namespace solder::trace {

/// Which of `Attributes` a key in a trace stands for. `axis` and `pairs` are forms of its `axes`,
/// and `stream` is a `value` that must be an integer.
enum class Field : uint8_t {
  none,
  axis,
  axes,
  pairs,
  keepdims,
  shape,
  start,
  stop,
  step,
  dilation,
  before,
  after,
  value,
  stream,
  dtype,
  reverse,
  includeInitial,
  anyOrder,
  choice
};

/// How an op is written in a trace file.
struct OpSyntax {
  static constexpr int kAnyArity = -1;
  std::string_view name;
  int arity = 0;
  /// 0 for one result to every two arguments.
  int results = 1;
  struct Attribute {
    std::string_view key;
    bool isRequired;
    Field field;
  };
  std::vector<Attribute> attributes;

  size_t resultsFor(size_t args) const { return results == 0 ? args / 2 : size_t(results); }
};

const OpSyntax &syntaxOf(Op op);
inline std::string_view nameOf(Op op) { return syntaxOf(op).name; }
using solder::nameOf;

/// These throw `Error`, with the nearest name, for an unknown one.
Op opNamed(std::string_view name);
/// Also knows NumPy's and PyTorch's spellings, such as "float32" and "torch.int8".
DType dtypeNamed(std::string_view name);

/// `text` in quotes, shortened, with control characters escaped.
std::string quote(std::string_view text);
/// "; did you mean 'x'?" if one of `choices` is near `word`, else "".
std::string suggest(std::string_view word, std::span<const std::string_view> choices);

} // namespace solder::trace
