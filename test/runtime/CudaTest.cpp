// The CUDA device, with kernels written in PTX so that no compiler is involved.

#include "runtime/Counters.h"
#include "runtime/aot/StoredProgram.h"
#include "runtime/cuda/Assembler.h"
#include "test/runtime/HostProgram.h"
#include "test/runtime/ScalePlan.h"
#include "test/runtime/Support.h"

#include <thread>

namespace solder::runtime::test {
namespace {

using Kind = Argument::Kind;
using testing::Each;

/// A kernel with `scalePlan`'s parameters and one more, `extra`. `body` may change %value, which
/// starts as x[i] * a and is stored in y[i].
std::string kernelWith(const std::string &body, const std::string &target = "sm_80") {
  return ".version 8.0\n.target " + target + R"(
.address_size 64
.extern .shared .align 16 .b8 dynamic[];
.visible .entry scale(.param .u64 px, .param .u64 py, .param .u64 pa, .param .u64 pn,
                      .param .u64 pextra) {
  .reg .b64 %x, %y, %a, %n, %extra, %i;
  .reg .b32 %block, %threads, %thread, %word;
  .reg .f32 %value, %factor;
  .reg .pred %p;
  ld.param.u64 %x, [px];
  ld.param.u64 %y, [py];
  ld.param.u64 %a, [pa];
  ld.param.u64 %n, [pn];
  ld.param.u64 %extra, [pextra];
  mov.u32 %block, %ctaid.x;
  mov.u32 %threads, %ntid.x;
  mov.u32 %thread, %tid.x;
  mad.lo.u32 %word, %block, %threads, %thread;
  cvt.u64.u32 %i, %word;
  setp.ge.u64 %p, %i, %n;
  @%p ret;
  mad.lo.u64 %x, %i, 4, %x;
  mad.lo.u64 %y, %i, 4, %y;
  cvt.u32.u64 %word, %a;
  mov.b32 %factor, %word;
  ld.global.f32 %value, [%x];
  mul.f32 %value, %value, %factor;
)" + body +
         R"(
  st.global.f32 [%y], %value;
  ret;
}
)";
}

/// y[i] is how often this thread has run with these counters.
const char *const kCountRuns = R"(
  mad.lo.u64 %extra, %i, 4, %extra;
  atom.global.add.u32 %word, [%extra], 1;
  add.u32 %word, %word, 1;
  cvt.rn.f32.u32 %value, %word;)";

class Cuda : public testing::Test {
protected:
  void SetUp() override {
    if (!OnEachDevice::hasGpu())
      GTEST_SKIP() << "no GPU";
    x.emplace(gpu(), kSize, 3.0F);
    y.emplace(gpu(), kSize, 0.0F);
  }

  static Device &gpu() { return Device::named("cuda"); }
  void load(const std::string &ptx, const Argument &extra = {Kind::size}) {
    plan.modules[0].bytes = ptx;
    Plan extended = plan;
    extended.launches[0].arguments.push_back(extra);
    program = StoredProgram::load({extended}, &gpu());
  }
  void loadCounting() {
    plan.workspaces = {{Formula::symbol(0) * 4, /*isZeroed=*/true}};
    load(kernelWith(kCountRuns), {Kind::workspace, 0});
  }
  void run(const Array<> &output, Stream stream = nullptr) {
    float a = 2;
    program->run(List{{x->data(), {kSize}}, {&a}}, List{{output.data(), {kSize}}}, {stream});
  }

  static constexpr int64_t kSize = 4096;
  Plan plan = scalePlan();
  std::unique_ptr<StoredProgram> program;
  std::optional<Array<>> x, y;
};

TEST_F(Cuda, RunsPtxAndItsCubin) {
  load(kernelWith(""));
  run(*y);
  EXPECT_THAT(y->read(), Each(6));

  gpu().assemble(plan.modules[0]);
  ASSERT_EQ(plan.modules[0].format, Module::Format::cubin);
  EXPECT_TRUE(plan.modules[0].bytes.starts_with("\177ELF"));
  plan.target = gpu().target();
  load(plan.modules[0].bytes);
  Array z(gpu(), kSize, 0.0F);
  run(z);
  EXPECT_THAT(z.read(), Each(6));
}

TEST(Assembler, RemovesOnlyABlockSizeThatStandsAlone) {
  std::string kept = ".entry b()\n.reqntid 64\n.minnctapersm 2\n{}\n.entry c()\n{}\n";
  std::string ptx = kept + ".entry a(.param .u64 x)\n.reqntid 512\n{}";
  std::vector<Launch> launches = cuda::removeLoneBlockSizes(ptx);
  EXPECT_EQ(ptx, kept + ".entry a(.param .u64 x)\n            \n{}");
  ASSERT_EQ(launches.size(), 1);
  EXPECT_EQ(launches[0].entry, "a");
  EXPECT_EQ(launches[0].threads, 512);
}

