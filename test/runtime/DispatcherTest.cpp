// The executor, on a device that only notes what it is asked to do.

#include "runtime/Counters.h"
#include "runtime/FaultRecord.h"
#include "runtime/IndexErrors.h"
#include "runtime/PlanFile.h"
#include "runtime/aot/StoredProgram.h"
#include "test/runtime/ScalePlan.h"
#include "test/runtime/Support.h"

#include <bit>
#include <map>
#include <set>
#include <thread>

namespace solder::runtime::test {
namespace {

using Kind = Argument::Kind;
using testing::ElementsAre;
using testing::HasSubstr;

/// Passes for a GPU, with the host's memory. Its streams are any addresses.
class NotingDevice final : public Device {
public:
  NotingDevice() : Device("noting", {}) {}

  std::unique_ptr<LoadedModule> load(const Module & /*module*/) override {
    return std::make_unique<Code>(*this);
  }
  uint64_t identify(Stream stream) override { return reinterpret_cast<uintptr_t>(stream); }
  Capture captureOf(Stream /*stream*/) override { return capture; }
  void attach(const Capture & /*capture*/, const std::shared_ptr<const void> &object) override {
    graph.push_back(object);
  }
  uint64_t partitionOf(Stream stream) override {
    return parts.contains(stream) ? identify(stream) : 0;
  }
  Fence mark(Stream stream) override { return std::make_shared<Stream>(stream); }
  void await(const Fence &fence, Stream stream) override {
    awaited[stream] = *static_cast<Stream *>(fence.get());
  }
  void synchronize(Stream stream) override { synchronized.insert(stream); }

  /// The streams that have only part of the GPU.
  std::map<Stream, Capacity> parts;
  std::map<Stream, Stream> awaited;
  std::set<Stream> synchronized;
  int64_t blocks = 0;
  std::vector<uint64_t> arguments; ///< Of the last launch.
  int loadedModules = 0;
  bool failsToLaunch = false;
  Capture capture;
  std::vector<std::shared_ptr<const void>> graph;

private:
  struct Note final : Kernel {
    explicit Note(NotingDevice &device) : device(device) {}
    void launch(int64_t count, std::span<const uint64_t> slots, Stream /*stream*/) const override {
      if (device.failsToLaunch)
        throw Error("launch failed");
      device.blocks = count;
      device.arguments.assign(slots.begin(), slots.end());
    }
    Capacity capacityIn(Stream stream) const override {
      return device.parts.contains(stream) ? device.parts[stream] : Capacity();
    }
    NotingDevice &device;
  };
  struct Code final : LoadedModule {
    explicit Code(NotingDevice &device) : device(device) { ++device.loadedModules; }
    ~Code() override { --device.loadedModules; }
    std::unique_ptr<Kernel> kernel(const Launch & /*launch*/) override {
      return std::make_unique<Note>(device);
    }
    NotingDevice &device;
  };
};

template <typename T> uint64_t bitsOf(T *pointer) { return reinterpret_cast<uintptr_t>(pointer); }
int32_t &wordAt(uint64_t address) { return *std::bit_cast<int32_t *>(address); }

class Dispatching : public testing::Test {
protected:
  void TearDown() override {
    device.capture = {};
    device.failsToLaunch = false;
    device.graph.clear();
    device.parts.clear();
    device.awaited.clear();
    device.synchronized.clear();
    Workspaces::releaseAll();
  }

  /// The launch gets the workspace as its last argument.
  void addWorkspace(const Formula &bytes, bool isZeroed = false) {
    plan.launches[0].arguments.push_back({Kind::workspace, int(plan.workspaces.size())});
    plan.workspaces.push_back({bytes, isZeroed});
  }
  void load() { program = StoredProgram::load({plan}, &device); }
  void run(int64_t size, const RunOptions &options = {}) {
    std::array<TensorView, 2> inputs = {{{x.data(), DType::f32, 1, &size}, {&a, DType::f32}}};
    std::array<TensorView, 1> outputs = {{{y.data(), DType::f32, 1, &size}}};
    program->run(inputs, outputs, options);
  }
  uint64_t lastArgumentOf(int64_t size, const RunOptions &options = {}) {
    run(size, options);
    return device.arguments.back();
  }

