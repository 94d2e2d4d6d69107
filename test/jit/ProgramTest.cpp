#include "runtime/Counters.h"
#include "test/jit/Support.h"

#include <latch>
#include <numeric>
#include <thread>

namespace solder::jit::test {
namespace {

using runtime::counters;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

class Programs : public OnEachDevice {
protected:
  FreshCaches caches;
  Options memoryOnly = {.diskCache = false};
};
SOLDER_ON_EACH_DEVICE(Programs);

TEST_P(Programs, NearbySizesShareAPlan) {
  Program program(rowSums(), device());
  for (int64_t rows : {1000, 1004, 996, 1000})
    EXPECT_THAT(sumOnes(program, rows, 64), Each(64));
  EXPECT_EQ(program.compilations(), 1);
  EXPECT_THAT(program.describe(), HasSubstr(R"("launches": 1,)"));
  EXPECT_EQ(program.explain(List{{nullptr, {1000, 64}}}).size(), 1);
}

TEST_P(Programs, EmptyOutputsNeedNoPlan) {
  Program program(rowSums(), device());
  EXPECT_TRUE(sumOnes(program, 0, 64).empty());
  EXPECT_EQ(program.compilations(), 0);
  EXPECT_THAT(sumOnes(program, 2, 0), ElementsAre(0, 0));
}

TEST_P(Programs, EqualTracesCompileOnce) {
  Program first(rowSums(2), device(), memoryOnly);
  sumOnes(first, 4, 8);
  int64_t hits = counters().memoryHits;
  Program renamed(rowSums(2, "other"), device(), memoryOnly);
  EXPECT_THAT(sumOnes(renamed, 4, 8), Each(16));
  EXPECT_EQ(renamed.compilations(), 0);
  EXPECT_EQ(counters().memoryHits, hits + 1);
  EXPECT_EQ(renamed.plans().at(0).signature.inputs[0].name, "other");
  EXPECT_TRUE(caches.files().empty());
}

TEST_P(Programs, ConstantsAndOptionsKeepPlansApart) {
  Program zero(rowSums(0.0), device()), negative(rowSums(-0.0), device()),
      unfused(rowSums(0.0), device(), parseOptions("fusion=off", {}));
  for (Program *program : {&zero, &negative, &unfused}) {
    sumOnes(*program, 4, 8);
    EXPECT_EQ(program->compilations(), 1);
  }
}

TEST_P(Programs, ConcurrentMissesCompileOnce) {
  constexpr int kThreads = 6;
  Program shared(rowSums(3), device(), memoryOnly);
  int64_t before = counters().compilations;
  std::latch start(kThreads);
  std::vector<std::jthread> threads;
  for (int i = 0; i < kThreads; ++i)
    threads.emplace_back([&, i] {
      Program own(rowSums(3 + i % 2), device(), memoryOnly);
      start.arrive_and_wait();
      for (int round = 0; round < 5; ++round) {
        EXPECT_THAT(sumOnes(shared, 4, 8), Each(24));
        EXPECT_THAT(sumOnes(own, 4, 8), Each(24 + i % 2 * 8));
      }
    });
  threads.clear();
  EXPECT_EQ(counters().compilations, before + 2);
}

TEST_P(Programs, ThreadsMayShareAProgramWithTemporaries) {
  Program program(rowSums(), device(), parseOptions("fusion=off", {}));
  std::vector<std::jthread> threads;
  for (int i = 1; i <= 4; ++i)
    threads.emplace_back([&, i] {
      Array x(device(), 64 * 64, float(i)), y(device(), 64, 0.0F);
      for (int round = 0; round < 20; ++round) {
        program.run(List{{x.data(), {64, 64}}}, List{{y.data(), {64}}});
        EXPECT_THAT(y.read(), Each(64 * i));
      }
    });
}

TEST_P(Programs, WithoutCompilingOnlyWarmedCallsRun) {
  Program program(rowSums(), device(), {.mayCompile = false});
  EXPECT_REFUSED(sumOnes(program, 4, 8), "compiling is switched off");
  int64_t launches = counters().launches;
  program.warmUp(List{{nullptr, {4, 8}}});
  EXPECT_EQ(counters().launches, launches);
  EXPECT_THAT(sumOnes(program, 4, 8), Each(8));

  List transposed = {{nullptr, {4, 8}, {1, 4}}};
  EXPECT_REFUSED(program.explain(transposed), "strides [1, 4]");
  program.allowCompiling(true);
  EXPECT_FALSE(program.explain(transposed).empty());
}

TEST_P(Programs, AMisalignedCallDoesntSlowLaterOnes) {
  Program program(rowSums(), device());
  Array x(device(), 64 * 128 + 1, 1.0F), y(device(), 64, 0.0F);
  auto run = [&](int offset) {
    program.run(List{{x.data() + offset, {64, 128}}}, List{{y.data(), {64}}});
    EXPECT_THAT(y.read(), Each(128));
  };
  run(1);
  program.allowCompiling(false);
  run(0);
  program.allowCompiling(true);
  run(1);
  run(0);
  EXPECT_EQ(program.compilations(), 2);
}

TEST_P(Programs, OverlappingOutputsSeeTheOldInput) {
  Program reverse(trace::load(R"({"version": 1,
      "inputs": [{"name": "x", "dtype": "f32", "shape": ["n"]}],
      "ops": [{"out": "y", "op": "flip", "args": ["x"], "axes": [0]}], "outputs": ["y"]})"),
                  device());
  constexpr int64_t kSize = 20000;
  for (int shift : {kSize, int64_t(0), int64_t(4)}) {
    std::vector<float> values(2 * kSize);
    std::iota(values.begin(), values.end(), 0);
    Array memory(device(), values);
    reverse.run(List{{memory.data(), {kSize}}}, List{{memory.data() + shift, {kSize}}});
    std::iota(values.rend() - kSize - shift, values.rend() - shift, 0);
    EXPECT_TRUE(memory.read() == values) << "shift " << shift;
  }
}

TEST_P(Programs, TemporariesMayLiveInTheCallersWorkspace) {
  Program program(rowSums(2), device(), parseOptions("fusion=off", {}));
  Array x(device(), 64 * 64, 1.0F), y(device(), 64, 0.0F);
  List inputs = {{x.data(), {64, 64}}};
  size_t bytes = program.workspaceBytes(inputs);
  ASSERT_GE(bytes, 64 * 64 * 4);
  Array workspace(device(), bytes / 4, 0.0F);
  program.run(inputs, List{{y.data(), {64}}}, {nullptr, workspace.data(), bytes});
  EXPECT_THAT(y.read(), Each(128));
  EXPECT_THAT(workspace.read(), testing::Contains(2));
}

TEST_P(Programs, RunningOutOfMemoryLeavesItUsable) {
  Program program(rowSums(2), device(), parseOptions("fusion=off", {}));
  Array x(device(), 1, 1.0F), y(device(), 1024, 0.0F);
  EXPECT_REFUSED(
      program.run(List{{x.data(), {1024, int64_t(1) << 37}, {0, 0}}}, List{{y.data(), {1024}}}),
      "out of memory");
  EXPECT_THAT(sumOnes(program, 4, 8), Each(16));
}

TEST_P(Programs, ABadIndexIsReportedByTheNextWait) {
  Program take(trace::load(R"({"version": 1,
      "inputs": [{"name": "x", "dtype": "f32", "shape": [4]}, {"name": "i", "dtype": "i32", "shape": [2]}],
      "ops": [{"out": "y", "op": "take", "args": ["x", "i"], "axis": 0}], "outputs": ["y"]})"),
               device());
  Array x(device(), {5, 6, 7, 8}), y(device(), 2, 0.0F);
  auto run = [&](int index) {
    Array<int> indices(device(), std::vector{-1, index});
    take.run(List{{x.data(), {4}}, {indices.data(), {2}, {}, DType::i32}}, List{{y.data(), {2}}});
    take.synchronize();
  };
  EXPECT_REFUSED(run(4), "out of range");
  run(1);
  EXPECT_THAT(y.read(), ElementsAre(8, 6));
}