TEST_F(Cuda, ALargeBlockFitsEvenIfItsKernelWantsManyRegisters) {
  constexpr int kLive = 100;
  std::string body = ".reg .f32 %live<" + std::to_string(kLive) + ">;";
  for (int i = 0; i < kLive; ++i)
    body += "ld.volatile.global.f32 %live" + std::to_string(i) + ", [%x];";
  for (int i = kLive; i-- > 0;)
    body += "st.volatile.global.f32 [%y], %live" + std::to_string(i) + ";";
  std::string &ptx = plan.modules[0].bytes = kernelWith(body);
  ptx.insert(ptx.find('{'), ".reqntid 1024\n");
  gpu().assemble(plan.modules[0]);
  plan.target = gpu().target();
  plan.launches[0].threads = 1024;
  load(plan.modules[0].bytes);
  run(*y);
  EXPECT_THAT(y->read(), Each(6));
}

TEST_F(Cuda, BadCodeIsAnErrorWithTheCompilersWords) {
  Module module = {Module::Format::ptx, kernelWith("nonsense;")};
  EXPECT_REFUSED(gpu().assemble(module), "nonsense");
  EXPECT_REFUSED(gpu().load(module), "nonsense");
  plan.launches[0].entry = "absent";
  EXPECT_REFUSED(load(kernelWith("")), "cannot find kernel absent");
}

TEST_F(Cuda, GivesABlockAllOfSharedMemory) {
  int64_t bytes = plan.launches[0].sharedBytes = gpu().target().sharedBytesPerBlock;
  std::string last = "[dynamic+" + std::to_string(bytes - 4) + "]";
  load(kernelWith("st.volatile.shared.f32 " + last + ", %value; ld.volatile.shared.f32 %value, " +
                  last + ";"));
  run(*y);
  EXPECT_THAT(y->read(), Each(6));
}

TEST_F(Cuda, LaunchesClustersOfEverySize) {
  if (gpu().target().maxClusterBlocks == 1)
    GTEST_SKIP() << "no clusters";
  for (int blocks = 2; blocks <= gpu().target().maxClusterBlocks; blocks *= 2) {
    plan.launches[0].clusterBlocks = blocks;
    load(kernelWith("mov.u32 %word, %cluster_nctarank; cvt.rn.f32.u32 %value, %word;", "sm_90"));
    run(*y);
    EXPECT_THAT(y->read(), Each(blocks));
  }
}

TEST_F(Cuda, ACooperativeLaunchMustFit) {
  plan.target = gpu().target();
  plan.launches[0].isCooperative = true;
  plan.launches[0].blocks = 1 << 20;
  load(kernelWith(""));
  EXPECT_REFUSED(run(*y), "too large for the stream's");
  plan.launches[0].blocks = kSize / 128;
  load(kernelWith(""));
  run(*y);
  EXPECT_THAT(y->read(), Each(6));
}

/// Two launches, through a temporary: y = x * a * a.
class CudaReplays : public Cuda {
protected:
  void loadTwice(const std::string &ptx) {
    plan.target = gpu().target();
    plan.modules[0].bytes = ptx;
    plan.workspaces = {{Formula::symbol(0) * 4, false, 0, 1}};
    plan.launches[0].arguments.push_back({Kind::size});
    plan.launches.resize(2, plan.launches[0]);
    plan.launches[0].arguments[1] = plan.launches[1].arguments[0] = {Kind::workspace, 0};
    program = StoredProgram::load({plan}, &gpu());
  }
  void replay(const Array<> &output, float a, Stream stream = nullptr, int64_t size = kSize) {
    program->run(List{{x->data(), {size}}, {&a}}, List{{output.data(), {size}}},
                 {.stream = stream, .replays = true});
  }
  /// Each replay is changed while the one before may still be waiting to run.
  void expectEachOutput(Stream stream = nullptr) {
    std::vector<Array<>> outputs;
    outputs.reserve(5);
    for (int a = 0; a < 5; ++a)
      outputs.emplace_back(gpu(), kSize, -1.0F);
    for (int a = 0; a < 5; ++a)
      replay(outputs[a], float(a), stream);
    for (int a = 0; a < 5; ++a)
      EXPECT_THAT(outputs[a].read(stream), Each(3 * a * a));
  }
};

