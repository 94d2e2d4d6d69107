// The rules of arithmetic in docs/trace-format.md, at the inputs where short cuts break them.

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

bool haveEqualBits(float x, float y) {
  return std::isnan(x) ? std::isnan(y) : std::bit_cast<uint32_t>(x) == std::bit_cast<uint32_t>(y);
}

TEST_P(Rounding, AQuotientBySharedDivisorsIsCorrectlyRounded) {
  constexpr int kRows = 512, kColumns = 256;
  std::mt19937 random(1); // NOLINT(*-random-generator-seed)
  Floats divisors = kSpecial, dividends;
  while (divisors.size() < kRows)
    divisors.push_back(std::bit_cast<float>(uint32_t(random())));
  for (float divisor : divisors) {
    dividends.insert(dividends.end(), kSpecial.begin(), kSpecial.end());
    dividends.push_back(FLT_MAX * divisor);
    while (dividends.size() % kColumns < 64)
      dividends.push_back(std::bit_cast<float>(uint32_t(random())));
    // On a tie, and on either side of it.
    while (dividends.size() % kColumns != 0) {
      float tie = (float(random() >> (8 + random() % 24)) + 0.5F) * divisor;
      dividends.insert(dividends.end(),
                       {std::nextafter(tie, 0.0F), tie, std::nextafter(tie, 2 * tie)});
    }
  }
  Tensor x = Tensor::from(dividends, {kRows, kColumns}, device);
  Floats quotients = floats(x / Tensor::from(divisors, {kRows, 1}, device));
  for (size_t i = 0; i < dividends.size(); ++i)
    ASSERT_TRUE(haveEqualBits(quotients[i], dividends[i] / divisors[i / kColumns]))
        << std::hexfloat << dividends[i] << " / " << divisors[i / kColumns] << " gave "
        << quotients[i];
}

/// A divisor whose bits are all ones, or nearly, has the least accurate reciprocal.
TEST_P(Rounding, AQuotientOfOrdinaryNumbersIsCorrectlyRounded) {
  constexpr int kRows = 1024, kColumns = 512;
  std::mt19937 random(2); // NOLINT(*-random-generator-seed)
  auto fromOneToTwo = [&](int randomBits) {
    return std::bit_cast<float>(0x3fffffffU - uint32_t(random() >> (32 - randomBits)));
  };
  Floats divisors, dividends;
  for (int row = 0; row < kRows; ++row)
    divisors.push_back(fromOneToTwo(1 + row % 23));
  for (int i = 0; i < kRows * kColumns; ++i)
    dividends.push_back(fromOneToTwo(i % 2 == 0 ? 23 : 1 + i % 23));
  Floats quotients = floats(Tensor::from(dividends, {kRows, kColumns}, device) /
                            Tensor::from(divisors, {kRows, 1}, device));
  for (size_t i = 0; i < dividends.size(); ++i)
    ASSERT_EQ(quotients[i], dividends[i] / divisors[i / kColumns])
        << std::hexfloat << dividends[i] << " / " << divisors[i / kColumns];
}

TEST_P(Rounding, OnlyFmaContractsAProductAndASum) {
  Tensor x = Tensor::from<float>({1 + 0x1p-12F}, {1}, device);
  EXPECT_EQ(floats(x * x - 1), Floats{0x1p-11F});
  EXPECT_EQ(floats(fma(x, x, -1)), Floats{0x1p-11F + 0x1p-24F});
}

TEST_P(Rounding, AProductThatIsSeenElsewhereJoinsItsSumRounded) {
  Tensor x = Tensor::from<float>({3456789, 3456789}, {2}, device);
  Tensor products = x * Tensor::from<float>({11, -11}, {2}, device);
  EXPECT_EQ(floats(sum(products) + max(products) + min(products)), Floats{0});
}

TEST_P(Rounding, WhatDecidesOnA16BitValueSeesItRounded) {
  Tensor big = astype(Tensor::from<float>({300, 2}, {2}, device), DType::f16) * 300;
  EXPECT_EQ(integers(isinf(big)), (Integers{1, 0}));

  Tensor one = astype(Tensor::from<float>({1, 1}, {2}, device), DType::bf16);
  Tensor nearlyOne = one - astype(Tensor::from<float>({1e-4F, 0}, {2}, device), DType::bf16);
  EXPECT_EQ(integers(nearlyOne == one), (Integers{1, 1}));
  EXPECT_EQ(floats(floor(nearlyOne)), (Floats{1, 1}));
  EXPECT_EQ(integers(astype(nearlyOne, DType::i32)), (Integers{1, 1}));
  EXPECT_EQ(integers(argmax(nearlyOne, 0)), Integers{0});
  EXPECT_EQ(integers(minimum(one, 0.3) == 0.3), (Integers{1, 1}));
  // Arithmetic still sees all of it.
  EXPECT_LT(floats(nearlyOne - one)[0], 0);
}

const std::vector<std::pair<Shape, int>> kVarianceLayouts = {
    {{300, 7}, 1}, {{3, 1000}, 1}, {{2, 70'001}, 1}, {{7, 300}, 0}, {{3000, 33}, 0}};

TEST_P(Rounding, EqualNumbersHaveTheirOwnMeanAndNoVariance) {
  for (const auto &[shape, axis] : kVarianceLayouts) {
    for (float number : {2019.7F, -1e30F, 1e-20F}) {
      Tensor x = Tensor::from(Floats(shape[0] * shape[1], number), shape, device);
      Tensor centred = x - mean(x, {axis}, true);
      EXPECT_EQ(floats(max(var(x, {axis}))), Floats{0}) << number << " in " << shape[axis];
      EXPECT_EQ(floats(max_abs(centred * rsqrt(mean(square(centred), {axis}, true) + 1e-5))),
                Floats{0})
          << number << " in " << shape[axis];
    }
  }
}

TEST_P(Rounding, ALargeMeanCostsAVarianceNoAccuracy) {
  std::mt19937 random(3); // NOLINT(*-random-generator-seed)
  for (const auto &[shape, axis] : kVarianceLayouts) {
    Floats values(shape[0] * shape[1]);
    for (float &value : values)
      value = 1e5F + float(random() % 512) / 128;
    Tensor x = Tensor::from(values, shape, device);
    Tensor exact = var(astype(x, DType::f64) - 1e5, {axis});
    EXPECT_LT(floats(max_abs(var(x, {axis}) / exact - 1))[0], 2e-5) << shape[axis];
  }
}

TEST_P(Rounding, ANumberThatWouldWrapIsRefused) {
  Tensor bytes = Tensor::from<uint8_t>({3, 200}, {2}, device);
  EXPECT_EQ(integers(clip(bytes, -1, 300)), (Integers{3, 200}));
  EXPECT_EQ(integers(bytes < 300), (Integers{1, 1}));
  EXPECT_THROW(bytes + 300, Error);
  EXPECT_THROW(maximum(bytes, 300), Error);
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
