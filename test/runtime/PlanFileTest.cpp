#include "runtime/PlanFile.h"
#include "runtime/file/PlanChecks.h"
#include "test/runtime/ScalePlan.h"
#include "test/runtime/Support.h"

namespace solder::runtime::test {
namespace {

using testing::HasSubstr;

Plan richPlan() {
  Formula n = Formula::symbol(0), stride = Formula::symbol(1);
  Plan plan = scalePlan();
  plan.signature.checks = {{n, SizeCheck::Relation::atLeast, 1, "max: empty"}};
  plan.arrangement.inputs[0].strides = {stride * -1};
  plan.arrangement.overlaps = {{0, 0, true}};
  plan.guards = {Formula(INT32_MAX) - n * stride, Formula::min(n % 8, 3) * -1};
  plan.modules[0].bytes = std::string("\0\xff", 2);
  plan.workspaces = {{n * 4}, {8, /*isZeroed=*/true}};
  plan.launches[0].arguments.push_back({Argument::Kind::workspace, 0});
  return plan;
}

TEST(PlanFile, RoundTrips) {
  std::vector plans = {richPlan(), richPlan()};
  plans[1].target.computeCapability = 90;
  std::string bytes = writePlans(plans);
  std::vector<Plan> read = readPlans(bytes);
  ASSERT_EQ(read.size(), 2);
  EXPECT_EQ(read[0].guards, plans[0].guards);
  EXPECT_EQ(read[0].modules[0].bytes, plans[0].modules[0].bytes);
  EXPECT_EQ(read[1].target.computeCapability, 90);
  EXPECT_EQ(writePlans(read), bytes);
}

TEST(PlanFile, RefusesEveryTruncationAndFlippedByte) {
  std::string bytes = writePlans(std::array{richPlan()});
  for (size_t i = 0; i < bytes.size(); ++i) {
    EXPECT_THROW(readPlans(bytes.substr(0, i)), Error);
    std::string damaged = bytes;
    damaged[i] ^= 0x10;
    EXPECT_THROW(readPlans(damaged), Error);
  }
  bytes[8] = 2;
  EXPECT_REFUSED(readPlans(bytes), "it has version 2, and this Solder reads up to 1");
  EXPECT_REFUSED(readPlans("{}"), "doesn't start with SOLDPLAN");
}

TEST(PlanFile, ChecksWhatPassesTheChecksum) {
  std::string payload = writePlans(std::array{richPlan()}).substr(20);
  EXPECT_REFUSED(readPlans(sealPlans(payload + "x")), "bytes past its end");
  for (size_t size = 0; size < payload.size(); ++size)
    EXPECT_THROW(readPlans(sealPlans(payload.substr(0, size))), Error);
}

TEST(PlanFile, PartsMustAgree) {
  std::vector<std::pair<const char *, void (*)(Plan &)>> faults = {
      {"unknown module", [](Plan &p) { p.launches[0].module = 1; }},
      {"unknown tensor", [](Plan &p) { p.launches[0].arguments[0].index = 1; }},
      {"unknown tensor", [](Plan &p) { p.launches[0].arguments[1].index = -1; }},
      {"unknown tensor", [](Plan &p) { p.arrangement.overlaps[0].input = 2; }},
      {"unknown symbol", [](Plan &p) { p.guards[0] = Formula::symbol(2); }},
      {"loop variable", [](Plan &p) { p.launches[0].blocks = Formula::variable(0, 4); }},
      {"no input's dimension", [](Plan &p) { p.signature.inputs[0].shape = {4}; }},
      {"wrong rank", [](Plan &p) { p.arrangement.outputs[0].strides.clear(); }},
      {"power of two", [](Plan &p) { p.arrangement.outputs[0].alignment = 12; }},
      {"out of range", [](Plan &p) { p.launches[0].threads = 0; }},
      {"outside its lifetime", [](Plan &p) { p.workspaces[0].firstLaunch = 1; }},
      {"not for the plan's device", [](Plan &p) { p.target.kind = Target::Kind::cpu; }},
  };
  for (const auto &fault : faults) {
    Plan plan = richPlan();
    fault.second(plan);
    EXPECT_REFUSED(validate(plan), fault.first);
  }
  EXPECT_REFUSED(writePlans({}), "no plan");
  EXPECT_REFUSED(writePlans(std::array{richPlan(), scalePlan()}), "differ in their inputs");
}

TEST(PlanFile, SaysWhyAPlanDoesntSuitADevice) {
  Plan plan = scalePlan();
  Target h100, cpu = {.kind = Target::Kind::cpu};
  EXPECT_EQ(whyUnsuited(plan, h100), "");
  EXPECT_EQ(whyUnsuited(plan, cpu), "it is for cuda");
  plan.launches[0].isCooperative = true;
  EXPECT_THAT(whyUnsuited(plan, {.multiprocessors = 114}), HasSubstr("larger GPU"));
  plan.modules[0].format = Module::Format::cubin;
  EXPECT_EQ(whyUnsuited(plan, h100), "it is for sm_80, and the GPU is an sm_90");
  plan.target = {.kind = Target::Kind::cpu, .hostFeatures = "+future"};
  EXPECT_THAT(whyUnsuited(plan, cpu), HasSubstr("future"));
}

} // namespace
} // namespace solder::runtime::test
