// Messages and profilers lead back to a line of C++. This file is built with debug information.

#include "test/compiler/api/OnDevices.h"

#include <cstdlib>

namespace solder {
namespace {

SUITE_ON_DEVICES(Scopes);

std::string at(int line) { return "ScopesTest.cpp:" + std::to_string(line); }

TEST_P(Scopes, NestAndStandForTheirOpsLines) {
  const Tensor x = counting({4}), indices = Tensor::from({1, 6}, {2}, device);
  const NamedScope outer("layer");
  {
    const NamedScope ended("norm");
  }
  const NamedScope inner("lookup");
  const int line = __LINE__ - 1;
  EXPECT_REFUSED(floats(take(x, indices)),
                 at(line) + " in layer/lookup: index 6 is out of range for an axis of size 4");
}

TEST_P(Scopes, LineInfoFindsEachOpsOwnLine) {
  const auto lookUp = [](const Tensor &x, const Tensor &i) {
    const Tensor first = take(x, i * 0);
    const Tensor second = take(x, i);
    return first + second;
  };
  const int line = __LINE__ - 3;
  const auto function = compile(lookUp, {.settings = "line_info"});
  EXPECT_REFUSED(floats(function(counting({4}), Tensor::from({-5}, {1}, device))),
                 at(line) + ": index -5 ");
}

TEST_P(Scopes, AnOperatorThatMakesAnInfinityIsNamedAndNothingIsWritten) {
  const Tensor x = counting({4}), target = counting({4});
  set_lazy_options({.settings = "check_finite"});
  const Tensor shifted = x - 2;
  const Tensor inverse = 1 / shifted;
  const int line = __LINE__ - 1;
  EXPECT_REFUSED(target.assign(inverse * 3), at(line) + ": it made an infinity");
  set_lazy_options({});
  EXPECT_EQ(floats(target), (Floats{0, 1, 2, 3}));
}

TEST_P(Scopes, ALoadedTraceKeepsItsPlacesInChecksOfSizes) {
  const auto function = Function::load(R"({"version": 1,
    "inputs": [{"name": "x", "dtype": "f32", "shape": ["n"]}],
    "ops": [{"out": "y", "op": "max", "args": ["x"], "source": "a.py:3", "scope": "pool"}],
    "outputs": ["y"]})",
                                       device);
  EXPECT_REFUSED(function.run({counting({0})}), "(written at a.py:3 in pool)");
  EXPECT_THAT(function.save_trace({counting({2})}), testing::HasSubstr(R"("scope": "pool")"));
}

TEST(Profilers, SeeAnNvtxRangeAroundEachLaunchOnlyWithLineInfo) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto body = [](const Tensor &x) {
    const NamedScope scope("head");
    return sum(exp(x));
  };
  const int line = __LINE__ - 2;
  const auto runWith = [&](const char *settings) {
    setenv("NVTX_INJECTION64_PATH", SOLDER_NVTX_SPY, 1);
    compile(body, {.settings = settings})(Tensor::from({1.0F, 2.0F}, {2}, "cpu"));
    std::exit(0);
  };
  EXPECT_EXIT(runWith("line_info,disk_cache=off"), testing::ExitedWithCode(0),
              "^push solder_exp_sum_0 at .*" + at(line) + " in head\npop\n$");
  EXPECT_EXIT(runWith(""), testing::ExitedWithCode(0), "^$");
}

} // namespace
} // namespace solder
