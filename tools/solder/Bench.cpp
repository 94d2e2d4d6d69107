#include "compiler/report/Bandwidth.h"
#include "compiler/report/Wording.h"
#include "tools/solder/Arguments.h"
#include "tools/solder/Runner.h"

#include <algorithm>
#include <chrono>
#include <iostream>

#include <unistd.h>

namespace solder::cli {
namespace {

using report::formatBytes;
using report::formatSeconds;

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

/// Enough sets of tensors that a run doesn't find large data in the cache.
size_t copiesFor(size_t bytes) {
  return bytes < report::kLargeBytes ? 1 : (report::kBeyondCaches + bytes - 1) / bytes;
}

/// Sorted times per run, each from a batch of runs, until about `seconds` have passed.
std::vector<double> sample(const Runner &runner, std::span<const DeviceTensors> sets,
                           double seconds) {
  constexpr int kSamples = 15;
  size_t turn = 0;
  const auto timeBatch = [&](int runs) {
    return runner.device().time(nullptr, [&] {
      for (int run = 0; run < runs; ++run)
        runner.run(sets[turn++ % sets.size()]);
    }) / runs;
  };
  const double estimate = std::max(timeBatch(int(sets.size())), 1e-7);
  const int runs = int(std::clamp(seconds / kSamples / estimate, 1.0, 1e6));
  std::vector<double> samples(kSamples);
  std::ranges::generate(samples, [&] { return timeBatch(runs); });
  runner.synchronize();
  std::ranges::sort(samples);
  return samples;
}

} // namespace

void bench(const Settings &settings, std::ostream &out) {
  jit::Options options = optionsOf(settings);
  options.tune |= settings.tunes;
  options.onTuningProgress = showProgress;
  ProgramFile file(settings);
  if (settings.tunes)
    file.traceFor("--tune");
  const Runner runner(std::move(file), settings, options);
  runtime::Device &device = runner.device();
  jit::Program *program = runner.program();
  std::vector<HostTensor> inputs = runner.inputs(settings);
  std::vector<DeviceTensors> sets;
  do
    sets.emplace_back(device, runner.signature(), inputs);
  while (sets.size() < copiesFor(sets[0].bytes()));
  const DeviceTensors &first = sets[0];

  device.synchronize(nullptr);
  const auto start = std::chrono::steady_clock::now();
  runner.run(first);
  runner.synchronize();
  const std::chrono::duration<double> firstCall = std::chrono::steady_clock::now() - start;
  const char *origin = !program                       ? ", from the plan file"
                       : program->compilations() == 0 ? ", from the disk cache"
                                                      : "";

  const std::vector<double> samples = sample(runner, sets, settings.seconds);
  const double median = samples[samples.size() / 2];
  out << "device      " << device.name() << " (" << device.target().model << ")\n"
      << "first call  " << formatSeconds(firstCall.count()) << origin << "\n"
      << "per call    " << formatSeconds(median) << " (from " << formatSeconds(samples.front())
      << " to " << formatSeconds(samples.back()) << ")\n"
      << "bandwidth   " << formatBytes(double(first.bytes()) / median) << "/s over "
      << formatBytes(double(first.bytes())) << " of inputs and outputs\n";
  if (program)
    for (const KernelReport &kernel : program->explain(first.inputs(), first.outputs()))
      out << "kernel      " << kernel.name << ": " << kernel.schedule << "\n";

  while (sets.size() > 1)
    sets.pop_back();
  out << "\n" << report::tableOf(runner.profile(first, settings.seconds / 2));
  if (!program)
    out << "With a plan file, a kernel counts as moving the whole of each tensor that it uses.\n";
}

} // namespace solder::cli
