#include "compiler/api/Explain.h"

#include "compiler/trace/Names.h"

namespace solder::detail {
namespace {

std::string opsOf(const KernelReport &kernel, const trace::Trace &trace) {
  constexpr size_t kLongestList = 400;
  std::string list;
  for (int id : kernel.nodes) {
    trace::Op op = trace.nodes.at(id).op;
    if (list.size() > kLongestList)
      return list + " ...";
    if (op != trace::Op::input && op != trace::Op::constant)
      list.append(list.empty() ? "" : " ").append(trace::nameOf(op));
  }
  return list;
}

} // namespace

std::string explain(jit::Program &program, runtime::Views inputs, runtime::Views outputs,
                    bool withCandidates) {
  std::vector<KernelReport> kernels = program.explain(inputs, outputs);
  std::string text = std::to_string(kernels.size()) +
                     (kernels.size() == 1 ? " kernel" : " kernels") + " on " +
                     program.device().name() + "\n";
  auto line = [&](const std::string &label, const std::string &what) {
    if (!what.empty())
      text += "  " + label + ": " + what + "\n";
  };
  for (const KernelReport &kernel : kernels) {
    text += kernel.name + "\n";
    line("ops", opsOf(kernel, program.trace()));
    line("space", kernel.space);
    line("schedule", kernel.schedule);
    line("bytes", std::to_string(kernel.bytesRead) + " read, " +
                      std::to_string(kernel.bytesWritten) + " written");
    line("estimate", std::to_string((kernel.nanoseconds + 500) / 1000) + " us");
    for (const std::string &mechanism : kernel.mechanisms)
      line("uses", mechanism);
    for (const std::string &ending : kernel.endings)
      line("ends", ending);
    for (const std::string &candidate : kernel.candidates)
      if (withCandidates && candidate != kernel.schedule)
        line("candidate", candidate);
  }
  return text;
}

} // namespace solder::detail
