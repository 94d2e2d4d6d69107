#include "compiler/report/ExplanationText.h"

#include "compiler/report/Wording.h"
#include "compiler/trace/Origins.h"

namespace solder::report {
namespace {

/// A kernel's lines, each with a label. Those that have nothing to say are left out.
class Fields {
public:
  enum class Layout : uint8_t { colons, columns };
  Fields(Layout layout, std::string &text) : layout(layout), text(text) {}

  void add(std::string label, const std::string &value) {
    constexpr size_t kLabelWidth = 11;
    if (layout == Layout::colons)
      label += ": ";
    else
      label.resize(kLabelWidth, ' ');
    if (!value.empty())
      text += "  " + label + value + "\n";
  }

  void addOrigins(const ExplainedKernel &kernel) {
    add("names", trace::pathsText(kernel.origins, &trace::Origin::name));
    add("scopes", trace::pathsText(kernel.origins, &trace::Origin::scope));
    addEach("source", trace::sourceTexts(kernel.origins));
  }

  void addEstimate(const ExplainedKernel &kernel) {
    add("estimate", std::to_string((kernel.nanoseconds + 500) / 1000) + " us");
  }

  void addReasons(const ExplainedKernel &kernel) {
    addEach("uses", kernel.mechanisms);
    addEach("ends", kernel.endings);
  }

  void addCandidates(const ExplainedKernel &kernel, Candidates candidates) {
    for (const std::string &candidate : kernel.candidates)
      if (candidates == Candidates::shown && candidate != kernel.schedule)
        add("candidate", candidate);
  }

private:
  void addEach(const char *label, std::span<const std::string> values) {
    for (const std::string &value : values)
      add(label, value);
  }

  Layout layout;
  std::string &text;
};

std::string spaced(std::span<const std::string> ops) {
  constexpr size_t kLongestList = 400;
  std::string list;
  for (const std::string &op : ops) {
    if (list.size() > kLongestList)
      return list + " ...";
    list += (list.empty() ? "" : " ") + op;
  }
  return list;
}

std::string totalsOf(const Explanation &explanation) {
  std::string text = trace::counted(std::ssize(explanation.kernels), "kernel") + " for " +
                     explanation.target.model;
  const std::vector<std::string> &symbols = explanation.trace->signature.symbols;
  for (size_t symbol = 0; symbol < symbols.size(); ++symbol)
    text += ", " + symbols[symbol] + " = " + std::to_string(explanation.sizes[symbol]);
  return text + ": " + trafficText(explanation.bytesRead, explanation.bytesWritten) + ", " +
         formatBytes(double(explanation.temporaryBytes)) + " of temporaries\n";
}

} // namespace

std::string briefText(const Explanation &explanation, Candidates candidates) {
  std::string text = trace::counted(std::ssize(explanation.kernels), "kernel") + " on " +
                     explanation.device + "\n";
  Fields fields(Fields::Layout::colons, text);
  for (const ExplainedKernel &kernel : explanation.kernels) {
    text += kernel.name + "\n";
    fields.add("ops", spaced(opNamesOf(kernel, *explanation.trace)));
    fields.addOrigins(kernel);
    fields.add("space", kernel.space);
    fields.add("schedule", kernel.schedule);
    fields.add("bytes", std::to_string(kernel.bytesRead) + " read, " +
                            std::to_string(kernel.bytesWritten) + " written");
    fields.addEstimate(kernel);
    fields.addReasons(kernel);
    fields.addCandidates(kernel, candidates);
  }
  return text;
}

std::string fullText(const Explanation &explanation, Candidates candidates) {
  constexpr size_t kMostOps = 24;
  std::string text = totalsOf(explanation);
  Fields fields(Fields::Layout::columns, text);
  for (const ExplainedKernel &kernel : explanation.kernels) {
    text += "\n" + kernel.name + "\n";
    fields.add("computes", kernel.ops.empty()
                               ? "a copy"
                               : trace::listed(opNamesOf(kernel, *explanation.trace), kMostOps));
    fields.addOrigins(kernel);
    fields.add("over", kernel.space);
    fields.add("memory", trafficText(kernel.bytesRead, kernel.bytesWritten));
    fields.addEstimate(kernel);
    fields.add("schedule", kernel.schedule);
    fields.add("launch",
               gridText(kernel.launch, std::to_string(kernel.blocks), explanation.target));
    fields.addReasons(kernel);
    fields.add("tuning key", kernel.tuningKey);
    fields.addCandidates(kernel, candidates);
  }
  return text;
}

std::string trafficText(int64_t read, int64_t written) {
  return "reads " + formatBytes(double(read)) + ", writes " + formatBytes(double(written));
}

std::string gridText(const runtime::Launch &launch, const std::string &blocks,
                     const runtime::Target &target) {
  const bool isCpu = target.kind == runtime::Target::Kind::cpu;
  std::string text = blocks + (isCpu ? " task" : " block") + (blocks == "1" ? "" : "s");
  if (!isCpu)
    text += " of " + trace::counted(launch.threads, "thread");
  if (launch.clusterBlocks > 1)
    text += ", in clusters of " + std::to_string(launch.clusterBlocks);
  if (launch.isCooperative)
    text += ", cooperative";
  if (launch.sharedBytes > 0)
    text += ", " + formatBytes(double(launch.sharedBytes)) + (isCpu ? " scratch" : " shared");
  return text;
}

} // namespace solder::report
