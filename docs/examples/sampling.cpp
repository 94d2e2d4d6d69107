// Top-k and top-p sampling. The logits and the chosen tokens never leave the device.
//
// Usage: example-sampling [DEVICE]

#include "example.h"

#include <algorithm>
#include <numeric>
#include <random>

using namespace solder;

constexpr int kBatch = 4, kCandidates = 50;
constexpr double kTemperature = 0.7, kMass = 0.9;

/// The token at which the running sum of the weights passes the share `draw` of their total.
Tensor pick(Tensor weights, Tensor tokens, Tensor draw) {
  Tensor passed = cumulative_sum(weights, -1) > draw * sum(weights, -1, true);
  return take_along_axis(tokens, argmax(passed, -1, true), -1);
}

Tensor sampleTopK(Tensor logits, Tensor draw) {
  auto [best, tokens] = top_k(logits / kTemperature, kCandidates);
  return pick(nn::softmax(best), tokens, draw);
}

Tensor sampleTopP(Tensor logits, Tensor draw) {
  Tensor chances = nn::softmax(logits / kTemperature);
  Tensor sorted = sort(chances, -1, /*descending=*/true), tokens = argsort(chances, -1, true);
  Tensor isKept = cumulative_sum(sorted, -1) - sorted < kMass;
  return pick(where(isKept, sorted, 0), tokens, draw);
}

/// The same by plain loops, among the first `count` tokens that hold the share `mass`.
std::int64_t sampleOnHost(const float *logits, int vocabulary, int count, double mass, float draw) {
  std::vector<int> tokens(vocabulary);
  std::iota(tokens.begin(), tokens.end(), 0);
  std::ranges::sort(tokens, [&](int a, int b) { return logits[a] > logits[b]; });
  std::vector<double> totals(count);
  for (int i = 0; i < count; ++i)
    totals[i] = (i > 0 ? totals[i - 1] : 0) + std::exp(logits[tokens[i]] / kTemperature);
  const double kept = *std::ranges::lower_bound(totals, mass * totals.back());
  return tokens[std::ranges::upper_bound(totals, draw * kept) - totals.begin()];
}

void example(Device device) {
  const int vocabulary = device.is_host() ? 6000 : 128256;
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): the same data on every run.
  std::vector<float> logits(std::size_t(kBatch) * vocabulary), draws = { 0.05F, 0.4F, 0.7F, 0.97F };
  std::ranges::generate(logits, [&] { return std::normal_distribution<float>(0, 3)(random); });
  Tensor scores = Tensor::from(logits, {kBatch, vocabulary}, device);
  Tensor draw = Tensor::from(draws, {kBatch, 1}, device);

  std::vector byCount = compile(sampleTopK)(scores, draw).to_vector<std::int64_t>();
  std::vector byMass = compile(sampleTopP)(scores, draw).to_vector<std::int64_t>();
  for (std::size_t row = 0; row < kBatch; ++row) {
    const float *own = &logits[row * vocabulary];
    require(byCount[row] == sampleOnHost(own, vocabulary, kCandidates, 1, draws[row]), "top-k");
    require(byMass[row] == sampleOnHost(own, vocabulary, vocabulary, kMass, draws[row]), "top-p");
    std::cout << "row " << row << ": top-k " << byCount[row] << ", top-p " << byMass[row] << "\n";
  }
}

int main(int argc, char **argv) { return runExample(argc, argv, example); }
