#include "compiler/report/Profile.h"

#include "compiler/report/Bandwidth.h"
#include "compiler/report/Explanation.h"
#include "compiler/report/Traffic.h"
#include "compiler/report/Wording.h"
#include "compiler/trace/Origins.h"

#include <algorithm>
#include <cmath>

namespace solder::report {
namespace {

std::string originSummary(std::span<const trace::Origin> origins) {
  const std::string text =
      trace::pathsText(origins, &trace::Origin::name, /*mostShown=*/3) + trace::placeOf(origins);
  return text.substr(text.starts_with(' ') ? 1 : 0);
}

/// Takes an entry without times for each of the plan's launches.
Profile timed(std::vector<KernelTime> launches, runtime::Dispatcher &dispatcher,
              const TimedCall &call) {
  runtime::Device &device = dispatcher.device();
  int64_t movedBytes = 0;
  for (const KernelTime &launch : launches)
    movedBytes += launch.bytes;
  Profile result{device.name(), copyBandwidth(device, call.stream)};
  for (const auto &[launch, seconds] : timeLaunches(dispatcher, call, movedBytes)) {
    KernelTime &kernel = result.kernels.emplace_back(std::move(launches.at(launch)));
    kernel.seconds = seconds;
    kernel.floor_seconds = double(kernel.bytes) / result.copy_bytes_per_second;
  }
  return result;
}

std::vector<std::string> rowOf(const KernelTime &kernel) {
  const std::string share =
      kernel.seconds > 0
          ? std::to_string(std::llround(100 * kernel.floor_seconds / kernel.seconds)) + "%"
          : "";
  return {trace::printable(kernel.name),       formatSeconds(kernel.seconds),
          formatSeconds(kernel.floor_seconds), share,
          formatBytes(double(kernel.bytes)),   kernel.origin};
}

} // namespace

Profile profile(jit::Program &program, const TimedCall &call) {
  const Explanation explanation =
      explain(program, call.inputs, call.outputs, Figures::ofCall, call.stream);
  std::vector<KernelTime> launches;
  for (const ExplainedKernel &kernel : explanation.kernels)
    launches.push_back(
        {kernel.name, originSummary(kernel.origins), kernel.bytesRead + kernel.bytesWritten});
  return timed(std::move(launches), program.dispatcher(), call);
}

Profile profile(runtime::Dispatcher &plans, const TimedCall &call) {
  const runtime::ExecutableRef chosen =
      plans.prepare(call.inputs, call.outputs, runtime::Dispatcher::Purpose::query, call.stream)
          .executable();
  runtime::Operands operands(plans.signature());
  operands.update(call.inputs, call.outputs, runtime::Operands::Use::describe);
  std::vector<KernelTime> launches;
  if (std::vector<int64_t> symbols;
      chosen && chosen->matcher().accepts(operands, runtime::Fit::valid, symbols)) {
    for (const runtime::Launch &launch : chosen->plan().launches) {
      const Traffic traffic = wholeTraffic(chosen->plan(), launches.size(), operands, symbols);
      launches.push_back({launch.entry, "", traffic.read + traffic.written});
    }
  }
  return timed(std::move(launches), plans, call);
}

std::string tableOf(const Profile &profile) {
  const bool hasOrigins = std::ranges::any_of(
      profile.kernels, [](const KernelTime &kernel) { return !kernel.origin.empty(); });
  std::vector<std::vector<std::string>> rows = {
      {"name", "time", "floor", "floor/time", "moves", hasOrigins ? "from" : ""}};
  KernelTime total{"total"};
  for (const KernelTime &kernel : profile.kernels) {
    rows.push_back(rowOf(kernel));
    total.bytes += kernel.bytes;
    total.seconds += kernel.seconds;
    total.floor_seconds += kernel.floor_seconds;
  }
  if (profile.kernels.size() != 1)
    rows.push_back(rowOf(total));
  return tabulated(rows) + "The floor is the bytes moved at " +
         formatBytes(profile.copy_bytes_per_second) + "/s, the measured speed of a copy on " +
         profile.device + ".\n";
}

} // namespace solder::report
