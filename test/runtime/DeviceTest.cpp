#include "runtime/CBoundary.h"
#include "runtime/Counters.h"
#include "test/runtime/ScalePlan.h"
#include "test/runtime/Support.h"

#include <thread>

namespace solder::runtime::test {
namespace {

using testing::ElementsAre;

class Memory : public OnEachDevice {};
SOLDER_ON_EACH_DEVICE(Memory);

TEST_P(Memory, CopiesAndFillsInStreamOrder) {
  Stream first = device().createStream(), second = device().createStream();
  auto *memory = static_cast<uint8_t *>(device().allocate(6, first));
  EXPECT_EQ(reinterpret_cast<uintptr_t>(memory) % 256, 0);
  std::vector<uint8_t> bytes = {1, 2, 3, 4, 5, 6};
  device().upload(memory, bytes.data(), 6, first);
  device().copy(memory + 4, memory, 2, first);
  device().order(first, second);
  device().fill(memory, 9, 1, second);
  device().download(bytes.data(), memory, 6, second);
  EXPECT_THAT(bytes, ElementsAre(9, 2, 3, 4, 1, 2));
  device().free(memory, second);
  device().destroyStream(first);
  device().destroyStream(second);
}

TEST_P(Memory, IsCounted) {
  Counters before = counters();
  EXPECT_EQ(device().allocate(0, nullptr), nullptr);
  void *memory = device().allocate(1000, nullptr);
  EXPECT_EQ(counters().allocations, before.allocations + 1);
  EXPECT_EQ(counters().bytesInUse, before.bytesInUse + 1000);
  device().free(memory, nullptr);
  EXPECT_EQ(counters().bytesInUse, before.bytesInUse);
  EXPECT_EQ(counters().bytesAllocated, before.bytesAllocated + 1000);
}

TEST_P(Memory, SurvivesRunningOut) {
  EXPECT_REFUSED(device().allocate(size_t(1) << 50, nullptr), "out of memory");
  EXPECT_REFUSED(device().allocateLasting(size_t(1) << 50, false), "out of memory");
  EXPECT_THAT(Array(device(), 2, 7.0F).read(), ElementsAre(7, 7));
}

TEST_P(Memory, IsTimed) {
  std::shared_ptr<void> memory = device().allocateLasting(1 << 20, /*zeroed=*/true);
  EXPECT_GT(device().time(nullptr, [&] { device().fill(memory.get(), 1, 1 << 20, nullptr); }), 0);
}

TEST(Registry, FindsDevicesByName) {
  for (const std::string &name : Device::present())
    EXPECT_EQ(Device::named(name).name(), name);
  EXPECT_EQ(&Device::named("cpu"), &Device::named("cpu"));
  EXPECT_EQ(&Device::named(""), &Device::preferred());
  for (const char *name : {"gpu", "cuda:", "cuda:-1", "cuda:1x", "CPU"})
    EXPECT_REFUSED(Device::named(name), "the devices are cuda, cuda:N, cpu and cuda-sim");
  EXPECT_REFUSED(Device::named("cuda:99"), "cannot use cuda:99");
}

TEST(DLPack, RoundTripsEveryDtype) {
  for (size_t i = 0; i < kDTypes.size(); ++i)
    EXPECT_EQ(fromDLPack(toDLPack(DType(i))), DType(i));
  EXPECT_EQ(toDLPack(DType::boolean).code, 6);
  EXPECT_REFUSED(fromDLPack({kDLFloat, 32, 4}), "4 lane(s)");
}

TEST(DLPack, ChecksCountsAndDevices) {
  Signature signature = scalePlan().signature;
  std::array<float, 4> values = {};
  int64_t size = 2;
  DLTensor x = {values.data(), {kDLCPU, 0}, 1, toDLPack(DType::f32), &size, nullptr, 8};
  std::array inputs = {x, x};
  auto convert = [&](size_t count) {
    return viewsOf(signature, Device::named("cpu"), inputs.data(), count, &x, 1);
  };
  EXPECT_EQ(convert(2).second[0].data, &values[2]);
  EXPECT_REFUSED(convert(1), "the program has 2 inputs, but the call gives 1");
  inputs[1].device = {kDLCUDA, 0};
  EXPECT_REFUSED(convert(2), "a scalar input must be on the host");
  inputs[0].device = {kDLCUDA, 3};
  EXPECT_REFUSED(convert(2), "input 0 ('x') is on cuda:3, but the program's device is cpu");
}

TEST(LastError, BelongsToItsThread) {
  EXPECT_EQ(statusOf([] {}), 0);
  EXPECT_EQ(statusOf([] { throw Error("mine"); }), 1);
  std::thread([] {
    statusOf([] { throw std::bad_alloc(); });
    EXPECT_STREQ(lastError(), "out of memory");
  }).join();
  EXPECT_STREQ(lastError(), "mine");
}

} // namespace
} // namespace solder::runtime::test
