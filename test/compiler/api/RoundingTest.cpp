// Quantization, for which the GPU has short cuts that must not change a bit.

#include "test/compiler/api/OnDevices.h"

#include <bit>
#include <cfloat>
#include <cmath>
#include <random>

namespace solder {
namespace {

SUITE_ON_DEVICES(Rounding);

const Floats kSpecial = {0.0F,    -0.0F,    1,      -3,      FLT_MAX,  -FLT_MAX,
                         FLT_MIN, 0x1p-149, 0x1p61, 0x1p-61, INFINITY, NAN};

TEST_P(Rounding, AQuotientBySharedDivisorsIsCorrectlyRounded) {
  constexpr int kRows = 512, kColumns = 256;
  std::mt19937 random(1); // NOLINT(*-random-generator-seed)
  Floats divisors = kSpecial, dividends;
  while (divisors.size() < kRows)
    divisors.push_back(std::bit_cast<float>(uint32_t(random())));
  for (float divisor : divisors) {
    dividends.insert(dividends.end(), kSpecial.begin(), kSpecial.end());
    dividends.push_back(FLT_MAX * divisor);
    // On a tie, and on either side of it.
    while (dividends.size() % kColumns != 0) {
      float tie = (float(random() >> (8 + random() % 24)) + 0.5F) * divisor;
      dividends.insert(dividends.end(),
                       {std::nextafter(tie, 0.0F), tie, std::nextafter(tie, 2 * tie)});
    }
  }
  Tensor x = Tensor::from(dividends, {kRows, kColumns}, device);
  Floats rounded = floats(round(x / Tensor::from(divisors, {kRows, 1}, device)));
  for (size_t i = 0; i < dividends.size(); ++i) {
    float exact = std::nearbyint(dividends[i] / divisors[i / kColumns]);
    ASSERT_TRUE(std::isnan(exact)
                    ? std::isnan(rounded[i])
                    : std::bit_cast<uint32_t>(rounded[i]) == std::bit_cast<uint32_t>(exact))
        << std::hexfloat << dividends[i] << " / " << divisors[i / kColumns] << " gave "
        << rounded[i];
  }
}

TEST_P(Rounding, ACastAfterRoundingSaturates) {
  Tensor x = Tensor::from<float>(
      {NAN, -INFINITY, -128.6F, -1.5F, -0.4F, 2.5F, 127.5F, 255.5F, 5e9F}, {9}, device);
  EXPECT_EQ(integers(astype(round(x), DType::i8)),
            (Integers{0, -128, -128, -2, 0, 2, 127, 127, 127}));
  EXPECT_EQ(integers(astype(ceil(x), DType::u8)), (Integers{0, 0, 0, 0, 0, 3, 128, 255, 255}));
  EXPECT_EQ(integers(astype(floor(x), DType::i16)),
            (Integers{0, -32768, -129, -2, -1, 2, 127, 255, 32767}));
  EXPECT_EQ(integers(astype(x, DType::u32)), (Integers{0, 0, 0, 0, 0, 2, 127, 255, UINT32_MAX}));
}

} // namespace
} // namespace solder
