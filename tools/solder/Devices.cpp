#include "compiler/report/Wording.h"
#include "runtime/Device.h"
#include "runtime/cpu/Threads.h"
#include "tools/solder/Commands.h"

#include <solder/error.h>

#include <iostream>

namespace solder::cli {
namespace {

std::string descriptionOf(const runtime::Device &device) {
  const runtime::Target &target = device.target();
  if (target.kind == runtime::Target::Kind::cpu) {
    std::string features = target.hostFeatures;
    std::erase(features, '+');
    return trace::counted(runtime::cpu::threadLimit(), "thread") +
           (features.empty() ? "" : ", with " + features);
  }
  const std::string card = "sm_" + std::to_string(target.computeCapability) + ", " +
                           trace::counted(target.multiprocessors, "multiprocessor");
  if (device.isHost())
    return "simulates a GPU on the CPU: " + card;
  return target.model + ": " + card + ", " + report::formatBytes(double(device.memoryBytes()));
}

} // namespace

void devices(const Settings & /*settings*/, std::ostream &out) {
  const runtime::Device &preferred = runtime::Device::preferred();
  std::vector<std::vector<std::string>> rows;
  for (const std::string &name : runtime::Device::present()) {
    const runtime::Device &device = runtime::Device::named(name);
    rows.push_back({name + (&device == &preferred ? " (default)" : ""), descriptionOf(device)});
  }
  out << report::tabulated(rows);
  try {
    runtime::Device::named("cuda");
  } catch (const Error &error) {
    std::cerr << "solder: " << error.what() << "\n";
  }
}

} // namespace solder::cli
