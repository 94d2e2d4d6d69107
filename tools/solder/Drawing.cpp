#include "tools/solder/Drawing.h"

#include "compiler/report/ExplanationText.h"
#include "compiler/trace/Json.h"
#include "compiler/trace/Names.h"
#include "compiler/trace/Origins.h"

#include <ostream>
#include <set>

namespace solder::cli {
namespace {

using report::ExplainedKernel;
using trace::NodeId;
using trace::Op;

std::vector<std::string> wrapped(const std::string &text) {
  constexpr size_t kWidth = 36;
  std::vector<std::string> lines;
  for (size_t start = 0; start < text.size(); start += lines.back().size() + 1)
    lines.push_back(text.substr(start, text.find(' ', start + kWidth) - start));
  return lines;
}

/// Lines of anyone's text as one quoted Graphviz string.
std::string label(std::span<const std::string> lines) {
  std::string text = "\"";
  for (const std::string &line : lines) {
    for (const char c : line) {
      if (c == '"' || c == '\\')
        text += {'\\', c};
      else if (c == '&') // Graphviz expands HTML entities even in quoted strings.
        text += "&amp;";
      else
        text += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
    }
    text += &line == &lines.back() ? "" : "\\n";
  }
  return text + "\"";
}

/// An op that two kernels compute is drawn in both. Graphviz's ids are made of numbers only.
class Drawing {
public:
  Drawing(const trace::Trace &trace, std::span<const ExplainedKernel> kernels, std::ostream &out)
      : trace(trace), names(trace::nodeNames(trace)), kernels(kernels), out(out) {}

  void draw() {
    out << "digraph solder {\n  fontname=Helvetica; fontsize=10; labeljust=l;\n"
        << "  node [shape=box, style=filled, fillcolor=white, fontname=Helvetica, fontsize=10];\n";
    for (size_t index = 0; index < kernels.size(); ++index)
      drawKernel(index);
    for (size_t index = 0; index < trace.outputs.size(); ++index) {
      const std::string source = sourceOf(trace.outputs[index]);
      out << "  out" << index << " [shape=ellipse, fillcolor=\"#fde9c9\", label="
          << label({&trace.signature.outputs[index].name, 1}) << "];\n"
          << "  " << source << " -> out" << index << ";\n";
    }
    out << edges << "}\n";
  }

private:
  void drawKernel(size_t index) {
    const ExplainedKernel &kernel = kernels[index];
    std::vector<std::string> caption = wrapped(kernel.schedule);
    caption.insert(caption.begin(), {kernel.name + ": " + kernel.space,
                                     report::trafficText(kernel.bytesRead, kernel.bytesWritten)});
    const std::vector<std::string> places = placesOf(kernel);
    caption.insert(caption.begin() + 1, places.begin(), places.end());
    caption.insert(caption.end(), kernel.mechanisms.begin(), kernel.mechanisms.end());
    for (const std::string &ending : kernel.endings)
      caption.push_back("ends: " + ending);

    const std::string prefix = "k" + std::to_string(index) + "n";
    std::string members;
    for (const NodeId id : std::set(kernel.ops.begin(), kernel.ops.end()))
      members += "    " + declare(id, prefix);
    out << "  subgraph cluster" << index << " {\n"
        << "    style=filled; color=\"#e3eef7\"; label=" << label(caption) << ";\n"
        << members << "  }\n";
  }

  /// Where a kernel's ops were written, without the names that they are labelled with.
  std::vector<std::string> placesOf(const ExplainedKernel &kernel) const {
    std::set<std::string_view> labels;
    for (const NodeId id : kernel.ops)
      labels.insert(names[id]);
    std::vector<trace::Origin> others = kernel.origins;
    std::erase_if(others, [&](const trace::Origin &each) { return labels.contains(each.name); });
    std::vector<std::string> places = trace::sourceTexts(kernel.origins);
    for (const std::string &paths : {trace::pathsText(others, &trace::Origin::name),
                                     trace::pathsText(kernel.origins, &trace::Origin::scope)})
      if (!paths.empty())
        places.insert(places.begin(), paths);
    return places;
  }

  /// The statement for a node, whose arguments are drawn first if they weren't.
  std::string declare(NodeId id, const std::string &prefix) {
    const trace::Node &node = trace.nodes[id];
    const std::string self = prefix + std::to_string(id);
    std::string call = names[id];
    if (node.op != Op::input) {
      call += " = " + std::string(nameOf(node.op));
      for (const NodeId arg : node.args) {
        if (trace.nodes[arg].op == Op::constant)
          call += " " + names[arg];
        else
          edges += "  " + sourceOf(arg) + " -> " + self + ";\n";
      }
    }
    latest[id] = self;
    std::string type = std::string(nameOf(node.dtype)) + "[";
    for (const Formula &size : node.shape)
      type += (type.back() == '[' ? "" : ", ") + size.str(trace.signature.symbols);
    return self + " [" + (node.op == Op::input ? "shape=ellipse, " : "") +
           "label=" + label({{call, type + "]"}}) + "];\n";
  }

  /// The newest drawing of a node. Inputs, and views that no kernel lists, go outside the boxes.
  std::string sourceOf(NodeId id) {
    std::set<NodeId> missing;
    for (std::vector<NodeId> work = {id}; !work.empty();) {
      const NodeId next = work.back();
      work.pop_back();
      const trace::Node &node = trace.nodes[next];
      if (!latest.contains(next) && (next == id || node.op != Op::constant) &&
          missing.insert(next).second)
        work.insert(work.end(), node.args.begin(), node.args.end());
    }
    for (const NodeId next : missing) {
      const std::string statement = declare(next, "n");
      out << "  " << statement;
    }
    return latest.at(id);
  }

  const trace::Trace &trace;
  std::vector<std::string> names;
  std::span<const ExplainedKernel> kernels;
  std::ostream &out;
  std::map<NodeId, std::string> latest;
  std::string edges;
};

} // namespace

void drawKernels(const report::Explanation &explanation, std::ostream &out) {
  Drawing(*explanation.trace, explanation.kernels, out).draw();
}

} // namespace solder::cli
