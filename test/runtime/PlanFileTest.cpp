#include "runtime/PlanFile.h"
#include "runtime/file/Archive.h"
#include "runtime/file/Files.h"
#include "runtime/file/PlanChecks.h"
#include "test/runtime/ScalePlan.h"
#include "test/runtime/Support.h"

#include <set>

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
  plans[1].target.hasCooperativeLaunch = false;
  plans[1].modules[0].isForOneArchitecture = true;
  plans[1].launches[0].mayOverlap = true;
  plans[1].launches[0].arguments.resize(8, {Argument::Kind::size});
  plans[1].launches[0].tileMaps = {{.numbers = 4, .lines = 64}};
  plans[1].launches[0].busyThreads = 3;
  std::string bytes = writePlans(plans);
  std::vector<Plan> read = readPlans(bytes);
  ASSERT_EQ(read.size(), 2);
  EXPECT_EQ(read[0].guards, plans[0].guards);
  EXPECT_EQ(read[0].modules[0].bytes, plans[0].modules[0].bytes);
  EXPECT_EQ(read[1].target.computeCapability, 90);
  EXPECT_FALSE(read[1].target.hasCooperativeLaunch) << "a field that is left out is zero";
  EXPECT_TRUE(read[1].modules[0].isForOneArchitecture);
  EXPECT_TRUE(read[1].launches[0].mayOverlap);
  EXPECT_EQ(read[1].launches[0].tileMaps.at(0).lines, 64);
  EXPECT_EQ(read[1].launches[0].busyThreads, 3);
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
  bytes[8] = 3;
  EXPECT_REFUSED(readPlans(bytes), "it has version 3, and this Solder reads up to 2");
  EXPECT_REFUSED(readPlans("{}"), "doesn't start with SOLDPLAN");
}

TEST(PlanFile, ChecksWhatPassesTheChecksum) {
  std::string payload = writePlans(std::array{richPlan()}).substr(20);
  EXPECT_REFUSED(readPlans(sealPlans(payload + "x")), "bytes past its end");
  for (size_t size = 0; size < payload.size(); ++size)
    EXPECT_THROW(readPlans(sealPlans(payload.substr(0, size))), Error);
}

/// `Overlap` as a later release might have it.
struct GrownOverlap {
  Overlap overlap;
  std::string extra;
};
template <typename Archive> void fields(Archive &archive, GrownOverlap &grown) {
  fields(archive, grown.overlap);
  archive.added(grown.extra);
}

TEST(PlanFile, AStructCanGrow) {
  Overlap written = {0, 3, true}, read;
  GrownOverlap grown = {.extra = "stale"};
  Reader(Writer()(written).bytes)(grown).expectEnd();
  EXPECT_EQ(grown.overlap, written);
  EXPECT_EQ(grown.extra, "");

  Reader(Writer()(grown).bytes)(read).expectEnd();
  EXPECT_EQ(read, written);
  grown.extra = "in use";
  EXPECT_REFUSED(Reader(Writer()(grown).bytes)(read), "a field that this Solder doesn't know");

  Parameter parameter = {"x", DType(kDTypes.size())};
  EXPECT_REFUSED(Reader(Writer()(parameter).bytes)(parameter), "needs a later release");
}

// Stored files have these numbers, so they must never change.
TEST(PlanFile, VersionTwoNumbersItsFields) {
  Launch launch = {.entry = "k", .arguments = {{Argument::Kind::output, 3}}, .blocks = 5};
  using namespace std::string_literals;
  EXPECT_EQ(Writer()(launch).bytes, "\4\2k"           // 2: entry
                                    "\6\2\2\2\4\6\0"  // 3: arguments, of which there is one
                                    "\10\0\12"        // 4: blocks
                                    "\12\2\14\2\0"s); // 5: threads, 6: clusterBlocks
}

TEST(PlanFile, ReadsVersionOneWholeAndWritesItAsVersionTwo) {
  std::string stored = readFile(SOLDER_SOURCE_DIR "/test/jit/row-sums-v1.plan");
  ASSERT_EQ(versionOf(stored), 1);
  std::string rewritten = writePlans(readPlans(stored));
  ASSERT_EQ(versionOf(rewritten), 2);
  std::set<Target::Kind> kinds;
  for (const Plan &plan : readPlans(rewritten)) {
    kinds.insert(plan.target.kind);
    EXPECT_THAT(plan.signature.symbols, testing::ElementsAre("rows", "cols"));
    EXPECT_THAT(stored, HasSubstr(plan.modules.at(0).bytes));
    EXPECT_FALSE(plan.modules[0].isForOneArchitecture);
  }
  EXPECT_THAT(kinds, testing::ElementsAre(Target::Kind::cuda, Target::Kind::cpu));
  for (size_t size = 20; size < stored.size(); size += 97)
    EXPECT_THROW(readPlans(seal("SOLDPLAN", 1, stored.substr(20, size - 20))), Error);
}

TEST(PlanFile, PartsMustAgree) {
  std::vector<std::pair<const char *, void (*)(Plan &)>> faults = {
      {"unknown module", [](Plan &p) { p.launches[0].module = 1; }},
      {"unknown tensor", [](Plan &p) { p.launches[0].arguments[0].index = 1; }},
      {"unknown tensor", [](Plan &p) { p.launches[0].arguments[1].index = -1; }},
      {"unknown tensor", [](Plan &p) { p.arrangement.overlaps[0].input = 2; }},
      {"tile map", [](Plan &p) { p.launches[0].tileMaps = {{.numbers = 99}}; }},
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
  EXPECT_EQ(whyUnsuited(plan, {.multiprocessors = 56}), "") << "its grid may well fit";
  EXPECT_THAT(whyUnsuited(plan, {.hasCooperativeLaunch = false}), HasSubstr("cooperative"));
  plan.modules[0].isForOneArchitecture = true;
  EXPECT_EQ(whyUnsuited(plan, {.computeCapability = 80}), "");
  EXPECT_EQ(whyUnsuited(plan, {.computeCapability = 86}),
            "it is for sm_80, and the GPU is an sm_86");
  plan.modules[0].isForOneArchitecture = false;
  plan.modules[0].format = Module::Format::cubin;
  EXPECT_EQ(whyUnsuited(plan, h100), "it is for sm_80, and the GPU is an sm_90");
  plan.target = {.kind = Target::Kind::cpu, .hostFeatures = "+future"};
  EXPECT_THAT(whyUnsuited(plan, cpu), HasSubstr("future"));
}

} // namespace
} // namespace solder::runtime::test
