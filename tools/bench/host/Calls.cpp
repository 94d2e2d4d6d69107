// What recording an op and making a call cost the host, on the default device.

#include <benchmark/benchmark.h>
#include <cuda.h>
#include <dlfcn.h>
#include <solder/solder.h>

#include <chrono>

namespace {

using namespace solder;

Tensor ones() { return Tensor::from(std::vector<float>(256, 1), {4, 64}); }

template <typename Work> double secondsOf(const Work &work) {
  auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Records chains of `state.range(0)` ops. The counter is the time to drop one of them again.
template <typename Op> void record(benchmark::State &state, Op op) {
  Tensor x = ones();
  double dropping = 0;
  while (state.KeepRunningBatch(state.range(0))) {
    Tensor y = x;
    state.SetIterationTime(secondsOf([&] {
      for (int64_t i = 0; i < state.range(0); ++i)
        y = op(y, x);
    }));
    dropping += secondsOf([&] { y = Tensor(); });
  }
  state.counters["drop_ns"] = {dropping * 1e9, benchmark::Counter::kAvgIterations};
}

void chains(benchmark::internal::Benchmark *run) { run->Arg(100)->Arg(300000)->UseManualTime(); }
BENCHMARK_CAPTURE(record, unary, [](Tensor &y, Tensor &) { return exp(y); })->Apply(chains);
BENCHMARK_CAPTURE(record, with_number, [](Tensor &y, Tensor &) { return y * 2; })->Apply(chains);
BENCHMARK_CAPTURE(record, with_stored, [](Tensor &y, Tensor &x) { return y + x; })->Apply(chains);
BENCHMARK_CAPTURE(record, reduction, [](Tensor &y, Tensor &) {
  return sum(y, -1, true);
})->Apply(chains);

/// The eight ops of an expression on stored tensors, as a program would write it.
void recordExpression(benchmark::State &state) {
  constexpr int kOps = 8;
  Tensor x = ones(), weight = ones();
  while (state.KeepRunningBatch(kOps)) {
    Tensor y;
    state.SetIterationTime(
        secondsOf([&] { y = tanh(x * rsqrt(mean(square(x), -1, true) + 1e-6) * weight) - 1; }));
  }
}
BENCHMARK(recordExpression)->UseManualTime();

/// Times `call` in bursts that are too short to fill the GPU's queue, with waits between them.
template <typename Call> void timeCalls(benchmark::State &state, const Stream &stream, Call call) {
  constexpr int kBurst = 200;
  StreamScope scope(stream);
  call();
  while (state.KeepRunningBatch(kBurst)) {
    stream.synchronize();
    state.SetIterationTime(secondsOf([&] {
      for (int i = 0; i < kBurst; ++i)
        call();
    }));
  }
  stream.synchronize();
}

#define DRIVER(name) reinterpret_cast<decltype(&::name)>(dlsym(driver, #name))

/// An empty kernel with as many parameters as the calls below.
void bareLaunch(benchmark::State &state) {
  if (Device().is_host())
    return state.SkipWithError("needs a GPU");
  void *driver = dlopen("libcuda.so.1", RTLD_NOW);
  CUcontext context = nullptr;
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  const char *ptx = ".version 7.0\n.target sm_80\n.address_size 64\n"
                    ".visible .entry empty(.param .u64 a, .param .u64 b, .param .u64 c) { ret; }";
  int index = std::stoi(Device().name().substr(std::strlen("cuda:")));
  if (DRIVER(cuDevicePrimaryCtxRetain)(&context, index) || DRIVER(cuCtxSetCurrent)(context) ||
      DRIVER(cuModuleLoadData)(&module, ptx) ||
      DRIVER(cuModuleGetFunction)(&kernel, module, "empty"))
    return state.SkipWithError("cannot load the kernel");
  auto launch = DRIVER(cuLaunchKernel);
  Stream stream = Stream::create();
  auto *handle = static_cast<CUstream>(stream.handle());
  uint64_t value = 0;
  std::array<void *, 3> parameters = {&value, &value, &value};
  timeCalls(state, stream,
            [&] { launch(kernel, 1, 1, 1, 128, 1, 1, 0, handle, parameters.data(), nullptr); });
}
BENCHMARK(bareLaunch)->UseManualTime();

Tensor scaled(Tensor x, Tensor weight) { return nn::rms_norm(x, weight); }

void warmCall(benchmark::State &state) {
  Tensor x = ones(), weight = ones(), y = ones();
  auto function = compile(scaled);
  timeCalls(state, Stream::create(), [&] { function.run({x, weight}, {y}); });
}
BENCHMARK(warmCall)->UseManualTime();

void warmCallWithOtherSizes(benchmark::State &state) {
  Tensor weight = ones().view(0, 0, 1);
  std::array x = {ones(), ones().view(0, 1)}, y = {ones(), ones().view(0, 1)};
  auto function = compile(scaled, {.varying = {{0, 0}}});
  function.warm_up({x[0], weight}, {y[0]});
  int turn = 0;
  timeCalls(state, Stream::create(), [&] {
    turn = 1 - turn;
    function.run({x[turn], weight}, {y[turn]});
  });
}
BENCHMARK(warmCallWithOtherSizes)->UseManualTime();

void warmCallWithNewOutput(benchmark::State &state) {
  Tensor x = ones(), weight = ones();
  auto function = compile(scaled);
  timeCalls(state, Stream::create(), [&] { function(x, weight); });
}
BENCHMARK(warmCallWithNewOutput)->UseManualTime();

void lazyEval(benchmark::State &state) {
  Tensor x = ones(), weight = ones();
  timeCalls(state, Stream::create(), [&] { eval(scaled(x, weight)); });
}
BENCHMARK(lazyEval)->UseManualTime();

} // namespace
