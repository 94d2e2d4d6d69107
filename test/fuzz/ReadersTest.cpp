// A quick, seeded taste of what the fuzzers do for minutes.

#include "test/fuzz/Readers.h"
#include "test/property/Random.h"

#include <gtest/gtest.h>

namespace solder::fuzz {
namespace {

using Readers = testing::TestWithParam<std::string>;

TEST_P(Readers, TakeTheirSeedsAndRefuseOrRoundTripDamagedOnes) {
  const Reader &reader = readerNamed(GetParam());
  const std::vector<std::string> seeds = reader.seeds();
  for (const std::string &seed : seeds) {
    EXPECT_TRUE(reader.accepts(seed)) << seed;
    EXPECT_FALSE(reader.accepts(seed.substr(0, seed.size() / 2))) << seed;
  }
  reference::Random random(1);
  for (int round = 0; round < 3000; ++round) {
    std::string bytes = random.pick(seeds);
    const auto anywhere = [&] { return random.between(0, std::ssize(bytes) - 1); };
    const char replacement = random.chance(0.5) ? bytes[anywhere()] : char(random.bits());
    bytes[anywhere()] = replacement;
    EXPECT_NO_THROW(reader.accepts(bytes)) << testing::PrintToString(bytes);
  }
}

INSTANTIATE_TEST_SUITE_P(, Readers, testing::Values("trace", "tensor", "plan"),
                         [](const auto &info) { return info.param; });

} // namespace
} // namespace solder::fuzz
