#include "compiler/trace/Builder.h"
#include "compiler/trace/Json.h"

#include <nlohmann/json.hpp>

#include <cmath>

namespace solder::trace {
namespace {

std::string jsonOf(const nlohmann::json &value) {
  return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string scalarText(const Scalar &value) {
  if (const auto *number = std::get_if<double>(&value);
      number != nullptr && !std::isfinite(*number))
    return std::isnan(*number) ? R"("nan")" : *number > 0 ? R"("inf")" : R"("-inf")";
  return std::visit([](auto x) { return jsonOf(x); }, value);
}

template <typename Range, typename Text>
std::string listText(const Range &items, const Text &text, std::string_view separator = ", ") {
  std::string result = "[";
  for (const auto &item : items)
    result.append(result.size() == 1 ? "" : separator).append(text(item));
  return result + "]";
}

std::string member(std::string_view key, const std::string &value) {
  return ", \"" + std::string(key) + "\": " + value;
}

class Writer {
public:
  explicit Writer(const Trace &trace)
      : trace(trace), names(nodeNames(trace)), symbols(trace.signature.symbols) {
    if (!std::ranges::all_of(symbols, isIdentifier))
      symbols.clear(); // They print as s0, s1, ..., which a formula can name.
  }

  std::string write() const {
    std::vector<NodeId> inputs, ops;
    for (NodeId id = 0; id < std::ssize(trace.nodes); ++id) {
      const Node &node = trace.nodes[id];
      if (node.op != Op::constant && !isResize(node))
        (node.op == Op::input ? inputs : ops).push_back(id);
    }
    return "{\"version\": 1,\n \"inputs\": " +
           listText(
               inputs, [&](NodeId id) { return input(id); }, ",\n            ") +
           ",\n \"ops\": " +
           listText(
               ops, [&](NodeId id) { return op(id); }, ",\n         ") +
           ",\n \"outputs\": " + arguments(trace.outputs) + "}\n";
  }

private:
  std::string size(const Formula &size) const {
    return size.isConstant() ? size.str() : jsonOf(size.str(symbols));
  }
  std::string shape(const Shape &shape) const {
    return listText(shape, [&](const Formula &x) { return size(x); });
  }
  std::string arguments(const std::vector<NodeId> &ids) const {
    return listText(ids, [&](NodeId id) {
      return trace.nodes[id].op == Op::constant ? names[id] : jsonOf(names[id]);
    });
  }

  std::string input(NodeId id) const {
    const Node &node = trace.nodes[id];
    return "{\"name\": " + jsonOf(names[id]) + member("dtype", attribute(node, "dtype")) +
           member("shape", shape(node.shape)) + (node.isWeak ? member("scalar", "true") : "") + "}";
  }

  std::string op(NodeId id) const {
    const Node &node = trace.nodes[id];
    std::string text = "{\"out\": " + jsonOf(names[id]) + member("op", jsonOf(nameOf(node.op))) +
                       member("args", arguments(node.args));
    for (std::string_view key : syntaxOf(node.op).attributes)
      text += member(key, attribute(node, key));
    return text + "}";
  }

  std::string attribute(const Node &node, std::string_view key) const {
    if (key == "dtype")
      return jsonOf(nameOf(node.dtype));
    if (key == "shape")
      return shape(node.shape);
    if (key == "value" || key == "correction")
      return scalarText(node.value);
    if (key == "axes")
      return listText(node.axes, [](int axis) { return std::to_string(axis); });
    if (node.op == Op::arange)
      return size(node.shape[0]);
    const Shape &from = trace.nodes[node.args[0]].shape;
    if (key == "keepdims")
      return jsonOf(from.size() == node.shape.size());
    int axis = node.axes[0];
    if (key == "axis" || key == "step")
      return std::to_string(key == "axis" ? axis : node.step);
    if (key == "before" || key == "after")
      return size(key == "before" ? node.start : node.shape[axis] - node.start - from[axis]);
    return key == "start" ? sliceStart(node, from[axis]) : sliceStop(node, from[axis]);
  }

  // A symbolic bound at a fixed distance from the end is written as that distance, from which
  // `load` derives the same formulas.
  std::string sliceStart(const Node &node, const Formula &whole) const {
    int64_t fromEnd = (withoutClamp(node.start) - withoutClamp(whole)).constantTerm();
    bool isFromEnd =
        !whole.isConstant() && fromEnd < 0 && atLeastZero(whole + fromEnd) == node.start;
    return size(isFromEnd ? fromEnd : node.start);
  }

  std::string sliceStop(const Node &node, const Formula &whole) const {
    const Formula &length = node.shape[node.axes[0]];
    auto isReachedBy = [&](int64_t fromEnd) {
      return Formula::ceilDiv(atLeastZero(whole + fromEnd - node.start), node.step) == length;
    };
    if (isReachedBy(0))
      return "null";
    int64_t fromEnd = (withoutClamp(length) + node.start - withoutClamp(whole)).constantTerm();
    bool isFromEnd = !whole.isConstant() && fromEnd < 0 && isReachedBy(fromEnd);
    return size(isFromEnd ? fromEnd : node.start + length * node.step);
  }

  const Trace &trace;
  std::vector<std::string> names, symbols;
};

} // namespace

std::vector<std::string> nodeNames(const Trace &trace) {
  std::vector<std::string> names(trace.nodes.size());
  std::unordered_set<std::string> taken = {"", "inf", "-inf", "nan"};
  auto offer = [&](size_t id, const std::string &name) {
    if (names[id].empty() && taken.insert(name).second)
      names[id] = name;
  };
  for (size_t id = 0; id < names.size(); ++id) {
    const Node &node = trace.nodes[id];
    if (node.op == Op::input)
      offer(id, trace.signature.inputs[std::get<int64_t>(node.value)].name);
    else if (node.op == Op::constant)
      names[id] = scalarText(node.value);
  }
  for (size_t i = 0; i < trace.outputs.size(); ++i)
    offer(trace.outputs[i], trace.signature.outputs[i].name);
  for (size_t id = 0; id < names.size(); ++id) {
    if (isResize(trace.nodes[id]))
      names[id] = names[trace.nodes[id].args[0]];
    for (std::string name = "v" + std::to_string(id); names[id].empty(); name += '_')
      offer(id, name);
  }
  return names;
}

std::string save(const Trace &trace) { return Writer(trace).write(); }

} // namespace solder::trace
