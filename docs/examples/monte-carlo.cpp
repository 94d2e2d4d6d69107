// Prices two options on a stock by simulating its paths. No path is ever stored.
//
// Usage: example-monte-carlo [DEVICE]

#include "example.h"

#include <numbers>

using namespace solder;

constexpr int kDates = 16, kRounds = 8;
constexpr double kStrike = 1.05, kRate = 0.03, kVolatility = 0.2; // For a year, from a price of 1.
constexpr double kDrift = kRate - kVolatility * kVolatility / 2;

/// The worth of a call on a price whose logarithm is normal, by Black and Scholes's formula.
double exactCall(double centre, double variance) {
  const auto below = [](double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; };
  const double deviation = std::sqrt(variance), margin = (centre - std::log(kStrike)) / deviation;
  return std::exp(-kRate) *
         (std::exp(centre + variance / 2) * below(margin + deviation) - kStrike * below(margin));
}

void example(Device device) {
  const std::int64_t paths = device.is_host() ? 1 << 13 : 1 << 22;
  // Each call moves the key on, so a CUDA graph that replays it draws anew as well.
  auto simulate = compile([&](Tensor key, Tensor totals) {
    Tensor shocks = random::normal(key, {paths, kDates});
    Tensor moves = kDrift / kDates + kVolatility / std::sqrt(kDates) * shocks;
    // One option pays by the last price, and the other by the geometric mean of all.
    Tensor last = sum(moves, -1), average = mean(cumulative_sum(moves, -1), -1);
    auto worth = [](Tensor logarithm) {
      return reshape(mean(maximum(exp(logarithm) - kStrike, 0)) * std::exp(-kRate), {1});
    };
    assign({{totals, totals + concat({worth(last), worth(average)})}, {key, key + 1}});
  });

  Tensor key = Tensor::from({std::int64_t(2024)}, {}, device);
  Tensor totals = Tensor::from({0.0, 0.0}, {2}, device);
  for (int round = 0; round < kRounds; ++round)
    simulate(key, totals);

  const double variance = kVolatility * kVolatility, n = kDates;
  const std::array exact = {
      exactCall(kDrift, variance),
      exactCall(kDrift * (n + 1) / (2 * n), variance * (n + 1) * (2 * n + 1) / (6 * n * n))};
  const std::vector prices = (totals / kRounds).to_vector<double>();
  // A payoff deviates by less than the volatility.
  const double error = kVolatility / std::sqrt(double(paths) * kRounds);
  for (int i = 0; i < 2; ++i) {
    std::cout << (i == 0 ? "European: " : "Asian: ") << prices[i] << ", exactly " << exact[i]
              << "\n";
    require(std::abs(prices[i] - exact[i]) < 3 * error, "the price");
  }
  require(key.item<std::int64_t>() == 2024 + kRounds, "the key has moved on");
}

int main(int argc, char **argv) { return runExample(argc, argv, example); }
