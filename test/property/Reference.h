#pragma once

// An evaluator of JSON traces, written from their documented meaning. It shares no rule with the
// compiler: not even shapes and dtypes come from there.

#include "test/property/Array.h"

#include <nlohmann/json.hpp>

#include <map>

namespace solder::reference {

using Json = nlohmann::ordered_json;
using Operands = std::vector<const Array *>;

/// One run of a trace: the value of each size symbol and of each name.
struct Evaluation {
  std::map<std::string, int64_t> sizes;
  std::map<std::string, Array> values;

  /// The result of one entry of a trace's "ops". Throws `Refused`.
  Array evaluate(const Json &op) const;
};

/// The names of the elementwise ops with that many operands.
std::vector<std::string> elementwiseOps(size_t arity);
/// Nothing if `op` is not elementwise.
std::optional<Array> applyElementwise(const std::string &op, const Operands &operands);
Array cast(const Array &x, DType dtype);
Array reduce(const std::string &op, const Array &x, const std::vector<int> &axes, bool keepdims,
             double correction);

} // namespace solder::reference
