#include "runtime/host/Features.h"
#include "runtime/sim/Cluster.h"
#include "runtime/sim/SimulatedKernel.h"

#include <solder/error.h>

namespace solder::runtime {
namespace {

class SimModule final : public LoadedModule {
public:
  SimModule(const Target &target, std::string_view bytes)
      : target(target), image(bytes, sim::Cluster::hooks()) {}

  std::unique_ptr<Kernel> kernel(const Launch &launch) override {
    auto *entry = reinterpret_cast<sim::Entry *>(image.entry(launch.entry));
    return std::make_unique<sim::SimulatedKernel>(target, launch, entry, image.stackBytes());
  }

private:
  const Target &target;
  host::LoadedImage image;
};

class SimDevice final : public Device {
public:
  SimDevice()
      : Device("cuda-sim",
               {.kind = Target::Kind::cudaSim, .hostFeatures = host::detectFeatures()}) {}

  std::unique_ptr<LoadedModule> load(const Module &module) override {
    if (module.format != Module::Format::hostImage)
      throw Error("cuda-sim: the plan holds GPU code; compile it for cuda-sim");
    return std::make_unique<SimModule>(target(), module.bytes);
  }
};

} // namespace

std::unique_ptr<Device> createSimDevice() { return std::make_unique<SimDevice>(); }

} // namespace solder::runtime