TEST_P(Programs, MayBeUsedAndDestroyedWhileTheProcessExits) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  auto exitWithAProgram = [&] {
    // Made before anything of Solder's, and so destroyed after it.
    static std::optional<Program> program;
    std::atexit([] { std::fprintf(stderr, "sum %g", sumOnes(*program, 4, 8)[0]); });
    program.emplace(rowSums(), device(), memoryOnly);
    sumOnes(*program, 4, 8);
    std::filesystem::remove(caches.folder);
    std::exit(0);
  };
  EXPECT_EXIT(exitWithAProgram(), testing::ExitedWithCode(0), "sum 8");
}

TEST(PlanCache, IsBounded) {
  FreshCaches caches;
  runtime::Device &cpu = runtime::Device::named("cpu");
  auto compilationsOfANewProgram = [&] {
    Program program(rowSums(), cpu, {.diskCache = false});
    sumOnes(program, 2, 2);
    return program.compilations();
  };
  EXPECT_EQ(compilationsOfANewProgram(), 1);
  EXPECT_EQ(compilationsOfANewProgram(), 0);
  for (int i = 0; i < 1024; ++i)
    Program(rowSums(2 + i), cpu).synchronize();
  EXPECT_EQ(compilationsOfANewProgram(), 1);
}

} // namespace
} // namespace solder::jit::test
