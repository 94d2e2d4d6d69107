#include <solder/solder.h>

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstring>

namespace solder {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kLeastNormal = std::numeric_limits<float>::min();

template <typename T> Tensor onCpu(const std::vector<T> &values) {
  return Tensor::from(values, {std::ssize(values)}, "cpu");
}

/// About a million floats of both signs and every exponent, with the special values.
const std::vector<float> &samples() {
  static const std::vector<float> values = [] {
    std::vector<float> all = {0, -0.0F, 1, -1, kInfinity, -kInfinity, 88.72283F, 88.72284F, -87.3F};
    for (uint64_t bits = 1; bits <= UINT32_MAX; bits += 4099)
      all.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
    return all;
  }();
  return values;
}

double errorInUlp(float got, double exact) {
  const auto rounded = static_cast<float>(exact);
  if (got == rounded || (std::isnan(got) && std::isnan(exact)))
    return std::isfinite(got) && std::fabs(got) >= kLeastNormal
               ? std::fabs(got - exact) / std::ldexp(1.0, std::ilogb(exact) - 23)
               : 0;
  if (!std::isfinite(got) || !std::isfinite(rounded))
    return kInfinity;
  // A subnormal result may be flushed.
  if (std::fabs(exact) < kLeastNormal)
    return std::fabs(got) <= kLeastNormal ? 0 : kInfinity;
  return std::fabs(got - exact) / std::ldexp(1.0, std::ilogb(exact) - 23);
}

struct MathCase {
  const char *name;
  Tensor (*op)(Tensor);
  double (*exact)(double);
  double ulp;
};

class CpuMath : public testing::TestWithParam<MathCase> {};

TEST_P(CpuMath, IsWithinAFewUlp) {
  const std::vector<float> results = GetParam().op(onCpu(samples())).to_vector<float>();
  double worst = 0;
  for (size_t i = 0; i < results.size(); ++i) {
    const double error = errorInUlp(results[i], GetParam().exact(samples()[i]));
    ASSERT_LE(error, GetParam().ulp) << "at " << samples()[i] << " it gives " << results[i];
    worst = std::max(worst, error);
  }
  std::printf("%s: %.2f ULP\n", GetParam().name, worst);
}

TEST_P(CpuMath, GivesAScalarTheBitsOfAVector) {
  const std::vector<float> values(40, 0.7391F);
  EXPECT_EQ(GetParam().op(onCpu(std::vector{values[0]})).item<float>(),
            GetParam().op(onCpu(values)).to_vector<float>().back());
}

INSTANTIATE_TEST_SUITE_P(
    Functions, CpuMath,
    testing::Values(MathCase{"exp", exp, std::exp, 2}, MathCase{"expm1", expm1, std::expm1, 4},
                    MathCase{"log", log, std::log, 2}, MathCase{"log2", log2, std::log2, 3},
                    MathCase{"log1p", log1p, std::log1p, 4}, MathCase{"sin", sin, std::sin, 4},
                    MathCase{"cos", cos, std::cos, 4}, MathCase{"tan", tan, std::tan, 4},
                    MathCase{"tanh", tanh, std::tanh, 6}, MathCase{"erf", erf, std::erf, 3},
                    MathCase{"rsqrt", rsqrt, [](double x) { return 1 / std::sqrt(x); }, 2}),
    [](const auto &info) { return info.param.name; });

TEST(CpuCasts, RoundToBf16ExactlyWithSubnormalsToo) {
  const std::vector<float> results = astype(onCpu(samples()), DType::bf16).to_vector<float>();
  for (size_t i = 0; i < results.size(); ++i) {
    const float x = samples()[i];
    if (std::isnan(x)) {
      ASSERT_TRUE(std::isnan(results[i]));
    } else if (std::isfinite(x) && x != 0) {
      const double unit = std::ldexp(1.0, std::max(std::ilogb(x), -126) - 7);
      ASSERT_EQ(results[i], static_cast<float>(std::nearbyint(x / unit) * unit)) << x;
    }
  }
}

TEST(CpuCasts, DivideSubnormalBf16s) {
  const Tensor x = astype(onCpu(std::vector(40, 0x1p-130F)), DType::bf16);
  const Tensor y = astype(onCpu(std::vector(40, 0x1p-131F)), DType::bf16);
  eval({x, y});
  const Tensor quotient = x / y;
  eval(quotient);
  EXPECT_EQ(quotient.to_vector<float>(), std::vector(40, 2.0F));
}

} // namespace
} // namespace solder
