#pragma once

#include "compiler/trace/Rules.h"

#include <unordered_map>
#include <unordered_set>

namespace solder::trace {

/// Makes a trace, op by op. Every method throws `Error` for what the rules refuse.
///
/// It adds nodes of its own, so that the code generator may rely on these:
/// - Sizes that an op needs to be equal are the same formula. Where that is only checked at run
///   time, a slice of the whole axis gives the operand the other size.
/// - The operands of `take_along_axis` have the result's sizes on the other axes.
/// - An elementwise node's dtype is its operand type, or bool.
class Builder {
public:
  /// The size called `name`. It must become a dimension of some input.
  Formula symbol(const std::string &name);
  /// Its sizes are constants and symbols.
  NodeId input(runtime::Parameter parameter);
  NodeId constant(Scalar value);
  NodeId add(Op op, std::vector<NodeId> args, const Attributes &attributes = {});
  void output(NodeId id, std::string name);

  const Node &node(NodeId id) const { return trace.nodes[id]; }
  const runtime::Signature &signature() const { return trace.signature; }
  /// Leaves the builder empty.
  Trace finish();

private:
  NodeId append(Node node);
  void keep(std::vector<runtime::SizeCheck> checks);
  void conformArguments(Node &node);
  NodeId resize(NodeId id, size_t axis, const Formula &size);

  Trace trace;
  std::unordered_map<std::string, int> symbolIds;
  /// What the checks so far say is zero, and what they say is at least zero.
  std::unordered_set<Formula> zeros, nonNegatives;
};

/// Whether the builder added this slice, to give its operand a size that is checked to be equal.
bool isResize(const Node &node);

} // namespace solder::trace
