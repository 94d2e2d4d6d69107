// `solder dump` and `solder explain`, which compile without running.

#include "compiler/jit/Program.h"
#include "compiler/jit/Request.h"
#include "compiler/trace/Json.h"
#include "tools/solder/Arguments.h"
#include "tools/solder/Explanation.h"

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

/// Goes through a program, so that the device's tuned schedules apply.
codegen::Result compileOnDevice(const codegen::Request &request, const Settings &settings) {
  jit::Program program(*request.trace, runtime::Device::named(settings.device),
                       optionsOf(settings));
  const DescribedTensors tensors(program.signature(), request.symbols);
  program.warmUp(tensors.inputs);
  const std::vector<runtime::Plan> plans = program.plans(); // None if every output is empty.
  return {plans.empty() ? runtime::Plan() : plans[0], program.explain(tensors.inputs)};
}

} // namespace

void dump(const Settings &settings, std::ostream &out) {
  using codegen::Stage;
  static const std::map<std::string, Stage> kStages = {{"expr", Stage::expr},
                                                       {"fused", Stage::fused},
                                                       {"kernel", Stage::kernel},
                                                       {"llvm", Stage::llvm},
                                                       {"ptx", Stage::ptx}};
  const trace::Trace trace = loadTrace(settings);
  if (settings.stage == "trace")
    out << trace::save(trace);
  else
    out << codegen::dump(requestFor(trace, settings), kStages.at(settings.stage),
                         {settings.afterEachPass, settings.showsLocations});
}

void explain(const Settings &settings, std::ostream &out) {
  const trace::Trace trace = loadTrace(settings);
  const codegen::Request request = requestFor(trace, settings);
  codegen::Result result =
      settings.device.empty() ? codegen::compile(request) : compileOnDevice(request, settings);
  if (!settings.listsCandidates)
    for (KernelReport &kernel : result.kernels)
      kernel.candidates.clear();
  (settings.format == "dot" ? drawKernels : describeKernels)(request, result, out);
}

} // namespace solder::cli
