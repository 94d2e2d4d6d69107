// What the CUDA device asks of the driver. These tests need no GPU, and show nothing about one.

#include "runtime/aot/StoredProgram.h"
#include "test/runtime/ScalePlan.h"
#include "test/runtime/Support.h"
#include "test/runtime/driver/StandInDriver.h"

namespace solder::runtime::test {
namespace {

using testing::_;
using testing::Each;
using testing::ElementsAre;
using testing::FieldsAre;

/// Two launches, each in clusters and with shared memory beyond the portable limits.
class Driver : public testing::Test {
protected:
  Driver() {
    log = {};
    Plan plan = scalePlan();
    plan.launches[0].clusterBlocks = 16;
    plan.launches[0].sharedBytes = 200 << 10;
    plan.launches.push_back(plan.launches[0]);
    program = StoredProgram::load({plan}, &gpu);
  }

  void run(std::vector<float> &output, int64_t size, const RunOptions &options) {
    float a = 2;
    program->run(List{{x.data(), {size}}, {&a}}, List{{output.data(), {size}}}, options);
  }

  auto twoLaunches(const std::vector<float> &output, int64_t size, bool areFromGraph) {
    auto arguments = ElementsAre(uint64_t(x.data()), uint64_t(output.data()), _, size);
    auto launch = FieldsAre(size / 128, 16, arguments, areFromGraph);
    return ElementsAre(launch, launch);
  }

  StandInDriver &log = standInDriver();
  Device &gpu = Device::named("cuda");
  std::unique_ptr<StoredProgram> program;
  std::vector<float> x = std::vector<float>(4096), y = x, z = x;
};

TEST_F(Driver, OptsInToLargeClustersAndSharedMemory) {
  run(y, 4096, {});
  EXPECT_THAT(log.launches, twoLaunches(y, 4096, false));
}

TEST_F(Driver, AsksACapturingStreamNothingThatMayEndItsCapture) {
  log.capturing = reinterpret_cast<CUstream>(this);
  run(y, 4096, {.stream = log.capturing, .replays = true});
  EXPECT_THAT(log.launches, twoLaunches(y, 4096, false));
  EXPECT_FALSE(log.isCaptureBroken);
}

TEST_F(Driver, AReplayTakesTheCallsTensorsAndSizes) {
  for (int turn = 0; turn < 2; ++turn) {
    run(y, 4096, {.replays = true});
    EXPECT_THAT(std::exchange(log.launches, {}), twoLaunches(y, 4096, turn == 1));
  }
  run(z, 2048, {.replays = true});
  EXPECT_THAT(log.launches, twoLaunches(z, 2048, true));
}

TEST_F(Driver, MappedMemoryStartsAsZerosWhetherOrNotPagesCanBeRegistered) {
  for (bool can : {true, false}) {
    log.canRegisterMemory = can;
    const MappedMemory memory = gpu.allocateMapped(64);
    EXPECT_EQ(memory.address, uint64_t(memory.host));
    EXPECT_THAT(std::string(static_cast<char *>(memory.host), 64), Each(0));
  }
}

} // namespace
} // namespace solder::runtime::test
