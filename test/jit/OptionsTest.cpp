#include "compiler/jit/Parallel.h"
#include "compiler/jit/Request.h"
#include "test/jit/Support.h"

namespace solder::jit::test {
namespace {

using testing::ElementsAre;
using testing::Pair;

TEST(Options, AreReadFromText) {
  Options options = parseOptions(" fusion = off, write_block=never,,tune,compile=0,"
                                 "schedule=vector:8 threads:256,schedule[a=1,b=[2]]=unfused",
                                 {});
  EXPECT_FALSE(options.compile.fusion);
  EXPECT_EQ(options.compile.writeBlock, CompileOptions::WriteBlock::never);
  EXPECT_TRUE(options.tune);
  EXPECT_FALSE(options.mayCompile);
  EXPECT_THAT(options.compile.schedules,
              ElementsAre(Pair("*", "vector:8 threads:256"), Pair("a=1,b=[2]", "unfused")));

  std::string text = formatOptions(options.compile);
  EXPECT_NE(text, formatOptions({}));
  EXPECT_EQ(formatOptions(parseOptions(text, {}).compile), text);
  EXPECT_EQ(parseOptions("schedule=", options).compile.schedules.size(), 1);
}

TEST(Options, MistakesListTheChoices) {
  EXPECT_REFUSED(parseOptions("fuson=off", {}), "unknown option 'fuson'; the options are fusion, ");
  EXPECT_REFUSED(parseOptions("write_block", {}), "its values are always, not_last_axis, never");
  EXPECT_REFUSED(parseOptions("schedule[open=x", {}), "unknown option");
  Variable variable("SOLDER_OPTIONS", "fusion=maybe");
  EXPECT_REFUSED(defaultOptions(), "SOLDER_OPTIONS: option fusion cannot be 'maybe'");
}

TEST(Request, IsMadeFromSizesAlone) {
  trace::Trace trace = rowSums();
  codegen::Request request =
      makeRequest(trace, targetFor("sm_80"), std::array<int64_t, 2>{3, 5}, {});
  EXPECT_THAT(request.symbols, ElementsAre(3, 5));
  EXPECT_THAT(request.arrangement.inputs[0].strides, ElementsAre(Formula::symbol(1), 1));
  EXPECT_EQ(request.target.maxClusterBlocks, 1);
  EXPECT_EQ(targetFor("sm_90").sharedBytesPerBlock, runtime::Target().sharedBytesPerBlock);
  EXPECT_REFUSED(makeRequest(trace, {}, std::array<int64_t, 1>{3}, {}), "2 symbolic size(s)");
}

TEST(Request, IsMadeForEveryArchitectureFromSm80On) {
  for (int capability : {80, 86, 87, 88, 89, 90, 100, 101, 103, 110, 120, 121, 150}) {
    runtime::Target target = targetFor("sm_" + std::to_string(capability));
    EXPECT_EQ(target.computeCapability, capability);
    EXPECT_EQ(target.maxClusterBlocks > 1, capability >= 90);
  }
  EXPECT_EQ(targetFor("sm_90a").computeCapability, 90);
  for (const char *name : {"sm_75", "sm_", "sm_-90", "sm_90x", "90", "", "sm_99999999999"})
    EXPECT_REFUSED(targetFor(name), "give sm_80 or a later one");
}

TEST(Parallel, RunsEveryTaskAndPassesOnAFailure) {
  std::vector<int> runs(100);
  forEachInParallel(runs.size(), [&](size_t i) { ++runs[i]; });
  EXPECT_THAT(runs, testing::Each(1));
  EXPECT_REFUSED(forEachInParallel(9, [](size_t) { throw Error("failed"); }), "failed");
}

} // namespace
} // namespace solder::jit::test
