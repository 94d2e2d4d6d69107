#include "compiler/trace/Builder.h"
#include "compiler/trace/Json.h"

#include <nlohmann/json.hpp>

#include <cmath>

namespace solder::trace {
namespace {

std::string jsonOf(const nlohmann::json &value) {
  return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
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

std::string summedAxesText(const Node &product) {
  const Attributes &given = *product.given;
  if (product.op == Op::vecdot)
    return given.axes ? std::to_string(given.axes->front()) : "null";
  return given.axes ? jsonOf(std::vector{*given.axes, given.partnerAxes})
                    : std::to_string(given.pairCount);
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
      if (node.op != Op::constant && !node.isResize)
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
    return "{\"name\": " + jsonOf(names[id]) + member("dtype", jsonOf(nameOf(node.dtype))) +
           member("shape", shape(node.shape)) + (node.isWeak ? member("scalar", "true") : "") + "}";
  }

  std::string op(NodeId id) const {
    const Node &node = trace.nodes[id];
    std::string text = "{\"out\": " + results(id) + member("op", jsonOf(nameOf(node.op))) +
                       member("args", arguments(node.args));
    const bool rollsFlat = node.axes.size() < node.shifts.size();
    for (const OpSyntax::Attribute &each : syntaxOf(node.op).attributes)
      if (each.key != "axes" || !rollsFlat)
        text += member(each.key, attribute(node, each.field));
    if (const Origin *origin = node.origin.get(); origin && !origin->file.empty())
      text += member("source", jsonOf(origin->file +
                                      (origin->line ? ":" + std::to_string(origin->line) : "")));
    if (node.origin && !node.origin->scope.empty())
      text += member("scope", jsonOf(node.origin->scope));
    return text + "}";
  }

  std::string results(NodeId id) const {
    const Node &node = trace.nodes[id];
    std::vector<std::string> list(syntaxOf(node.op).resultsFor(node.args.size()), "null");
    list[node.result] = jsonOf(names[id]);
    return list.size() == 1 ? list[0] : listText(list, std::identity());
  }

  /// Sizes are written as they were given, so that `load` derives the same formulas from them.
  std::string attribute(const Node &node, Field field) const {
    if (isProduct(node.op))
      return summedAxesText(node);
    const Attributes &given = *node.given;
    auto bound = [&](const std::optional<Formula> &x) { return x ? size(*x) : "null"; };
    switch (field) {
    case Field::axis:
      return isReduction(node.op) && !given.axes ? "null" : std::to_string(node.axes[0]);
    case Field::axes:
      return listText(node.axes, [](int axis) { return std::to_string(axis); });
    case Field::value:
    case Field::stream:
      return scalarText(node.value);
    case Field::dtype:
      return jsonOf(nameOf(node.dtype));
    case Field::shape:
      return shape(given.shape);
    case Field::keepdims:
      return jsonOf(given.keepdims);
    case Field::reverse:
      return jsonOf(given.reverse);
    case Field::includeInitial:
      return jsonOf(given.includeInitial);
    case Field::anyOrder:
      return jsonOf(given.anyOrder);
    case Field::start:
      return bound(given.start);
    case Field::stop:
      return bound(given.stop);
    case Field::before:
      return size(given.before);
    case Field::after:
      return size(given.after);
    case Field::step:
      return std::to_string(given.step);
    case Field::dilation:
      return std::to_string(given.dilation);
    case Field::choice:
      return given.choice ? jsonOf(*given.choice) : "null";
    case Field::pairs:
    case Field::none:
      break;
    }
    return "null";
  }

  const Trace &trace;
  std::vector<std::string> names, symbols;
};

} // namespace

std::string scalarText(const Scalar &value) {
  if (const auto *number = std::get_if<double>(&value);
      number != nullptr && !std::isfinite(*number))
    return std::isnan(*number) ? R"("nan")" : *number > 0 ? R"("inf")" : R"("-inf")";
  return std::visit([](auto x) { return jsonOf(x); }, value);
}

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
  // Of the nodes that one op became, the last is its result.
  for (size_t id = names.size(); id-- > 0;)
    if (const Node &node = trace.nodes[id]; node.origin && !node.isResize)
      offer(id, node.origin->name);
  for (size_t id = 0; id < names.size(); ++id) {
    if (trace.nodes[id].isResize)
      names[id] = names[trace.nodes[id].args[0]];
    for (std::string name = "v" + std::to_string(id); names[id].empty(); name += '_')
      offer(id, name);
  }
  return names;
}

std::string save(const Trace &trace) { return Writer(trace).write(); }

} // namespace solder::trace
