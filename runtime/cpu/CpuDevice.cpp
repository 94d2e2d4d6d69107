#include "runtime/Device.h"
#include "runtime/PerThread.h"
#include "runtime/cpu/PerfMap.h"
#include "runtime/cpu/Threads.h"
#include "runtime/cpu/VectorMath.h"
#include "runtime/host/Features.h"

#include <solder/error.h>

#include <algorithm>
#include <set>

namespace solder::runtime {
namespace {

constexpr int64_t kMaxScratchBytes = int64_t{1} << 30;

/// Runs one task. `scratch` is its own while it runs, and is aligned to 64 bytes.
using Entry = void(const uint64_t *arguments, int64_t task, void *scratch);

struct alignas(64) CacheLine {
  std::array<std::byte, 64> bytes;
};

/// Scratch memory for all the threads of the caller's launches. It only grows, so that a warm call
/// allocates nothing.
CacheLine *scratchFor(size_t lines) {
  auto &scratch = perThread<std::vector<CacheLine>>();
  if (scratch.size() < lines)
    scratch = std::vector<CacheLine>(lines);
  return scratch.data();
}

class CpuKernel final : public Kernel {
public:
  CpuKernel(void *entry, const Launch &launch)
      : entry(reinterpret_cast<Entry *>(entry)),
        scratchLines((size_t(launch.sharedBytes) + sizeof(CacheLine) - 1) / sizeof(CacheLine)),
        busyThreads(launch.busyThreads > 0 ? launch.busyThreads : INT64_MAX) {}

  void launch(int64_t tasks, std::span<const uint64_t> arguments,
              Stream /*stream*/) const override {
    const int64_t wanted = std::min(tasks, busyThreads);
    const int threads =
        wanted == 1 ? 1 : static_cast<int>(std::min<int64_t>(wanted, cpu::threadLimit()));
    CacheLine *scratch = scratchFor(threads * scratchLines);
    const auto run = [&](int thread, int64_t task) {
      entry(arguments.data(), task, scratch + thread * scratchLines);
    };
    cpu::forEachTask(tasks, threads, std::cref(run));
  }

private:
  Entry *entry;
  size_t scratchLines;
  int64_t busyThreads;
};

class CpuModule final : public LoadedModule {
public:
  explicit CpuModule(std::string_view bytes) : image(bytes, cpu::vectorMathImports()) {}

  std::unique_ptr<Kernel> kernel(const Launch &launch) override {
    if (launch.sharedBytes < 0 || launch.sharedBytes > kMaxScratchBytes)
      throw Error("cpu: the kernel " + launch.entry + " asks for " +
                  std::to_string(launch.sharedBytes) + " bytes of scratch memory");
    if (!launch.label.empty() && named.insert(launch.entry).second)
      cpu::nameForPerf(image.codeOf(launch.entry), launch.label);
    return std::make_unique<CpuKernel>(image.entry(launch.entry), launch);
  }

private:
  host::LoadedImage image;
  std::set<std::string> named;
};

class CpuDevice final : public Device {
public:
  CpuDevice()
      : Device(
            "cpu",
            {.kind = Target::Kind::cpu, .model = "cpu", .hostFeatures = host::detectFeatures()}) {}

  std::unique_ptr<LoadedModule> load(const Module &module) override {
    if (module.format != Module::Format::hostImage)
      throw Error("cpu: the plan holds GPU code; compile it for cpu");
    return std::make_unique<CpuModule>(module.bytes);
  }
};

} // namespace

std::unique_ptr<Device> createCpuDevice() { return std::make_unique<CpuDevice>(); }

} // namespace solder::runtime
