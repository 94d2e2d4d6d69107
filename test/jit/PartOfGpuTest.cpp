// Programs in streams that have only part of a GPU, which here is a simulated one.

#include "test/jit/Support.h"

namespace solder::jit::test {
namespace {

using namespace runtime;
using testing::Each;
using testing::HasSubstr;
using testing::Not;

/// The simulator, where a stream is the address of the `Capacity` that it has.
class DividedGpu final : public Device {
public:
  DividedGpu() : Device("divided", whole().target()) {}

  std::unique_ptr<LoadedModule> load(const Module &module) override {
    return std::make_unique<Code>(whole().load(module));
  }
  uint64_t partitionOf(Stream stream) override { return reinterpret_cast<uintptr_t>(stream); }

private:
  static Device &whole() { return Device::named("cuda-sim"); }

  struct Limited final : Kernel {
    explicit Limited(std::unique_ptr<Kernel> inner) : inner(std::move(inner)) {}
    void launch(int64_t blocks, std::span<const uint64_t> slots, Stream stream) const override {
      inner->launch(blocks, slots, stream);
    }
    Capacity capacityIn(Stream stream) const override {
      return stream ? *static_cast<Capacity *>(stream) : Capacity();
    }
    std::unique_ptr<Kernel> inner;
  };
  struct Code final : LoadedModule {
    explicit Code(std::unique_ptr<LoadedModule> inner) : inner(std::move(inner)) {}
    std::unique_ptr<Kernel> kernel(const Launch &launch) override {
      return std::make_unique<Limited>(inner->kernel(launch));
    }
    std::unique_ptr<LoadedModule> inner;
  };
};

class PartOfGpu : public testing::Test {
protected:
  static trace::Trace shares() {
    return trace::load(R"({"version": 1, "inputs": [{"name": "x", "dtype": "f32", "shape": ["n"]}],
        "ops": [{"out": "total", "op": "sum", "args": ["x"], "axes": [0]},
                {"out": "y", "op": "divide", "args": ["x", "total"]}], "outputs": ["y"]})");
  }

  /// Checks the result, and describes the run.
  static std::string run(Program &program, int64_t size, Capacity *stream) {
    Array x(gpu, size, 1.0F), y(gpu, size, 0.0F);
    program.run(List{{x.data(), {size}}}, List{{y.data(), {size}}}, {.stream = stream});
    EXPECT_THAT(y.read(), Each(1.0F / float(size)));
    return program.describe();
  }

  static constexpr int64_t kForCluster = 1 << 16, kForGrid = 1 << 20;
  static constexpr const char *kCooperative = R"("cooperative": true)";
  static inline DividedGpu &gpu = *new DividedGpu;
  FreshCaches caches;
  Capacity small = {.multiprocessors = 8, .residentBlocks = 32, .clusterBlocks = 2};
};

TEST_F(PartOfGpu, AClusterShrinksOnlyForTheStreamThatLacksRoom) {
  Program program(shares(), gpu);
  std::string whole = run(program, kForCluster, nullptr);
  ASSERT_THAT(whole, HasSubstr(R"("cluster_blocks": 16)"));
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT(run(program, kForCluster, &small),
                testing::ContainsRegex(R"("cluster_blocks": [12],)"));
    EXPECT_EQ(run(program, kForCluster, nullptr), whole);
  }
  Capacity large = {.multiprocessors = 64, .residentBlocks = 512, .clusterBlocks = 16};
  EXPECT_EQ(run(program, kForCluster, &large), whole);
  EXPECT_EQ(program.compilations(), 2);
}

TEST_F(PartOfGpu, ACooperativeGridShrinksOrGivesWay) {
  Program program(shares(), gpu);
  std::string shrunk = run(program, kForGrid, &small), whole = run(program, kForGrid, nullptr);
  EXPECT_THAT(whole, HasSubstr(kCooperative));
  EXPECT_THAT(shrunk, HasSubstr(kCooperative));
  EXPECT_NE(shrunk, whole);
  Capacity crowded = {.multiprocessors = 8, .residentBlocks = 1, .clusterBlocks = 1};
  EXPECT_THAT(run(program, kForGrid, &crowded), Not(HasSubstr(kCooperative)));
}

TEST_F(PartOfGpu, TheCachesKeepBothPlansApart) {
  Program first(shares(), gpu);
  std::string shrunk = run(first, kForCluster, &small), whole = run(first, kForCluster, nullptr);
  for (bool fromDisk : {false, true}) {
    if (fromDisk)
      clearPlanCache();
    Program again(shares(), gpu);
    EXPECT_EQ(run(again, kForCluster, &small), shrunk);
    EXPECT_EQ(run(again, kForCluster, nullptr), whole);
    EXPECT_EQ(again.compilations(), 0);
  }
}

TEST_F(PartOfGpu, AWarmUpInTheStreamCompilesWhatItNeeds) {
  Program program(shares(), gpu, parseOptions("compile=off", {}));
  program.warmUp(List{{nullptr, {kForCluster}}});
  EXPECT_REFUSED(run(program, kForCluster, &small), "warm the program up");
  program.warmUp(List{{nullptr, {kForCluster}}}, {}, &small);
  run(program, kForCluster, &small);
}

} // namespace
} // namespace solder::jit::test