TEST_F(CudaReplays, FollowAddressesScalarsSizesAndStreams) {
  HostContext context;
  HostStream stream;
  loadTwice(kernelWith(""));
  expectEachOutput();
  expectEachOutput(stream);
  replay(*y, 2, stream, 100);
  const std::vector<float> values = y->read(stream);
  EXPECT_EQ(std::ranges::count(values, 12.0F), 100);
  EXPECT_EQ(std::ranges::count(values, 0.0F), kSize - 100);
}

TEST_F(CudaReplays, GiveWayToTheCallersCapture) {
  HostContext context;
  HostStream stream;
  loadTwice(kernelWith(""));
  expectEachOutput(stream);
  HostGraph graph(stream, [&] { replay(*y, 2, stream); });
  expectEachOutput(stream);
  EXPECT_THAT(y->read(), Each(0));
  graph.launch(stream);
  EXPECT_THAT(y->read(stream), Each(12));
}

TEST_F(CudaReplays, KeepAClusterThroughAChange) {
  if (gpu().target().maxClusterBlocks == 1)
    GTEST_SKIP() << "no clusters";
  plan.launches[0].clusterBlocks = 4;
  loadTwice(
      kernelWith("mov.u32 %word, %cluster_nctarank; setp.ne.u32 %p, %word, 4; @%p ret;", "sm_90"));
  expectEachOutput();
}

TEST_F(CudaReplays, TakeCooperativeLaunches) {
  plan.launches[0].isCooperative = true;
  loadTwice(kernelWith(""));
  expectEachOutput();
}

TEST_F(CudaReplays, OrderKernelsThatStartEarly) {
  if (gpu().target().computeCapability < 90)
    GTEST_SKIP() << "no dependent launches";
  std::string ptx = kernelWith("nanosleep.u32 100000;", "sm_90");
  ptx.insert(ptx.find("ld.param"), "griddepcontrol.launch_dependents; griddepcontrol.wait;");
  plan.launches[0].mayOverlap = true;
  loadTwice(ptx);
  expectEachOutput();
}

TEST_F(Cuda, KernelsReachTheErrorFlag) {
  load(kernelWith("st.global.u32 [%extra], 1;"), {Kind::errorFlag});
  run(*y);
  EXPECT_REFUSED(program->synchronize(nullptr), "out of range");
  EXPECT_NO_THROW(program->synchronize(nullptr));
}

TEST_F(Cuda, AGraphsKernelsReachTheErrorFlag) {
  HostContext context;
  HostStream stream;
  load(kernelWith("st.global.u32 [%extra], 1;"), {Kind::errorFlag});
  HostGraph graph(stream, [&] { run(*y, stream); });
  EXPECT_NO_THROW(program->synchronize(stream));
  for (int replay = 0; replay < 2; ++replay) {
    graph.launch(stream);
    EXPECT_REFUSED(program->synchronize(stream), "out of range");
    EXPECT_NO_THROW(program->synchronize(stream));
  }
}

TEST_F(Cuda, AKernelThatIsStillWaitingAtExitHasItsBadIndexReported) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  auto runAndExit = [&] {
    HostContext context;
    HostStream stream;
    load(kernelWith("st.global.u32 [%extra], 1;"), {Kind::errorFlag});
    run(*y, stream);
    EXPECT_REFUSED(program->synchronize(stream), "out of range");
    delay(stream);
    run(*y, stream);
    std::exit(0);
  };
  EXPECT_EXIT(runAndExit(), testing::ExitedWithCode(0), "out of range.*No later call");
}

TEST_F(Cuda, TheDriversLimitsAreThoseOfTheStreamsContext) {
  if (gpu().target().maxClusterBlocks == 1 || !GreenContext::isSupported())
    GTEST_SKIP() << "no clusters, or no green contexts";
  HostContext context;
  std::vector<Plan> plans;
  for (int blocks : {16, 8, 4, 2, 1}) {
    Plan &added = plans.emplace_back(plan);
    added.modules[0].bytes =
        kernelWith("mov.u32 %word, %cluster_nctarank; cvt.rn.f32.u32 %value, %word;", "sm_90");
    added.launches[0].arguments.push_back({Kind::size});
    added.launches[0].clusterBlocks = blocks;
    added.launches[0].sharedBytes = gpu().target().sharedBytesPerBlock;
  }
  program = StoredProgram::load(plans, &gpu());
  run(*y);
  float whole = y->read()[0];
  GreenContext small(8), large(64);
  EXPECT_NE(gpu().partitionOf(small.stream()), gpu().partitionOf(large.stream()));
  for (const GreenContext *part : {&small, &large, &small}) {
    run(*y, part->stream());
    EXPECT_THAT(y->read(part->stream()), Each(testing::Le(part == &small ? 8 : whole)));
    run(*y);
    EXPECT_THAT(y->read(), Each(whole));
  }
}

