#include "compiler/jit/Program.h"
#include "compiler/jit/Request.h"
#include "compiler/report/Wording.h"
#include "runtime/PlanFile.h"
#include "runtime/exec/Matching.h"
#include "tools/solder/Arguments.h"
#include "tools/solder/Files.h"
#include "tools/solder/ProgramFile.h"

#include <solder/error.h>

#include <algorithm>
#include <ostream>

namespace solder::cli {
namespace {

using Sizes = std::vector<int64_t>;

/// Every combination of the values that --size lists.
std::vector<Sizes> combinationsOf(const Settings &settings, const runtime::Signature &signature) {
  constexpr size_t kMost = size_t{1} << 20;
  std::vector<Sizes> combinations(1);
  for (const std::vector<SizeRange> &ranges : sizeRangesOf(settings, signature)) {
    if (ranges.empty())
      askForSize(signature.symbols[combinations[0].size()]);
    std::vector<Sizes> longer;
    for (const Sizes &prefix : combinations) {
      for (const SizeRange &range : ranges) {
        if (longer.size() + size_t(range.last - range.first) >= kMost)
          throw Error("--size names over " + std::to_string(kMost) +
                      " combinations; list fewer, since each plan also serves the sizes near it");
        // Largest first: a plan for a large size is the likelier to serve smaller ones well.
        for (int64_t size = range.last; size >= range.first; --size)
          longer.emplace_back(prefix).push_back(size);
      }
    }
    combinations = std::move(longer);
  }
  return combinations;
}

/// Visits each call that the file must serve.
void forEachCall(const runtime::Signature &signature, const Settings &settings,
                 const std::function<void(const DescribedTensors &)> &visit) {
  const std::vector<Sizes> combinations = combinationsOf(settings, signature);
  for (const Sizes &sizes : combinations)
    visit({signature, sizes});
  if (settings.coversUnaligned)
    for (const Sizes &sizes : combinations)
      visit({signature, sizes, /*isAligned=*/false});
}

/// Adds a plan for `target` for each call that none of the plans which `counts` accepts serves.
void cover(std::vector<runtime::Plan> &plans, const trace::Trace &trace, const Settings &settings,
           const runtime::Target &target,
           const std::function<bool(const runtime::Plan &)> &counts) {
  const CompileOptions options = optionsOf(settings).compile;
  runtime::Operands operands(trace.signature);
  const auto servesOperands = [&](const runtime::Plan &plan) {
    std::vector<int64_t> symbols;
    return plan.target.computeCapability == target.computeCapability && counts(plan) &&
           runtime::Matcher(plan).accepts(operands, runtime::Fit::good, symbols);
  };
  forEachCall(trace.signature, settings, [&](const DescribedTensors &call) {
    operands.update(call.inputs, call.outputs, runtime::Operands::Use::describe);
    if (std::ranges::none_of(plans, servesOperands))
      plans.push_back(codegen::compile(jit::makeRequest(trace, target, operands, options)).plan);
  });
}

/// A run takes the first plan that fits, so these serve only where a faster one doesn't: on a
/// smaller card, or in a stream that has part of one.
void addPortablePlans(std::vector<runtime::Plan> &plans, const trace::Trace &trace,
                      const Settings &settings, const runtime::Target &target) {
  if (target.kind == runtime::Target::Kind::cuda && !std::ranges::all_of(plans, jit::isPortable))
    cover(plans, trace, settings, jit::portable(target), jit::isPortable);
}

/// Machine code for a device that is present.
std::vector<runtime::Plan> compileForDevice(const trace::Trace &trace, const Settings &settings) {
  runtime::Device &device = runtime::Device::named(settings.device);
  jit::Program program(trace, device, optionsOf(settings));
  forEachCall(trace.signature, settings,
              [&](const DescribedTensors &call) { program.warmUp(call.inputs, call.outputs); });
  std::vector<runtime::Plan> plans = program.plans();
  addPortablePlans(plans, trace, settings, device.target());
  for (runtime::Plan &plan : plans)
    for (runtime::Module &module : plan.modules)
      device.assemble(module);
  return plans;
}

/// PTX, which the driver finishes where the plan is loaded.
std::vector<runtime::Plan> compileForArchitectures(const trace::Trace &trace,
                                                   const Settings &settings) {
  std::vector<runtime::Target> targets = targetsOf(settings);
  // A run takes the first plan that suits it, and an old architecture's PTX suits newer GPUs too.
  std::ranges::sort(targets, std::greater(), &runtime::Target::computeCapability);
  std::vector<runtime::Plan> plans;
  for (const runtime::Target &target : targets)
    cover(plans, trace, settings, target, [](const runtime::Plan &) { return true; });
  addPortablePlans(plans, trace, settings, targets.back());
  return plans;
}

} // namespace

void compile(const Settings &settings, std::ostream &out) {
  ProgramFile file(settings);
  const trace::Trace &trace = file.traceFor("`solder compile`");
  const std::vector<runtime::Plan> plans =
      (settings.architectures.empty() ? compileForDevice : compileForArchitectures)(trace,
                                                                                    settings);
  const std::string bytes = runtime::writePlans(plans);
  writeFile(settings.planPath, bytes);
  out << settings.planPath << ": " << trace::counted(std::ssize(plans), "plan") << ", "
      << report::formatBytes(double(bytes.size())) << "\n";
}

} // namespace solder::cli
