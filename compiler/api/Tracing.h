#pragma once

#include "compiler/api/Memory.h"
#include "compiler/api/Scopes.h"
#include "compiler/trace/Builder.h"

#include <algorithm>

namespace solder::detail {

/// A formula of a trace's sizes whose value the traced code has seen, and so may depend on.
struct Guard {
  Formula formula;
  int64_t value;

  bool operator==(const Guard &) const = default;
};

/// Memory that a compiled function assigns to: what it captured, or else one of its parameters.
struct WriteTarget {
  StoredRef captured;
  size_t parameter = 0;
};

/// The `Packed::fixed` bytes that a trace was made for, and those that its body gave.
struct Fixed {
  std::string inputs, results;
  /// See `Call::places`.
  std::string places;
};

/// A trace in the making. While it exists, it is its thread's current one.
class Tracing {
public:
  Tracing();
  Tracing(const Tracing &) = delete;
  Tracing &operator=(const Tracing &) = delete;
  ~Tracing();

  static Tracing *current();
  /// The current tracing if it has this id, else null.
  static Tracing *find(uint64_t id);

  /// Ties the trace to calls for which `formula` has this value.
  void assume(const Formula &formula, int64_t value) {
    if (std::ranges::count(guards, Guard{formula, value}) == 0)
      guards.push_back({formula, value});
  }

  /// The place in `targets` of a stored tensor or a parameter. Throws for other memory that meets
  /// a target's.
  std::optional<size_t> findTarget(const Tensor &tensor) const;

  /// Never 0, and never used again.
  const uint64_t id;
  trace::Builder builder;
  std::vector<trace::NodeId> parameters;
  /// The value of each size symbol in the call that is being traced.
  std::vector<int64_t> sizes;
  std::vector<Guard> guards;
  /// The stored tensors that are inputs after the parameters.
  std::vector<StoredRef> captures;
  runtime::Device *device = nullptr;
  /// What the traced code has assigned to, and the latest value of each.
  std::vector<WriteTarget> targets;
  std::vector<Tensor> assigned;
  Fixed fixed;
  /// Whether a `TraceBuilder` records it, and so no setting of the process applies.
  bool isForFrontEnd = false;
  bool usesEveryLine = false;

private:
  Tracing *outer;
  OpenScopes outerScopes;
};

Formula formulaOf(const Size &size);
/// `formula` is constant, or uses the symbols of the current tracing.
Size sizeOf(const Formula &formula);

} // namespace solder::detail
