#pragma once

// How messages and reports say where ops were written. Control characters never reach them.

#include "compiler/trace/Trace.h"

namespace solder::trace {

inline bool isOp(const Node &node) { return node.op != Op::input && node.op != Op::constant; }

/// The distinct origins of the ops among these nodes, in their order, but for those that say
/// nothing.
std::vector<Origin> originsOf(const Trace &trace, std::span<const NodeId> ids);

/// Their distinct names or scopes, as "a, b" or "layer3/{attention, mlp}". Empty if they have none.
std::string pathsText(std::span<const Origin> origins, std::string Origin::*field,
                      size_t mostShown = 8);
/// An entry for each file, as "model.py:12-14, 20".
std::vector<std::string> sourceTexts(std::span<const Origin> origins);

/// What may follow a noun: " at model.py:12-14 in layer3/attention", or as much as is known of
/// that.
std::string placeOf(std::span<const Origin> origins);
std::string placeOf(const Origin *origin);
/// Such as "take at model.py:12 in embedding", or "take 'rows'" where only its name is known.
std::string describeOp(const Node &node);

} // namespace solder::trace
