#pragma once

#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <random>
#include <vector>

namespace solder::reference {

/// Draws that are the same with every standard library, so that a seed names one case everywhere.
class Random {
public:
  explicit Random(uint64_t seed) : engine(seed) {}

  uint64_t bits() { return engine(); }
  /// Both ends included.
  int64_t between(int64_t low, int64_t high) { return low + int64_t(bits() % (high - low + 1)); }
  double uniform() { return double(bits() >> 11) * 0x1p-53; }
  bool chance(double probability) { return uniform() < probability; }

  template <typename Range> auto pick(const Range &items) {
    return *(std::begin(items) + between(0, std::ssize(items) - 1));
  }
  template <typename T> T pick(std::initializer_list<T> items) {
    return pick<decltype(items)>(items);
  }

  std::vector<int> permutation(int count) {
    std::vector<int> order;
    for (int next = 0; next < count; ++next)
      order.insert(order.begin() + between(0, next), next);
    return order;
  }

private:
  std::mt19937_64 engine;
};

} // namespace solder::reference
