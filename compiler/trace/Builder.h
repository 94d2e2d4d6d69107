#pragma once

#include "compiler/trace/Rules.h"

#include <unordered_map>
#include <unordered_set>

namespace solder::trace {

/// Makes a trace, op by op. Every method throws `Error` for what the rules refuse.
///
/// It adds nodes of its own, so that the code generator may rely on these:
/// - Sizes that an op needs to be equal, as its node's `conforms` says, are the same formula. Where
///   that is only checked at run time, a slice of the whole axis gives the operand the other size.
/// - An elementwise node's dtype is its operand type, or bool.
class Builder {
public:
  Builder() = default;
  /// Goes on from a trace's inputs and ops, without its outputs.
  explicit Builder(Trace start);

  /// The size called `name`. It must become a dimension of some input.
  Formula symbol(const std::string &name);
  /// Its sizes are constants and symbols.
  NodeId input(runtime::Parameter parameter);
  NodeId constant(Scalar value);
  NodeId add(Op op, std::vector<NodeId> args, const Attributes &attributes = {});
  /// The nodes that are added from now on come from here.
  void locate(OriginRef place) { origin = std::move(place); }
  void output(NodeId id, std::string name);

  const Node &node(NodeId id) const { return trace.nodes[id]; }
  const runtime::Signature &signature() const { return trace.signature; }
  /// Leaves the builder empty.
  Trace finish();

  /// The symbols' present values, if the trace need only hold for sizes like them: see
  /// `SizeRules::clamp`.
  std::vector<int64_t> examples;

private:
  NodeId append(Node node);
  void keep(std::vector<runtime::SizeCheck> checks);
  void checkCombiner(Node &node, const SizeRules &sizes) const;
  void conformArguments(Node &node, SizeRules &sizes);
  NodeId resize(NodeId id, size_t axis, const Formula &size);

  Trace trace;
  OriginRef origin;
  std::unordered_map<std::string, int> symbolIds;
  /// What the checks so far say is zero, and what they say is at least zero.
  std::unordered_set<Formula> zeros, nonNegatives;
};

/// The nodes that an `associative_scan`'s combiner is made of, in order, and the values other than
/// constants that it takes from outside.
struct CombinerNodes {
  std::vector<NodeId> own, captured;
};
CombinerNodes combinerOf(const Node &scan, const std::vector<Node> &nodes);

} // namespace solder::trace
