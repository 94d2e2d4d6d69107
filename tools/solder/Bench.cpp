#include "compiler/jit/Program.h"
#include "tools/solder/Arguments.h"
#include "tools/solder/DeviceTensors.h"
#include "tools/solder/Inputs.h"

#include <algorithm>
#include <chrono>
#include <iostream>

#include <unistd.h>

namespace solder::cli {
namespace {

/// On a terminal, a bar that is redrawn in place. Elsewhere, a line for each candidate.
void showProgress(const jit::TuningProgress &step) {
  constexpr int kWidth = 24;
  const bool isTerminal = isatty(STDERR_FILENO) != 0;
  const int filled = kWidth * step.done / std::max(step.total, 1);
  std::cerr << (isTerminal ? "\r\x1b[K" : "") << "tuning [" << std::string(filled, '#')
            << std::string(kWidth - filled, '.') << "] " << step.done << "/" << step.total << "  "
            << (step.refusal.empty() ? formatSeconds(step.seconds) : "refused");
  if (!isTerminal)
    std::cerr << "  " << step.schedule << (step.refusal.empty() ? "" : ": ") << step.refusal
              << "\n";
  if (step.done == step.total)
    std::cerr << (isTerminal ? "\n" : "") << "best for " << step.key << ": " << step.best << "\n";
}

/// Enough sets of tensors that a run doesn't find its data in the cache. Small tensors are left
/// there, as they are in practice.
size_t copiesFor(size_t bytes) {
  constexpr size_t kSmall = size_t{8} << 20, kBeyondCaches = size_t{200} << 20;
  return bytes < kSmall ? 1 : (kBeyondCaches + bytes - 1) / bytes;
}

/// Sorted times per run, each from a batch of runs, until about `seconds` have passed.
std::vector<double> sample(jit::Program &program, std::span<const DeviceTensors> sets,
                           double seconds) {
  constexpr int kSamples = 15;
  size_t turn = 0;
  const auto timeBatch = [&](int runs) {
    return program.device().time(nullptr, [&] {
      for (int run = 0; run < runs; ++run) {
        const DeviceTensors &set = sets[turn++ % sets.size()];
        program.run(set.inputs(), set.outputs());
      }
    }) / runs;
  };
  const double estimate = std::max(timeBatch(int(sets.size())), 1e-7);
  const int runs = int(std::clamp(seconds / kSamples / estimate, 1.0, 1e6));
  std::vector<double> samples(kSamples);
  std::ranges::generate(samples, [&] { return timeBatch(runs); });
  program.synchronize();
  std::ranges::sort(samples);
  return samples;
}

} // namespace

void bench(const Settings &settings, std::ostream &out) {
  jit::Options options = optionsOf(settings);
  options.tune |= settings.tunes;
  options.onTuningProgress = showProgress;
  runtime::Device &device = runtime::Device::named(settings.device);
  jit::Program program(loadTrace(settings), device, options);
  std::vector<HostTensor> inputs = gatherInputs(program.trace(), settings);
  std::vector<DeviceTensors> sets;
  do
    sets.emplace_back(device, program.signature(), inputs);
  while (sets.size() < copiesFor(sets[0].bytes()));
  const DeviceTensors &first = sets[0];

  device.synchronize(nullptr);
  const auto start = std::chrono::steady_clock::now();
  program.run(first.inputs(), first.outputs());
  program.synchronize();
  const std::chrono::duration<double> firstCall = std::chrono::steady_clock::now() - start;
  const bool hasCompiled = program.compilations() > 0;

  const std::vector<double> samples = sample(program, sets, settings.seconds);
  const double median = samples[samples.size() / 2];
  out << "device      " << device.name() << " (" << device.target().model << ")\n"
      << "first call  " << formatSeconds(firstCall.count())
      << (hasCompiled ? "" : ", from the disk cache") << "\n"
      << "per call    " << formatSeconds(median) << " (from " << formatSeconds(samples.front())
      << " to " << formatSeconds(samples.back()) << ")\n"
      << "bandwidth   " << formatBytes(double(first.bytes()) / median) << "/s over "
      << formatBytes(double(first.bytes())) << " of inputs and outputs\n";
  for (const KernelReport &kernel : program.explain(first.inputs(), first.outputs()))
    out << "kernel      " << kernel.name << ": " << kernel.schedule << "\n";
}

} // namespace solder::cli
