#include "test/compiler/api/OnDevices.h"

#include <cmath>
#include <sstream>

namespace solder {
namespace {

SUITE_ON_DEVICES(Lazy);

auto near(const Floats &values) { return testing::Pointwise(testing::FloatNear(1e-5F), values); }

TEST_P(Lazy, OnlyTheResultIsStored) {
  Tensor x = counting({2, 3});
  int64_t launches = counter(Counter::launches), allocations = counter(Counter::allocations);
  Tensor y = sum((x + 1) * (x - 1), 1);
  EXPECT_FALSE(y.is_stored());
  EXPECT_EQ(counter(Counter::launches), launches);
  EXPECT_EQ(floats(y), (Floats{2, 47}));
  EXPECT_EQ(floats(y), (Floats{2, 47}));
  EXPECT_EQ(counter(Counter::launches), launches + 1);
  EXPECT_EQ(counter(Counter::allocations), allocations + 1);
}

TEST_P(Lazy, SeveralTensorsShareALaunch) {
  Tensor x = counting({4}), twice = x * 2, next = twice + 1, later = twice - 1;
  int64_t launches = counter(Counter::launches);
  eval({twice, next, twice, x});
  EXPECT_EQ(counter(Counter::launches), launches + 1);
  EXPECT_EQ(floats(next), (Floats{1, 3, 5, 7}));
  EXPECT_EQ(floats(later), (Floats{-1, 1, 3, 5}));
}

TEST_P(Lazy, Operators) {
  Tensor x = Tensor::from<int32_t>({-7, 6}, {2}, device);
  std::vector<Tensor> results = {-x,    ~x,    !x,     x + 1,  1 - x,  x * x,  x % 4,
                                 x < 6, x > 6, x <= 6, x >= 6, x == 6, x != 6, x & 3,
                                 x | 1, x ^ 1, x << 1, x >> 1, x && 0, x || 0};
  EXPECT_EQ(integers(concat(results)),
            (Integers{7, -6, 6, -7, 0, 0, -6, 7, 8,  -5, 49, 36, 1,   2,  1,  0, 0, 0, 1, 1,
                      0, 1,  0, 1,  1, 0, 1,  2, -7, 7,  -8, 7,  -14, 12, -4, 3, 0, 0, 1, 1}));
  EXPECT_EQ(floats(x / 2), (Floats{-3.5, 3}));
}

TEST_P(Lazy, NumbersOutOfATensorsRange) {
  Tensor x = Tensor::from<uint8_t>({0, 200}, {2}, device);
  EXPECT_EQ(integers(concat({x<300, x> - 1, clip(x, -5, 256), x % 300})),
            (Integers{1, 1, 1, 1, 0, 200, 0, 200}));
}

TEST_P(Lazy, ViewsAndGathers) {
  Tensor x = counting({2, 3});
  EXPECT_EQ(floats(flip(permute_dims(x, {1, 0}), 0)), (Floats{2, 5, 1, 4, 0, 3}));
  EXPECT_EQ(floats(pad(slice(reshape(x, {-1}), 0, 1, {}, 2), 0, 1, 2, 9)),
            (Floats{9, 1, 3, 5, 9, 9}));
  EXPECT_EQ(floats(take(x, 1 - arange(3), 1)), (Floats{1, 0, 2, 4, 3, 5}));
  EXPECT_EQ(floats(take_along_axis(x, argmax(x, 1, true)) + full({1}, 0.5)), (Floats{2.5, 5.5}));
}

TEST_P(Lazy, EmptyAxesAndNoAxes) {
  Tensor empty = counting({1, 0}), x = counting({2}) + 3;
  EXPECT_THAT(
      floats(concat({sum(empty, 1), prod(empty, 1), mean(empty, 1), var(empty, 1),
                     logsumexp(empty, 1), any(empty, 1), all(empty, 1)})),
      testing::Pointwise(testing::NanSensitiveFloatEq(), Floats{0, 1, NAN, NAN, -INFINITY, 0, 1}));
  EXPECT_EQ(floats(concat({sum(x, Integers()), reshape(empty, {0}), var(x, Integers())})),
            (Floats{3, 4, 0, 0}));
  EXPECT_EQ(max(take(x, -1)).item<float>(), 4);
  EXPECT_EQ(floats(pad(empty, 1, 1, 1, 7)), (Floats{7, 7}));
}

TEST_P(Lazy, WideUnsignedIntegers) {
  Tensor x = Tensor::from<uint64_t>({UINT64_MAX, 3}, {2}, device);
  EXPECT_EQ(concat({x >> 63, x % 10, x > -1, x == UINT64_MAX, maximum(x, 4)}).to_vector<uint64_t>(),
            (std::vector<uint64_t>{1, 0, 5, 3, 1, 1, 1, 0, UINT64_MAX, 4}));
  EXPECT_EQ(floats(x * 1.0), (Floats{0x1p64, 3}));
  EXPECT_EQ(sum(astype(x, DType::u32)).item<int64_t>(), int64_t(UINT32_MAX) + 3);
}

TEST_P(Lazy, OpsOnNumbersStayWeak) {
  Tensor root = sqrt(Tensor(2)), x = counting({2});
  eval(root);
  EXPECT_EQ((x * root).dtype(), DType::f32);
  EXPECT_DOUBLE_EQ(max(astype(x, DType::f64) * root).item<double>(), std::sqrt(2.0));
  for (int i = 0; i < 100; ++i) // More numbers than become kernel parameters.
    x = x + i;
  EXPECT_EQ(floats(x), (Floats{4950, 4951}));
}

TEST_P(Lazy, Composites) {
  Tensor x = Tensor::from({-1.0F, 1.0F}, {2}, device);
  EXPECT_THAT(floats(concat({nn::relu(x), nn::silu(x), nn::gelu(x)})),
              near({0, 1, -0.268941, 0.731059, -0.158655, 0.841345}));
  EXPECT_THAT(floats(nn::softmax(x)), near({0.119203, 0.880797}));
  EXPECT_THAT(floats(nn::log_softmax(x)), near({-2.126928, -0.126928}));
  EXPECT_THAT(floats(nn::layer_norm(x * 3 + 5, 2, x, 7)), near({-2.5, 2.5}));
  EXPECT_THAT(floats(nn::rms_norm(x * 3, x, 7)), near({0.75, 0.75}));
  EXPECT_EQ(var(x, {}, false, 1).item<float>(), 2);
}

TEST_P(Lazy, ErrorsComeFromTheCallThatCausedThem) {
  Tensor x = counting({4, 3});
  EXPECT_REFUSED(x + counting({5}), "add: cannot broadcast [4,3] with [5]");
  EXPECT_REFUSED(x + Tensor(), "refers to nothing");
  EXPECT_REFUSED(x.item<float>(), "12 elements");
  EXPECT_REFUSED(Tensor::from({1, 2, 3}, {2, 2}, device),
                 "i32[2,2] has 4 elements, but the data has 3");
  EXPECT_REFUSED(Tensor::empty({-1}, DType::f32, device), "must not be negative");
  EXPECT_REFUSED(x * Tensor::from({1}, {}, device == "cpu" ? "cuda-sim" : "cpu"),
                 "move one with Tensor::to");
  EXPECT_REFUSED(floats(take(x, arange(2) * 4)), "out of range");
  EXPECT_EQ(sum(x).item<int>(), 66);
}

TEST_P(Lazy, OtherNumbersAndSizesReuseThePlan) {
  auto last = [&](int size, double scale) {
    return floats(abs(counting({size}) * scale - 3)).back();
  };
  EXPECT_EQ(last(64, 2), 123);
  int64_t plans = plansNeeded();
  EXPECT_EQ(last(64, 0.5), 28.5);
  EXPECT_EQ(plansNeeded(), plans);
  for (int size = 68; size < 200; size += 4)
    EXPECT_EQ(last(size, size), (size - 1) * size - 3);
  EXPECT_LE(plansNeeded(), plans + 2);
}

TEST_P(Lazy, ASizeOfOneStillBroadcastsOnceSizesVary) {
  auto total = [&](int a, int b) {
    return sum(counting({a}) + slice(counting({b}), 0, 1)).item<int>();
  };
  EXPECT_EQ(total(3, 4), 9);
  EXPECT_EQ(total(4, 5), 16);
  EXPECT_EQ(total(4, 2), 10);
  EXPECT_EQ(total(1, 5), 10);
}

TEST_P(Lazy, OpsThatLookAlikeKeepTheirOwnShapesAndAttributes) {
  Tensor x = counting({1});
  Tensor plus = 1 / pad(x, 0, 1, 0, 0.0), minus = 1 / pad(x, 0, 1, 0, -0.0);
  EXPECT_EQ(floats(plus)[0], INFINITY);
  EXPECT_EQ(floats(minus)[0], -INFINITY);
  // Far more than can be shared at once.
  std::vector<Tensor> padded;
  for (int after = 0; after < 1000; ++after)
    padded.push_back(pad(x, 0, 0, after) + 1);
  for (int after = 0; after < 1000; ++after)
    EXPECT_EQ(padded[after].size(), after + 1);
}

TEST_P(Lazy, ADeadBufferIsReused) {
  Tensor x = counting({4});
  void *memory = x.data();
  x = x * 2;
  EXPECT_EQ(x.data(), memory);

  Tensor kept = x, reader = x + 1;
  x = x * 2;
  EXPECT_NE(x.data(), memory);
  kept = kept * 2;
  EXPECT_NE(kept.data(), memory);
  EXPECT_EQ(floats(reader), (Floats{1, 3, 5, 7}));
  EXPECT_EQ(floats(x), (Floats{0, 4, 8, 12}));
}

TEST_P(Lazy, ABufferWithABorrowedTwinIsNotTakenForDead) {
  Tensor x = counting({3});
  Tensor twice = x + Tensor::borrow(x.data(), DType::f32, {3}, device);
  EXPECT_EQ(floats(twice), (Floats{0, 2, 4}));
  EXPECT_EQ(floats(x), (Floats{0, 1, 2}));
}

TEST_P(Lazy, IntegersCompareRightlyWithAHugeNumber) {
  Tensor x = Tensor::from<int64_t>({INT64_MAX - (1 << 30)}, {1}, device);
  EXPECT_TRUE((x < (uint64_t(1) << 63)).item<bool>());
}

TEST_P(Lazy, ALongChainIsBuiltSavedAndDropped) {
  int64_t inUse = counter(Counter::bytes_in_use);
  Tensor x = counting({4});
  for (int i = 0; i < 150000; ++i)
    x = exp(x + x);
  EXPECT_EQ(x.shape(), Shape{4});
  if (device == "cpu") {
    EXPECT_THAT(save_trace(x), testing::HasSubstr("\"v299999\""));
  }
  x = Tensor();
  EXPECT_EQ(counter(Counter::bytes_in_use), inUse);
}

TEST_P(Lazy, ReadingConvertsAsAstypeDoes) {
  Tensor x = Tensor::from<float>({0.1F, -65519, 65520, 3e-8F, 1.00390625F, -INFINITY, 3.4e38F, 0},
                                 {8}, device);
  for (DType dtype : {DType::f16, DType::bf16, DType::i16, DType::u16}) {
    std::array<uint16_t, 8> onHost, onDevice;
    x.to_bytes(onHost.data(), sizeof onHost, dtype);
    astype(x, dtype).to_bytes(onDevice.data(), sizeof onDevice, dtype);
    EXPECT_EQ(onHost, onDevice) << dtype;
  }
  EXPECT_EQ(floats(astype(x, DType::f16)), (Floats{0.0999755859375, -65504, INFINITY, 0x1p-24,
                                                   1.00390625, -INFINITY, INFINITY, 0}));
  EXPECT_EQ(Tensor::from(std::vector{true, false}, {2}, device).to("cpu").to_vector<bool>(),
            (std::vector{true, false}));
}

TEST_P(Lazy, Printing) {
  std::ostringstream text;
  text << counting({2, 20});
  EXPECT_EQ(text.str(),
            "[[0, 1, 2, ..., 17, 18, 19],\n [20, 21, 22, ..., 37, 38, 39]] f32[2,20] on " +
                device.name());
}

TEST_P(Lazy, ASavedTraceLoadsAsAFunction) {
  Tensor x = counting({3});
  Function loaded = Function::load(save_trace(sum(x * x + 0.5)), device);
  EXPECT_EQ(loaded.run(x + 1)[0].item<float>(), 15.5);
}

TEST(LargeTensors, MoreThan2To32Elements) {
  if (Device::present().front().is_host())
    GTEST_SKIP() << "there is no GPU";
  constexpr int64_t kCount = (int64_t(1) << 32) + 1000003, kPeak = kCount - 5;
  Tensor x = astype(arange(kCount, DType::i64, "cuda") % 7, DType::u8);
  x.view(0, kPeak, kPeak + 1).assign(100);
  Tensor y = x * 2 + 1;
  eval(y);
  for (int64_t at : {int64_t(3), int64_t(1) << 31, int64_t(1) << 32, kCount - 1})
    EXPECT_EQ(y.view(0, at, at + 1).item<int>(), at % 7 * 2 + 1);
  int64_t sumOfX = kCount / 7 * 21 + kCount % 7 * (kCount % 7 - 1) / 2 - kPeak % 7 + 100;
  EXPECT_EQ(sum(y).item<int64_t>(), 2 * sumOfX + kCount);
  EXPECT_EQ(argmax(y, 0).item<int64_t>(), kPeak);
}

} // namespace
} // namespace solder
