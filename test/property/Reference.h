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

  /// The op that gave each value. A scan applies those of its combiner again.
  std::map<std::string, Json> ops;

  /// The result of one entry of a trace's "ops". Throws `Refused`.
  Array evaluate(const Json &op) const;
};

/// The names of the elementwise ops with that many operands.
std::vector<std::string> elementwiseOps(size_t arity);
/// Nothing if `op` is not elementwise.
std::optional<Array> applyElementwise(const std::string &op, const Operands &operands);
Array cast(const Array &x, DType dtype);
Array bitcast(const Array &x, DType dtype);
/// The words for a counter, as the generator's authors lay them out.
std::array<uint32_t, 4> philox(std::array<uint32_t, 4> counter, std::array<uint32_t, 2> key);
Array randomBits(const Json &op, const Operands &operands, const Index &shape, DType dtype);
Array reduce(const std::string &op, const Array &x, const std::vector<int> &axes, bool keepdims,
             double correction);
Array matmul(Array x, Array y);
Array vecdot(const Array &x, const Array &y, int axis);
/// `axes` is a count, or two lists.
Array tensordot(const Array &x, const Array &y, const Json &axes);
/// The running form of the reduction `op`.
Array cumulate(const std::string &op, const Array &x, int axis, bool includesInitial,
               bool isReversed);
/// `op` scans two tensors of one shape.
Array scanWithCombiner(const Json &op, const Evaluation &run, int axis);
/// An element of a scatter's target, and what arrives there.
using Update = std::pair<Index, Cell>;
Array scatter(const std::string &combine, const Array &x, const std::vector<Update> &updates);
/// The first `count` of a stable sort.
Array select(const Array &x, int axis, int64_t count, bool isDescending, bool givesIndices);
/// Both have the same dtype.
Array search(const Array &sorted, const Array &sought, bool isRight);

} // namespace solder::reference
