#include "tools/solder/Runner.h"

#include "tools/solder/Inputs.h"

#include <algorithm>

namespace solder::cli {
namespace {

bool takesIndices(const runtime::Plan &plan) {
  return std::ranges::any_of(plan.launches, [](const runtime::Launch &launch) {
    return std::ranges::count(launch.arguments, runtime::Argument::Kind::errorFlag,
                              &runtime::Argument::kind) > 0;
  });
}

} // namespace

Runner::Runner(ProgramFile file, const Settings &settings, const jit::Options &options) {
  if (file.trace) {
    compiling = std::make_unique<jit::Program>(std::move(*file.trace),
                                               runtime::Device::named(settings.device), options);
    dispatcher = &compiling->dispatcher();
    return;
  }
  plansTakeIndices = std::ranges::any_of(file.plans, takesIndices);
  stored = runtime::StoredProgram::load(
      std::move(file.plans),
      settings.device.empty() ? nullptr : &runtime::Device::named(settings.device));
  dispatcher = stored.get();
}

std::vector<HostTensor> Runner::inputs(const Settings &settings) const {
  return compiling ? gatherInputs(compiling->trace(), settings)
                   : gatherInputs(signature(), plansTakeIndices, settings);
}

void Runner::run(const DeviceTensors &tensors) const {
  if (compiling)
    compiling->run(tensors.inputs(), tensors.outputs());
  else
    stored->run(tensors.inputs(), tensors.outputs(), {});
}

Profile Runner::profile(const DeviceTensors &tensors, double seconds) const {
  const report::TimedCall call = {.inputs = tensors.inputs(), .seconds = seconds};
  return compiling ? report::profile(*compiling, call) : report::profile(*stored, call);
}

} // namespace solder::cli
