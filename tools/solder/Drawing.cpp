#include "tools/solder/Explanation.h"

#include "compiler/trace/Json.h"
#include "compiler/trace/Names.h"
#include "tools/solder/Arguments.h"

#include <iomanip>
#include <set>

namespace solder::cli {
namespace {

using trace::NodeId;
using trace::Op;

bool isSource(const trace::Node &node) { return node.op == Op::input || node.op == Op::constant; }

std::string trafficOf(int64_t read, int64_t written) {
  return "reads " + formatBytes(double(read)) + ", writes " + formatBytes(double(written));
}

std::string opsOf(const KernelReport &kernel, const trace::Trace &trace) {
  constexpr int kMostShown = 24;
  std::string text;
  int count = 0;
  for (const NodeId id : kernel.nodes)
    if (!isSource(trace.nodes[id]) && ++count <= kMostShown)
      text += (count == 1 ? "" : ", ") + std::string(nameOf(trace.nodes[id].op));
  if (count > kMostShown)
    text += " and " + std::to_string(count - kMostShown) + " more";
  return count == 0 ? "a copy" : text;
}

std::string gridOf(const runtime::Launch &launch, const codegen::Request &request) {
  const int64_t blocks = launch.blocks.evaluate(request.symbols).value_or(0);
  const bool isCpu = request.target.kind == runtime::Target::Kind::cpu;
  std::string text = isCpu ? counted(blocks, "task")
                           : counted(blocks, "block") + " of " + counted(launch.threads, "thread");
  if (launch.clusterBlocks > 1)
    text += ", in clusters of " + std::to_string(launch.clusterBlocks);
  if (launch.isCooperative)
    text += ", cooperative";
  if (launch.sharedBytes > 0)
    text += ", " + formatBytes(double(launch.sharedBytes)) + (isCpu ? " scratch" : " shared");
  return text;
}

void describeTotals(const codegen::Request &request, const codegen::Result &result,
                    std::ostream &out) {
  int64_t read = 0, written = 0, temporary = 0;
  for (const KernelReport &kernel : result.kernels) {
    read += kernel.bytesRead;
    written += kernel.bytesWritten;
  }
  for (const runtime::Workspace &workspace : result.plan.workspaces)
    temporary += workspace.bytes.evaluate(request.symbols).value_or(0);
  out << counted(std::ssize(result.kernels), "kernel") << " for " << request.target.model;
  const std::vector<std::string> &symbols = request.trace->signature.symbols;
  for (size_t symbol = 0; symbol < symbols.size(); ++symbol)
    out << ", " << symbols[symbol] << " = " << request.symbols[symbol];
  out << ": " << trafficOf(read, written) << ", " << formatBytes(double(temporary))
      << " of temporaries\n";
}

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
  Drawing(const trace::Trace &trace, std::span<const KernelReport> kernels, std::ostream &out)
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
    const KernelReport &kernel = kernels[index];
    std::vector<std::string> caption = wrapped(kernel.schedule);
    caption.insert(caption.begin(), {kernel.name + ": " + kernel.space,
                                     trafficOf(kernel.bytesRead, kernel.bytesWritten)});
    caption.insert(caption.end(), kernel.mechanisms.begin(), kernel.mechanisms.end());
    for (const std::string &ending : kernel.endings)
      caption.push_back("ends: " + ending);

    const std::string prefix = "k" + std::to_string(index) + "n";
    std::string members;
    for (const NodeId id : std::set(kernel.nodes.begin(), kernel.nodes.end()))
      if (!isSource(trace.nodes[id]))
        members += "    " + declare(id, prefix);
    out << "  subgraph cluster" << index << " {\n"
        << "    style=filled; color=\"#e3eef7\"; label=" << label(caption) << ";\n"
        << members << "  }\n";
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
  std::span<const KernelReport> kernels;
  std::ostream &out;
  std::map<NodeId, std::string> latest;
  std::string edges;
};

} // namespace

void describeKernels(const codegen::Request &request, const codegen::Result &result,
                     std::ostream &out) {
  const auto field = [&](const char *name, const std::string &text) {
    if (!text.empty())
      out << "  " << std::left << std::setw(11) << name << text << "\n";
  };
  describeTotals(request, result, out);
  for (size_t index = 0; index < result.kernels.size(); ++index) {
    const KernelReport &kernel = result.kernels[index];
    out << "\n" << kernel.name << "\n";
    field("computes", opsOf(kernel, *request.trace));
    field("over", kernel.space);
    field("memory", trafficOf(kernel.bytesRead, kernel.bytesWritten));
    field("estimate", std::to_string((kernel.nanoseconds + 500) / 1000) + " us");
    field("schedule", kernel.schedule);
    field("launch", gridOf(result.plan.launches.at(index), request));
    for (const std::string &mechanism : kernel.mechanisms)
      field("uses", mechanism);
    for (const std::string &ending : kernel.endings)
      field("ends", ending);
    field("tuning key", kernel.tuningKey);
    for (const std::string &candidate : kernel.candidates)
      field("candidate", candidate == kernel.schedule ? "" : candidate);
  }
}

void drawKernels(const codegen::Request &request, const codegen::Result &result,
                 std::ostream &out) {
  Drawing(*request.trace, result.kernels, out).draw();
}

} // namespace solder::cli
