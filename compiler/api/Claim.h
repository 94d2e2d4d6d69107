#pragma once

#include "compiler/api/Graph.h"

namespace solder::detail {

/// A run's hold on the memory that pending values read. Any number of runs may read it, but one
/// that overwrites it has it alone, until each value that needs the old elements has another
/// source.
class Claim {
public:
  /// Waits until the run may read the inputs of `graph`, which may be null, and overwrite the
  /// sources of `overwritten`. It takes all at once, so that two runs never wait for each other.
  Claim(const Graph *graph, std::vector<ValueRef> overwritten);
  Claim(const Claim &) = delete;
  Claim &operator=(const Claim &) = delete;
  ~Claim();

  /// False if another thread has changed the graph's values, so that it must be built again.
  bool isHeld() const { return held; }
  std::span<const ValueRef> overwritten() const { return exclusive; }

private:
  /// False if it has to wait.
  bool attempt();

  const Graph *graph;
  std::span<Value *const> shared;
  std::vector<ValueRef> exclusive;
  bool held = false;
};

} // namespace solder::detail
