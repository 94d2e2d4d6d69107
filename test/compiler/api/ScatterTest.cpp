#include "test/compiler/api/OnDevices.h"

namespace solder {
namespace {

class Scatters : public OnDevices {
protected:
  Tensor positions(const Integers &values) const {
    return Tensor::from(values, {std::ssize(values)}, device);
  }
};
INSTANTIATE_TEST_SUITE_P(, Scatters, testing::Values("cpu", "cuda-sim", "cuda"), nameOfDevice);

TEST_P(Scatters, RepeatedPositionsCombineAndTheLastOneSets) {
  const Tensor x = counting({3}), where = positions({2, 0, -1}), updates = counting({3}) + 3;
  EXPECT_EQ(floats(x.at({where}).set(updates)), (Floats{4, 1, 5}));
  EXPECT_EQ(floats(x.at({where}).add(updates)), (Floats{4, 1, 10}));
  EXPECT_EQ(floats(x.at({where}).multiply(updates)), (Floats{0, 1, 30}));
  EXPECT_EQ(floats(x.at({where}).min(updates - 4)), (Floats{0, 1, -1}));
  EXPECT_EQ(floats(x.at({where}).max(updates)), (Floats{4, 1, 5}));
  EXPECT_EQ(floats(x), (Floats{0, 1, 2}));
}

TEST_P(Scatters, AFunctionWritesToWhatItCapturedAndWasGiven) {
  Tensor cache = full({4, 2}, 0, DType::f32, device),
         position = Tensor::from<int64_t>({1}, {}, device);
  eval(cache);
  const void *memory = cache.data();
  auto append = compile([&](Tensor row, Tensor next) {
    cache.assign(cache.at({next}).set(row * 2));
    next.assign(next + 1);
    return sum(cache);
  });
  EXPECT_EQ(append(counting({2}), position).item<float>(), 2);
  EXPECT_EQ(append(counting({2}) + 5, position).item<float>(), 24);
  EXPECT_EQ(floats(cache), (Floats{0, 0, 0, 2, 10, 12, 0, 0}));
  EXPECT_EQ(position.item<int64_t>(), 3);
  EXPECT_EQ(cache.data(), memory);
}

TEST_P(Scatters, AFunctionThatWritesSeesOldValuesAndSparesPendingOnes) {
  Tensor x = counting({64}), pending = x + 1;
  auto swap =
      compile([](Tensor t, Tensor pair) { t.assign(t.at({pair}).set(take(t, flip(pair), 0))); });
  swap(x, positions({0, 63}));
  EXPECT_EQ(floats(x).front(), 63);
  EXPECT_EQ(floats(x).back(), 0);
  EXPECT_EQ(floats(pending).front(), 1);
}

TEST_P(Scatters, AFunctionWritesOnlyToMemoryThatItMay) {
  auto clear = compile([](Tensor t) { t.assign(0); });
  const Tensor x = counting({4});
  EXPECT_REFUSED(clear(x.read_only()), "read-only");
  EXPECT_THROW(compile([](Tensor t) { (t + 1).assign(0); })(x), Error);
  EXPECT_EQ(floats(x), (Floats{0, 1, 2, 3}));
}

TEST_P(Scatters, ADeadTensorIsUpdatedWhereItLies) {
  Tensor x = counting({1024});
  const void *memory = x.data();
  x = x.at({positions({5})}).add(1);
  EXPECT_EQ(x.data(), memory);

  const Tensor alive = x;
  x = x.at({positions({5})}).add(1);
  EXPECT_NE(x.data(), memory);
  EXPECT_EQ(floats(alive)[5], 6);
  EXPECT_EQ(floats(x)[5], 7);
}

TEST_P(Scatters, ABadIndexIsReportedAndWritesNothing) {
  for (const Integers &bad : {Integers{4}, {-5}, {4, 7, INT64_MIN}, Integers(5000, 1L << 32)}) {
    Tensor memory = counting({12}), x = memory.view(0, 4, 8);
    const auto update = [&] {
      x.assign(x.at({positions(bad)}).add(100));
      Stream::current(device).synchronize();
    };
    EXPECT_REFUSED(update(), "out of range");
    EXPECT_EQ(floats(memory), floats(counting({12})));
  }
}

TEST_P(Scatters, SumsAreRepeatable) {
  const Tensor terms = sin(counting({20000})), bins = arange(20000) * 7919 % 13;
  auto total = compile([](Tensor where, Tensor weights) { return bincount(where, 13, weights); });
  const Floats first = floats(total(bins + positions({0}), terms));
  for (int run = 0; run < 3; ++run)
    EXPECT_EQ(floats(total(bins + positions({0}), terms)), first);
}

TEST_P(Scatters, RefusalsNameTheirCause) {
  const Tensor x = counting({3, 2});
  EXPECT_REFUSED(x.at({x}).set(1), "integer");
  EXPECT_REFUSED(x.at({positions({0, 1})}).set(counting({3})), "[3]");
  EXPECT_REFUSED(scatter_at(x, {positions({0})}, 1, 0, "mean"), "mean");
}

} // namespace
} // namespace solder
