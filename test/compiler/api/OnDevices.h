#pragma once

#include "test/compiler/Refusal.h"

#include <solder/solder.h>

#include <numeric>

namespace solder {

using Floats = std::vector<float>;
using Integers = std::vector<int64_t>;

/// A test that runs on each device, and is skipped on "cuda" without a GPU.
class OnDevices : public testing::TestWithParam<const char *> {
protected:
  void SetUp() override {
    if (GetParam() == std::string_view("cuda") && Device::present().front().is_host())
      GTEST_SKIP() << "there is no GPU";
    device = GetParam();
  }
  void TearDown() override {
    allow_compiling(true);
    set_allocator({});
  }

  /// 0, 1, 2, ... as f32.
  Tensor counting(const Shape &shape) const {
    Floats values(
        std::accumulate(shape.begin(), shape.end(), int64_t(1), std::multiplies<int64_t>()));
    std::iota(values.begin(), values.end(), 0);
    return Tensor::from(values, shape, device);
  }

  Device device = "cpu";
};

inline Floats floats(const Tensor &tensor) { return tensor.to_vector<float>(); }
inline Integers integers(const Tensor &tensor) { return tensor.to_vector<int64_t>(); }

/// The plans that have been looked for so far, wherever they were found.
inline int64_t plansNeeded() {
  return counter(Counter::compilations) + counter(Counter::memory_hits) +
         counter(Counter::disk_hits);
}

inline std::string nameOfDevice(const testing::TestParamInfo<const char *> &info) {
  return info.param == std::string_view("cuda-sim") ? "sim" : info.param;
}

#define SUITE_ON_DEVICES(Suite)                                                                    \
  class Suite : public OnDevices {};                                                               \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values("cpu", "cuda-sim", "cuda"), nameOfDevice)

} // namespace solder
