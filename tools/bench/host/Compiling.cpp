// How compiling grows with a program's length, and what symbolic sizes cost.

#include <benchmark/benchmark.h>
#include <malloc.h>
#include <solder/solder.h>

#include <fstream>
#include <random>

namespace {

using namespace solder;

double statusMegabytes(const std::string &field) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);)
    if (line.starts_with(field))
      return std::stod(line.substr(field.size())) / 1024;
  return 0;
}

/// A cold compile of a chain of `state.range(0)` ops, with a row reduction after every `period`.
void compileChain(benchmark::State &state, int period) {
  Tensor x = Tensor::empty({64, 256});
  const Options uncached = {.settings = "disk_cache=off"};
  // A constant that is new to every cache, the driver's too.
  double salt = 0;
  auto chain = [&](Tensor y, int64_t ops) {
    for (int i = 1; 3 * i <= ops; ++i)
      y = 3 * i % period < 3 ? (y - mean(y, -1, true)) * salt : abs(y * salt - i);
    return y;
  };
  auto compileCold = [&](int64_t ops) {
    salt = 0.5 + std::random_device()() * 0x1p-34;
    compile([&](Tensor y) { return chain(y, ops); }, uncached).warm_up({x});
  };
  compileCold(3); // Brings in the compiler's own code and tables.
  malloc_trim(0);
  std::ofstream("/proc/self/clear_refs") << "5"; // Resets the peak.
  double before = statusMegabytes("VmRSS:");
  for (auto _ : state)
    compileCold(state.range(0));
  if (double peak = statusMegabytes("VmHWM:"); peak > 0)
    state.counters["peak_MiB"] = peak - before;
}

void lengths(benchmark::internal::Benchmark *run) {
  run->Arg(1000)->Arg(10000)->Iterations(1)->UseRealTime()->Unit(benchmark::kMillisecond);
}
BENCHMARK_CAPTURE(compileChain, elementwise, 1 << 30)->Apply(lengths);
BENCHMARK_CAPTURE(compileChain, with_reductions, 100)->Apply(lengths);

/// RMSNorm of bf16 [8192, 4096], by a function that has run on every smaller number of rows too, or
/// by one whose sizes are fixed.
void rmsNorm(benchmark::State &state, bool rowsVary) {
  if (Device().is_host())
    return state.SkipWithError("needs a GPU");
  constexpr int kRows = 8192, kWidth = 4096, kCalls = 100;
  Tensor x = astype(reshape(sin(arange(kRows * kWidth)), {kRows, kWidth}), DType::bf16);
  Tensor weight = full({kWidth}, 1, DType::bf16), y = Tensor::empty(x.shape(), DType::bf16);
  eval({x, weight});
  Options options = {.settings = "disk_cache=off"};
  if (rowsVary)
    options.varying = {{0, 0}};
  auto norm = compile([](Tensor rows, Tensor w) { return nn::rms_norm(rows, w); }, options);
  auto plans = [] { return counter(Counter::compilations) + counter(Counter::memory_hits); };
  int64_t before = plans();
  for (int rows = rowsVary ? 1 : kRows; rows <= kRows; ++rows)
    norm.run({x.view(0, 0, rows), weight}, {y.view(0, 0, rows)});
  state.counters["plans"] = double(plans() - before);

  Stream::current().synchronize();
  while (state.KeepRunningBatch(kCalls)) {
    for (int i = 0; i < kCalls; ++i)
      norm.run({x, weight}, {y});
    Stream::current().synchronize();
  }
}

void manyCalls(benchmark::internal::Benchmark *run) {
  run->Iterations(2000)->UseRealTime()->Unit(benchmark::kMicrosecond);
}
BENCHMARK_CAPTURE(rmsNorm, varying_rows, true)->Apply(manyCalls);
BENCHMARK_CAPTURE(rmsNorm, fixed_rows, false)->Apply(manyCalls);

} // namespace