  static inline NotingDevice &device = *new NotingDevice;
  const Formula n = Formula::symbol(0);
  Plan plan = scalePlan();
  std::unique_ptr<StoredProgram> program;
  std::vector<float> x = std::vector<float>(1000), y = x;
  float a = 2;
};

TEST_F(Dispatching, PatchesAddressesScalarsAndSizes) {
  load();
  run(300);
  EXPECT_EQ(device.blocks, 3);
  EXPECT_THAT(device.arguments, ElementsAre(bitsOf(x.data()), bitsOf(y.data()), 0x40000000, 300));
  x.swap(y);
  a = -2;
  run(300);
  EXPECT_THAT(device.arguments, ElementsAre(bitsOf(x.data()), bitsOf(y.data()), 0xc0000000, 300));
  EXPECT_EQ(lastArgumentOf(5), 5);
  EXPECT_EQ(device.blocks, 1);
}

TEST_F(Dispatching, AWarmCallAllocatesNothingEvenAtANewSize) {
  addWorkspace(n * 4);
  addWorkspace(4, /*isZeroed=*/true);
  load();
  run(1000);
  int64_t onHeap = heapAllocations(), onDevice = counters().allocations;
  if (onHeap == 0)
    GTEST_SKIP() << "a sanitizer has replaced the operator new that counts";
  for (int64_t size : {1000, 1000, 7, 0, 999})
    run(size);
  EXPECT_EQ(heapAllocations(), onHeap);
  EXPECT_EQ(counters().allocations, onDevice);
}

TEST_F(Dispatching, SkipsLaunchesWithoutBlocks) {
  plan.launches.push_back(plan.launches[0]);
  plan.launches[1].blocks = n / 500;
  load();
  EXPECT_THAT(program->describe(), HasSubstr(R"("launches": 0, "workspace_bytes": 0)"));
  for (auto [size, launches] : {std::pair{499, 1}, {500, 2}, {0, 0}}) {
    int64_t before = counters().launches;
    run(size);
    EXPECT_EQ(counters().launches - before, launches);
    EXPECT_THAT(program->describe(), HasSubstr(R"("launches": )" + std::to_string(launches)));
  }
}

TEST_F(Dispatching, TakesTheFirstPlanThatAccepts) {
  Plan wide = plan;
  plan.guards = {Formula(100) - n};
  wide.guards = {Formula(500) - n};
  wide.launches[0].blocks = 42;
  program = StoredProgram::load({plan, wide}, &device);
  for (auto [size, blocks] : {std::pair{100, 1}, {101, 42}, {100, 1}}) {
    run(size);
    EXPECT_EQ(device.blocks, blocks);
  }
  for (int attempt = 0; attempt < 2; ++attempt)
    EXPECT_REFUSED(run(501), "no plan in the file accepts input 0 ('x') of shape [501]");
  EXPECT_EQ(lastArgumentOf(9), 9);
}

TEST_F(Dispatching, NoticesAnOverlapAtUnchangedShapes) {
  load();
  run(8);
  EXPECT_REFUSED(program->run(List{{x.data(), {8}}, {&a}}, List{{x.data(), {8}}}, {}),
                 "output 0 overlapping input 0");
}

TEST_F(Dispatching, WorkspacesWithSeparateLifetimesShareMemory) {
  plan.workspaces = {{n, false, 0, 1}, {n * 2, false, 1, 2}, {n, false, 2, 3}};
  plan.launches[0].arguments = {{Kind::workspace, 0}, {Kind::workspace, 1}, {Kind::workspace, 2}};
  load();
  run(300);
  uint64_t base = device.arguments[0];
  EXPECT_THAT(device.arguments, ElementsAre(base, base + 512, base));
  EXPECT_THAT(program->describe(), HasSubstr(R"("workspace_bytes": 1280)"));
}

TEST_F(Dispatching, StreamsNeverShareAWorkspace) {
  addWorkspace(n);
  load();
  uint64_t first = lastArgumentOf(8, {.stream = &x});
  EXPECT_NE(lastArgumentOf(8, {.stream = &y}), first);
  EXPECT_EQ(lastArgumentOf(8, {.stream = &x}), first);
  load();
  EXPECT_EQ(lastArgumentOf(8, {.stream = &x}), first) << "programs in one stream do share";
}

TEST_F(Dispatching, ShortLivedStreamsDontPileUpMemory) {
  addWorkspace(1024);
  load();
  int64_t before = counters().bytesInUse;
  for (float &stream : x)
    run(8, {.stream = &stream});
  EXPECT_EQ(counters().bytesInUse - before, 64 * 1024);
}

TEST_F(Dispatching, AStreamThatTakesOverAWorkspaceWaitsForItsLastUser) {
  addWorkspace(1024);
  load();
  std::map<uint64_t, Stream> lastUsers;
  for (float &stream : x) {
    Stream earlier = std::exchange(lastUsers[lastArgumentOf(8, {.stream = &stream})], &stream);
    EXPECT_EQ(device.awaited[&stream], earlier);
  }
}

TEST_F(Dispatching, AnOutgrownWorkspaceIsFreedOnlyAfterAWait) {
  addWorkspace(n);
  load();
  run(8, {.stream = &x});
  EXPECT_THAT(device.synchronized, testing::IsEmpty());
  run(1000, {.stream = &x});
  EXPECT_THAT(device.synchronized, ElementsAre(&x));
}

TEST_F(Dispatching, EachStreamGetsTheFirstPlanThatFitsItsPartOfTheGpu) {
  Plan clustered = plan, cooperative = plan;
  clustered.launches[0].clusterBlocks = 16;
  clustered.launches[0].blocks = 16;
  cooperative.launches[0].isCooperative = true;
  cooperative.launches[0].blocks = n;
  program = StoredProgram::load({clustered, cooperative, plan}, &device);
  device.parts[&x] = {.multiprocessors = 8, .residentBlocks = 31, .clusterBlocks = 8};
  device.parts[&y] = {.multiprocessors = 2, .residentBlocks = 8, .clusterBlocks = 2};
  auto blocksIn = [&](Stream stream, int64_t size) {
    run(size, {.stream = stream});
    return device.blocks;
  };
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(blocksIn(nullptr, 31), 16);
    EXPECT_EQ(blocksIn(&x, 31), 31);
    EXPECT_EQ(blocksIn(&y, 31), 1);
    EXPECT_EQ(blocksIn(&x, 32), 1);
  }
  program = StoredProgram::load({clustered}, &device);
  EXPECT_REFUSED(blocksIn(&x, 31), "too large for the stream's 8 multiprocessors");
  EXPECT_EQ(blocksIn(nullptr, 31), 16);
}

TEST_F(Dispatching, CountersAreZeroedOnceAndAfterAFailure) {
  addWorkspace(4, /*isZeroed=*/true);
  load();
  EXPECT_EQ(wordAt(lastArgumentOf(8))++, 0);
  EXPECT_EQ(wordAt(lastArgumentOf(9, {.workspace = y.data(), .workspaceBytes = 4000})), 1);
  EXPECT_EQ(wordAt(lastArgumentOf(8, {.stream = &x})), 0);
  device.failsToLaunch = true;
  EXPECT_REFUSED(run(8), "launch failed");
  device.failsToLaunch = false;
  EXPECT_EQ(wordAt(lastArgumentOf(8))++, 0);
  load();
  EXPECT_EQ(wordAt(lastArgumentOf(8)), 0) << "another plan has its own";
}

TEST_F(Dispatching, UsesTheCallersWorkspaceOrAllocator) {
  addWorkspace(n);
  load();
  alignas(256) static std::array<char, 1024> memory;
  EXPECT_EQ(lastArgumentOf(300, {nullptr, memory.data(), 512}), bitsOf(memory.data()));
  EXPECT_REFUSED(run(300, {nullptr, memory.data(), 511}), "511 bytes, but this run needs 512");
  EXPECT_REFUSED(run(300, {nullptr, memory.data() + 16, 512}), "aligned to 256");

  size_t held = 0;
  Allocator allocator = {[&](size_t bytes, Stream) {
                           held += bytes;
                           return bytes <= 512 ? memory.data() : nullptr;
                         },
                         [&](void *, size_t bytes, Stream) { held -= bytes; }};
  EXPECT_EQ(lastArgumentOf(300, {.allocator = &allocator}), bitsOf(memory.data()));
  EXPECT_EQ(held, 0);
  EXPECT_REFUSED(run(1000, {.allocator = &allocator}), "the allocator is out of memory");
}

TEST_F(Dispatching, WarmingUpReservesTheWorkspace) {
  addWorkspace(n);
  load();
  EXPECT_EQ(
      program->prepare(List{{nullptr, {900}}, {}}, {}, Dispatcher::Purpose::warmUp).scratchBytes(),
      1024);
  int64_t before = counters().allocations;
  run(900);
  EXPECT_EQ(counters().allocations, before);
}

TEST_F(Dispatching, AGraphOwnsItsWorkspacesAndKeepsItsPlan) {
  addWorkspace(n);
  load();
  uint64_t direct = lastArgumentOf(8);
  int64_t before = counters().bytesInUse;
  device.capture = {1, &device.graph};
  uint64_t captured = lastArgumentOf(8);
  EXPECT_NE(captured, direct);
  EXPECT_EQ(lastArgumentOf(8), captured);
  run(1000);
  EXPECT_EQ(counters().bytesInUse - before, 256 + 1024) << "earlier nodes keep their memory";
  program.reset();
  EXPECT_EQ(device.loadedModules, 1);
  device.graph.clear();
  EXPECT_EQ(device.loadedModules, 0);
  EXPECT_EQ(counters().bytesInUse, before);
}

TEST_F(Dispatching, TheNextWaitReportsABadIndexOnce) {
  plan.launches[0].arguments.push_back({Kind::errorFlag});
  load();
  wordAt(lastArgumentOf(8)) = 1;
  EXPECT_REFUSED(program->synchronize(nullptr), "out of range");
  EXPECT_NO_THROW(program->synchronize(nullptr));
}

TEST_F(Dispatching, ABadIndexNamesItsSiteAfterTheProgramIsGone) {
  plan.sites.push_back({7, "take at model.py:12"});
  std::vector<Argument> &arguments = plan.launches[0].arguments;
  arguments.insert(arguments.end(), {{Kind::errorFlag}, {Kind::site, 0}});
  plan = readPlans(writePlans({&plan, 1})).at(0);
  load();
  const uint64_t tag = lastArgumentOf(8);
  program.reset();
  auto &record = *reinterpret_cast<FaultRecord *>(&wordAt(errorFlagFor(device, nullptr, false)));
  record = {tag + (uint64_t(10) << FaultRecord::kTagBits), -11};
  EXPECT_REFUSED(reportIndexErrors(),
                 "take at model.py:12: index -11 is out of range for an axis of size 10");
  // As a version 1 plan file's kernel raises it, beside what an earlier one left.
  record.head = FaultRecord::kNoSite;
  EXPECT_REFUSED(reportIndexErrors(), "a gather or a scatter: an index is out of range");
}

TEST_F(Dispatching, TheNextCallOfAnyProgramReportsABadIndex) {
  std::unique_ptr<StoredProgram> other = StoredProgram::load({plan}, &device);
  plan.launches[0].arguments.push_back({Kind::errorFlag});
  load();
  int32_t &flag = wordAt(lastArgumentOf(8));
  program = std::move(other);
  flag = 1;
  EXPECT_REFUSED(run(8, {.stream = &x}), "out of range");
  EXPECT_NO_THROW(run(8));
}

TEST_F(Dispatching, ABadIndexStaysWithItsThread) {
  plan.launches[0].arguments.push_back({Kind::errorFlag});
  load();
  wordAt(lastArgumentOf(8)) = 1;
  std::jthread([&] {
    EXPECT_NO_THROW(run(8));
    EXPECT_NO_THROW(program->synchronize(nullptr));
  }).join();
  EXPECT_REFUSED(reportIndexErrors(), "out of range");
}

TEST_F(Dispatching, AWaitOnItsStreamReportsTheBadIndexOfAnEndedThread) {
  plan.launches[0].arguments.push_back({Kind::errorFlag});
  load();
  std::jthread([&] { wordAt(lastArgumentOf(8, {.stream = &x})) = 1; }).join();
  // Enough others that flags are used again.
  for (int i = 0; i < 1100; ++i)
    std::jthread([&] { EXPECT_EQ(wordAt(lastArgumentOf(8)), 0); }).join();
  EXPECT_NO_THROW(program->synchronize(nullptr));
  EXPECT_REFUSED(program->synchronize(&x), "out of range");
}

TEST_F(Dispatching, AnyThreadsWaitReportsTheBadIndexOfAGraph) {
  plan.launches[0].arguments.push_back({Kind::errorFlag});
  load();
  device.capture = {1, &device.graph};
  int32_t &flag = wordAt(lastArgumentOf(8, {.stream = &x}));
  device.capture = {};
  flag = 1;
  std::jthread([&] { EXPECT_REFUSED(program->synchronize(&x), "out of range"); }).join();
  flag = 1;
  EXPECT_REFUSED(run(8), "out of range");
}

TEST_F(Dispatching, ABadIndexThatNoCallReportedIsReportedAtExit) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  plan.launches[0].arguments.push_back({Kind::errorFlag});
  load();
  auto exitWith = [&](int32_t flag) {
    wordAt(lastArgumentOf(8)) = flag;
    std::exit(0);
  };
  EXPECT_EXIT(exitWith(1), testing::ExitedWithCode(0),
              "solder: error: .* an index is out of range");
  EXPECT_EXIT(exitWith(0), testing::ExitedWithCode(0), testing::Not(HasSubstr("out of range")));
}

TEST_F(Dispatching, AFullListDropsTheUnpinnedPlanUnusedForLongest) {
  PlanList list(2);
  auto executable = [&] { return std::make_shared<Executable>(plan, device); };
  ExecutableRef first = executable(), second = executable(), third = executable();
  for (const ExecutableRef &added : {first, second, second})
    list.add(added);
  Operands call(plan.signature);
  call.update(List{{nullptr, {8}}, {}}, {}, Operands::Use::describe);
  std::vector<int64_t> symbols;
  EXPECT_EQ(list.find(call, Fit::valid, symbols), first);
  list.add(third);
  EXPECT_THAT(list.all(), ElementsAre(first, third));

  list.pin(first);
  list.add(second);
  ExecutableRef fourth = executable();
  list.add(fourth);
  EXPECT_THAT(list.all(), ElementsAre(first, second, fourth));
}

} // namespace
} // namespace solder::runtime::test
