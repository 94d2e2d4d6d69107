// `solder dump` and `solder explain`, which compile without running.

#include "compiler/jit/Program.h"
#include "compiler/jit/Request.h"
#include "compiler/report/ExplanationJson.h"
#include "compiler/report/ExplanationText.h"
#include "compiler/trace/Json.h"
#include "tools/solder/Arguments.h"
#include "tools/solder/Drawing.h"
#include "tools/solder/PlanListing.h"
#include "tools/solder/ProgramFile.h"

#include <solder/error.h>

#include <iostream>

namespace solder::cli {
namespace {

/// What kernels are scheduled for where --size gives no value.
constexpr int64_t kTypicalSize = 1024;

codegen::Request requestFor(const trace::Trace &trace, const Settings &settings) {
  const std::vector<runtime::Target> targets = targetsOf(settings);
  if (targets.size() != 1)
    throw Error("only `solder compile` takes several architectures");
  std::vector<int64_t> sizes;
  for (const std::optional<int64_t> &size : sizesOf(settings, trace.signature)) {
    if (!size)
      std::cerr << "solder: assuming --size " << trace.signature.symbols[sizes.size()] << "="
                << kTypicalSize << "\n";
    sizes.push_back(size.value_or(kTypicalSize));
  }
  return jit::makeRequest(trace, targets[0], sizes, optionsOf(settings).compile);
}

void show(const report::Explanation &explanation, const Settings &settings, std::ostream &out) {
  using report::Candidates;
  if (settings.format == "dot")
    drawKernels(explanation, out);
  else if (settings.format == "json")
    out << report::jsonText(explanation);
  else
    out << report::fullText(explanation,
                            settings.listsCandidates ? Candidates::shown : Candidates::hidden);
}

/// A plan file is shown whole, so no flag may choose among its plans.
void refuseChoices(ProgramFile &file, const Settings &settings) {
  const std::pair<bool, std::string> flags[] = {
      {!settings.sizes.empty(), "--size"},
      {!settings.device.empty(), "--device"},
      {settings.stage != "ptx", "--stage=" + settings.stage},
      {settings.afterEachPass, "--after-each-pass"},
      {settings.showsLocations, "--locations"},
      {settings.format != "text", "--format=" + settings.format},
      {settings.listsCandidates, "--candidates"}};
  for (const auto &[isGiven, flag] : flags)
    if (isGiven)
      file.traceFor(flag);
}

} // namespace

void dump(const Settings &settings, std::ostream &out) {
  using codegen::Stage;
  static const std::map<std::string, Stage> kStages = {{"expr", Stage::expr},
                                                       {"fused", Stage::fused},
                                                       {"kernel", Stage::kernel},
                                                       {"llvm", Stage::llvm},
                                                       {"ptx", Stage::ptx}};
  ProgramFile file(settings);
  if (!file.trace) {
    refuseChoices(file, settings);
    return dumpPlans(file.plans, out);
  }
  const trace::Trace &trace = *file.trace;
  if (settings.stage == "trace")
    out << trace::save(trace);
  else
    out << codegen::dump(requestFor(trace, settings), kStages.at(settings.stage),
                         {settings.afterEachPass, settings.showsLocations});
}

void explain(const Settings &settings, std::ostream &out) {
  ProgramFile file(settings);
  if (!file.trace) {
    refuseChoices(file, settings);
    return listPlans(file.plans, out);
  }
  const codegen::Request request = requestFor(*file.trace, settings);
  if (settings.device.empty())
    return show(report::explain(request, codegen::compile(request)), settings, out);
  // Through a program, the device's tuned schedules apply.
  jit::Program program(*file.trace, runtime::Device::named(settings.device), optionsOf(settings));
  const DescribedTensors tensors(program.signature(), request.symbols);
  program.warmUp(tensors.inputs);
  // A plan from the disk cache may have been compiled for other sizes.
  const auto figures =
      program.compilations() > 0 ? report::Figures::ofPlan : report::Figures::ofCall;
  show(report::explain(program, tensors.inputs, {}, figures), settings, out);
}

} // namespace solder::cli
