#pragma once

// What the tests of the runtime and the JIT share.

#include "runtime/Call.h"

#include <solder/error.h>

#include <gmock/gmock.h>

#include <algorithm>

/// Expects an `Error` whose message holds `text`.
#define EXPECT_REFUSED(statement, text)                                                            \
  EXPECT_THAT([&] { statement; }, testing::ThrowsMessage<solder::Error>(testing::HasSubstr(text)))

namespace solder::runtime::test {

/// A view that owns its shape and strides.
struct View {
  void *data = nullptr;
  std::vector<int64_t> shape, strides;
  DType dtype = DType::f32;

  operator TensorView() const { // NOLINT(google-explicit-constructor)
    return {data, dtype, int(shape.size()), shape.data(),
            strides.empty() ? nullptr : strides.data()};
  }
};

/// A call's inputs or outputs.
class List {
public:
  List(std::initializer_list<View> given) : owned(given), views(owned.begin(), owned.end()) {}
  List(const List &) = delete;
  operator Views() const { return views; } // NOLINT(google-explicit-constructor)

private:
  std::vector<View> owned;
  std::vector<TensorView> views;
};

/// An array in a device's memory.
template <typename T = float> class Array {
public:
  Array(Device &device, const std::vector<T> &values)
      : device(device), count(values.size()),
        memory(device.allocateLasting(count * sizeof(T), /*zeroed=*/false)) {
    device.upload(data(), values.data(), count * sizeof(T), nullptr);
    device.synchronize(nullptr);
  }
  Array(Device &device, size_t count, T value) : Array(device, std::vector<T>(count, value)) {}

  T *data() const { return static_cast<T *>(memory.get()); }
  std::vector<T> read(Stream stream = nullptr) const {
    std::vector<T> values(count);
    device.download(values.data(), data(), count * sizeof(T), stream);
    return values;
  }

private:
  Device &device;
  size_t count;
  std::shared_ptr<void> memory;
};

/// Runs on each kind of device, and skips where there is no GPU.
class OnEachDevice : public testing::TestWithParam<std::string> {
public:
  static auto names() { return testing::Values("cuda", "cpu", "cuda-sim"); }
  static std::string label(const testing::TestParamInfo<std::string> &info) {
    return info.param == "cuda-sim" ? "sim" : info.param;
  }
  static bool hasGpu() { return Device::present().front() == "cuda:0"; }

protected:
  void SetUp() override {
    if (GetParam() == "cuda" && !hasGpu())
      GTEST_SKIP() << "no GPU";
  }
  static Device &device() { return Device::named(GetParam()); }
};

#define SOLDER_ON_EACH_DEVICE(Suite)                                                               \
  INSTANTIATE_TEST_SUITE_P(Devices, Suite, Suite::names(), Suite::label)

/// How often this thread has called `operator new`.
int64_t heapAllocations();

} // namespace solder::runtime::test
