#include "compiler/report/Explanation.h"

#include "compiler/jit/PlanCache.h"
#include "compiler/jit/Request.h"
#include "compiler/report/Traffic.h"
#include "compiler/trace/Names.h"
#include "compiler/trace/Origins.h"
#include "runtime/exec/Dispatcher.h"

namespace solder::report {
namespace {

/// `symbols` are the plan's: the sizes, and then the strides.
void addKernels(Explanation &explanation, const runtime::Plan &plan,
                std::span<const KernelReport> reports, std::span<const int64_t> symbols) {
  const trace::Trace &trace = *explanation.trace;
  for (size_t index = 0; index < reports.size(); ++index) {
    ExplainedKernel kernel{reports[index]};
    for (const trace::NodeId id : kernel.nodes)
      if (trace::isOp(trace.nodes.at(id)))
        kernel.ops.push_back(id);
    kernel.origins = trace::originsOf(trace, kernel.ops);
    kernel.launch = plan.launches.at(index);
    kernel.blocks = kernel.launch.blocks.evaluate(symbols).value_or(0);
    explanation.bytesRead += kernel.bytesRead;
    explanation.bytesWritten += kernel.bytesWritten;
    explanation.kernels.push_back(std::move(kernel));
  }
  for (const runtime::Workspace &workspace : plan.workspaces)
    explanation.temporaryBytes += workspace.bytes.evaluate(symbols).value_or(0);
}

/// Gives each report the figures of the fresh one that has its nodes. At other sizes the compiler
/// may fuse otherwise, and then there is none.
void refigure(std::span<KernelReport> reports, std::span<const KernelReport> fresh,
              const runtime::Plan &plan, const runtime::Operands &operands,
              std::span<const int64_t> symbols) {
  // The parts of a split fusion may have the same nodes. They pair up in order.
  std::map<std::vector<int>, std::vector<size_t>> ownByNodes, freshByNodes;
  for (size_t index = 0; index < reports.size(); ++index)
    ownByNodes[reports[index].nodes].push_back(index);
  for (size_t index = 0; index < fresh.size(); ++index)
    freshByNodes[fresh[index].nodes].push_back(index);
  for (const auto &[nodes, own] : ownByNodes) {
    const std::vector<size_t> &twins = freshByNodes[nodes];
    for (size_t part = 0; part < own.size(); ++part) {
      KernelReport &report = reports[own[part]];
      Traffic traffic = wholeTraffic(plan, own[part], operands, symbols);
      if (twins.size() == own.size()) {
        const KernelReport &twin = fresh[twins[part]];
        traffic = {twin.bytesRead, twin.bytesWritten};
        report.nanoseconds = twin.nanoseconds;
      }
      report.bytesRead = traffic.read;
      report.bytesWritten = traffic.written;
    }
  }
}

} // namespace

Explanation explain(const codegen::Request &request, const codegen::Result &result) {
  Explanation explanation{.trace = request.trace, .target = request.target};
  const auto sizes = std::span(request.symbols).first(request.trace->signature.symbols.size());
  explanation.sizes.assign(sizes.begin(), sizes.end());
  addKernels(explanation, result.plan, result.kernels, request.symbols);
  return explanation;
}

Explanation explain(jit::Program &program, runtime::Views inputs, runtime::Views outputs,
                    Figures figures, runtime::Stream stream) {
  const runtime::ExecutableRef plan =
      program.dispatcher()
          .prepare(inputs, outputs, runtime::Dispatcher::Purpose::query, stream)
          .executable();
  runtime::Operands operands(program.signature());
  operands.update(inputs, outputs, runtime::Operands::Use::describe);
  Explanation explanation{.trace = &program.trace(),
                          .target = program.device().target(),
                          .device = program.device().name(),
                          .sizes = {operands.sizes().begin(), operands.sizes().end()}};
  std::vector<int64_t> symbols;
  // There is no plan if every output is empty.
  if (!plan || !plan->matcher().accepts(operands, runtime::Fit::valid, symbols))
    return explanation;
  std::vector<KernelReport> reports = static_cast<const jit::CompiledPlan &>(*plan).kernels;
  if (figures == Figures::ofCall && !explanation.sizes.empty()) {
    const codegen::Request request =
        jit::makeRequest(program.trace(), plan->plan().target, operands, program.compileOptions());
    refigure(reports, codegen::compile(request).kernels, plan->plan(), operands, symbols);
  }
  addKernels(explanation, plan->plan(), reports, symbols);
  return explanation;
}

std::vector<std::string> opNamesOf(const ExplainedKernel &kernel, const trace::Trace &trace) {
  std::vector<std::string> names;
  for (const trace::NodeId id : kernel.ops)
    names.emplace_back(trace::nameOf(trace.nodes[id].op));
  return names;
}

} // namespace solder::report
