#include "test/compiler/api/OnDevices.h"

#include <sstream>

namespace solder {
namespace {

using testing::HasSubstr;

SUITE_ON_DEVICES(Profiles);

int64_t bytesIn(const Profile &profile) {
  int64_t bytes = 0;
  for (const KernelTime &kernel : profile.kernels)
    bytes += kernel.bytes;
  return bytes;
}

TEST_P(Profiles, GiveEachKernelsTimeAndFloor) {
  auto function = compile([](Tensor x) { return exp(sum(x, 1)); }, {.settings = "fusion=off"});
  const Profile profile = function.profile({counting({8, 100})});
  EXPECT_EQ(profile.device, device.name());
  ASSERT_EQ(profile.kernels.size(), 2);
  EXPECT_EQ(profile.kernels[0].bytes, 4 * (800 + 8));
  EXPECT_EQ(profile.kernels[1].bytes, 4 * (8 + 8));
  std::ostringstream table;
  table << profile;
  EXPECT_THAT(table.str(), HasSubstr("measured speed of a copy on " + device.name()));
  for (const KernelTime &kernel : profile.kernels) {
    EXPECT_GT(kernel.seconds, 0);
    EXPECT_DOUBLE_EQ(kernel.floor_seconds * profile.copy_bytes_per_second, double(kernel.bytes));
    EXPECT_THAT(table.str(), HasSubstr("\n" + kernel.name + " "));
  }
}

TEST_P(Profiles, CountTheBytesOfThisCallAndNotOfThePlansFirst) {
  auto lookUp =
      compile([](Tensor table, Tensor ids) { return take(table, ids, 0); }, {.varying = {{1, 0}}});
  const Tensor table = counting({4096, 16});
  std::vector<int64_t> bytes;
  for (const int count : {64, 128, 192}) {
    const Tensor ids = Tensor::from(Integers(count), {count}, device);
    bytes.push_back(bytesIn(lookUp.profile({table, ids})));
    EXPECT_THAT(lookUp.explain_json({table, ids}),
                HasSubstr("\"bytes_written\": " + std::to_string(count * 16 * 4) + ","));
  }
  EXPECT_EQ(bytes, (Integers{bytes[0], 2 * bytes[0], 3 * bytes[0]}));
  EXPECT_LT(bytes[0], 4096 * 16 * 4) << "only the rows that are taken count";
}

TEST_P(Profiles, LeaveWhatAFunctionAssignsToAsItWas) {
  Tensor cache = counting({2, 2}), position = Tensor::from<int64_t>({1}, {}, device);
  // A second run would be out of range, were the position not restored for it.
  auto append = compile([&](Tensor row) {
    cache.assign(cache.at({position}).set(row));
    position.assign(position + 1);
  });
  const Tensor row = counting({2});
  append.warm_up({row});
  const int64_t plans = plansNeeded();
  EXPECT_FALSE(append.profile({row}).kernels.empty());
  EXPECT_EQ(plansNeeded(), plans) << "the plan that works in place is the one that is timed";
  EXPECT_EQ(floats(cache), (Floats{0, 1, 2, 3}));
  EXPECT_EQ(position.item<int64_t>(), 1);
}

TEST_P(Profiles, LeaveOutputsThatOverlapInputsAsTheyWere) {
  auto negate = compile([](Tensor x) { return -x; });
  const Tensor memory = counting({6}), from = memory.view(0, 0, 5), to = memory.view(0, 1, 6);
  negate.warm_up({from}, {to});
  const int64_t plans = plansNeeded();
  EXPECT_FALSE(negate.profile({from}, {to}).kernels.empty());
  EXPECT_EQ(plansNeeded(), plans);
  EXPECT_EQ(floats(memory), (Floats{0, 1, 2, 3, 4, 5}));
}

TEST_P(Profiles, LeaveLazyTensorsPending) {
  const Tensor y = counting({4}) * 2;
  EXPECT_EQ(bytesIn(profile(y)), 32);
  EXPECT_THAT(explain_json(y), HasSubstr("\"multiply\""));
  EXPECT_FALSE(y.is_stored());
  EXPECT_EQ(floats(y), (Floats{0, 2, 4, 6}));
}

TEST_P(Profiles, HaveNoKernelForAnEmptyResult) {
  EXPECT_TRUE(profile(counting({0, 3}) + 1).kernels.empty());
}

TEST_P(Profiles, ReportABadIndexOnce) {
  EXPECT_REFUSED(profile(take(counting({4}), Tensor::from<int64_t>({9}, {1}, device), 0)),
                 "out of range");
  EXPECT_EQ(floats(counting({1}) + 1), Floats{1});
}

} // namespace
} // namespace solder