TEST_F(Cuda, TheDefaultStreamIsThatOfTheCurrentGreenContext) {
  if (!GreenContext::isSupported())
    GTEST_SKIP() << "no green contexts";
  HostContext context;
  load(kernelWith(""));
  GreenContext part(16);
  cuda::ContextScope scope(part.context());
  EXPECT_EQ(gpu().partitionOf(nullptr), gpu().partitionOf(part.stream()));
  delay(nullptr);
  callDriver("cuMemsetD8Async", x->data(), uint8_t(0), kSize * sizeof(float), nullptr);
  run(*y);
  EXPECT_THAT(y->read(), Each(0));
}

TEST_F(Cuda, AWaitDuringACaptureIsRefusedAndLeavesItValid) {
  HostContext context;
  HostStream stream;
  load(kernelWith(""));
  HostGraph graph(stream, [&] {
    run(*y, stream);
    EXPECT_REFUSED(program->synchronize(stream), "while the stream is capturing");
    EXPECT_REFUSED(y->read(stream), "while the stream is capturing");
    EXPECT_REFUSED(gpu().order(nullptr, stream), "outside the graph");
  });
  graph.launch(stream);
  EXPECT_THAT(y->read(stream), Each(6));
}

TEST_F(Cuda, ManagedMemoryIsOnTheGpuThatTheDriverNames) {
  HostContext context;
  void *managed = nullptr;
  callDriver("cuMemAllocManaged", &managed, size_t(256), unsigned(CU_MEM_ATTACH_GLOBAL));
  EXPECT_EQ(&Device::holding(managed), &gpu());
  callDriver("cuMemFree_v2", managed);
  EXPECT_REFUSED(Device::holding(&plan), "doesn't know its address");
}

TEST_F(Cuda, EachStreamHasItsOwnCounters) {
  loadCounting();
  std::vector<std::jthread> threads;
  for (int i = 0; i < 8; ++i)
    threads.emplace_back([&, i] {
      Stream stream = i % 2 == 0 ? gpu().createStream() : CU_STREAM_PER_THREAD;
      Array output(gpu(), kSize, 0.0F);
      for (int round = 0; round < 50; ++round)
        run(output, stream);
      EXPECT_THAT(output.read(stream), Each(50));
      if (i % 2 == 0)
        gpu().destroyStream(stream);
      CUcontext current = nullptr;
      cuda::driver().cuCtxGetCurrent(&current);
      EXPECT_EQ(current, nullptr) << "the thread's context is left as it was";
    });
}

TEST_F(Cuda, AGraphOutlivesItsProgram) {
  Stream stream = gpu().createStream();
  HostContext context;
  Workspaces::releaseAll();
  int64_t before = counters().bytesInUse;

  // Even loading and the first run may happen inside the strictest kind of capture.
  CUgraph graph = nullptr;
  callDriver("cuStreamBeginCapture_v2", stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  loadCounting();
  gpu().assemble(plan.modules[0]);
  run(*y, stream);
  run(*y, stream);
  callDriver("cuStreamEndCapture", stream, &graph);
  run(*y, stream);
  EXPECT_THAT(y->read(stream), Each(1));
  program.reset();
  Workspaces::releaseAll();

  CUgraphExec replay = nullptr;
  callDriver("cuGraphInstantiateWithFlags", &replay, graph, 0ULL);
  callDriver("cuGraphDestroy", graph);
  for (int runs = 2; runs <= 6; runs += 2) {
    callDriver("cuGraphLaunch", replay, stream);
    gpu().synchronize(stream);
    EXPECT_THAT(y->read(stream), Each(runs));
  }
  callDriver("cuGraphExecDestroy", replay);
  // The driver lets go on a thread of its own.
  for (int tries = 0; tries < 500 && counters().bytesInUse != before; ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    gpu().synchronize(stream);
  }
  EXPECT_EQ(counters().bytesInUse, before);
  gpu().destroyStream(stream);
}

TEST_F(Cuda, AProgramMayGoWhileItsKernelsWait) {
  constexpr size_t kBytes = size_t(1) << 30;
  std::shared_ptr<void> delay = gpu().allocateLasting(kBytes, /*zeroed=*/false);
  load(kernelWith(""));
  for (int round = 0; round < 20; ++round)
    gpu().fill(delay.get(), 1, kBytes, nullptr);
  run(*y);
  program.reset();
  EXPECT_THAT(y->read(), Each(6));
}

} // namespace
} // namespace solder::runtime::test
