#include "test/compiler/api/OnDevices.h"

namespace solder {
namespace {

SUITE_ON_DEVICES(Assign);

TEST_P(Assign, AnUpdateInPlaceCopiesNothing) {
  Tensor x = counting({4}), alias = x, total = Tensor::empty({}, DType::f32, device);
  int64_t allocations = counter(Counter::allocations);
  x.assign(x * 2 + 1);
  EXPECT_EQ(counter(Counter::allocations), allocations);
  Tensor next = x - 1;
  assign({{x, next}, {total, sum(next)}});
  EXPECT_EQ(floats(alias), (Floats{0, 2, 4, 6}));
  EXPECT_EQ(total.item<float>(), 12);
  x.assign(0);
  EXPECT_EQ(floats(next), (Floats{0, 2, 4, 6}));
}

TEST_P(Assign, IntoSlices) {
  Tensor x = full({3, 4}, 0, DType::f32, device);
  x.view(0, 1).view(1, {}, {}, 2).assign(counting({2}) + 1);
  x.view(1, -1).assign(7);
  x.view(1, 2, 2).assign(9);
  EXPECT_EQ(floats(x), (Floats{0, 0, 0, 7, 1, 0, 2, 7, 1, 0, 2, 7}));
}

TEST_P(Assign, AllReadsComeFirst) {
  constexpr int kSize = 5000;
  Tensor x = counting({kSize}), y = counting({kSize}) * 2;
  x.view(0, 1).assign(slice(x, 0, 0, -1));
  assign({{x, y}, {y, flip(x)}});
  Floats xs = floats(x), ys = floats(y);
  for (int i = 0; i < kSize; ++i) {
    ASSERT_EQ(xs[i], 2 * i);
    ASSERT_EQ(ys[i], std::max(kSize - 2 - i, 0));
  }
}

TEST_P(Assign, PendingTensorsKeepTheOldValues) {
  Tensor x = counting({4});
  Tensor tail = Tensor::borrow(static_cast<float *>(x.data()) + 3, DType::f32, {2}, {-1}, device);
  Tensor shared = x * 10, fromTail = tail + 0, sliced = slice(x, 0, 2);
  x.assign(shared + 1);
  EXPECT_EQ(floats(shared), (Floats{0, 10, 20, 30}));
  EXPECT_EQ(floats(fromTail), (Floats{3, 2}));
  EXPECT_EQ(floats(sliced), (Floats{2, 3}));
  EXPECT_EQ(floats(tail), (Floats{31, 21}));
}

TEST_P(Assign, SoDoThoseRecordedBeforeTheTargetWasStored) {
  Tensor x = counting({3}) + 1, square = x * x;
  eval(x);
  compile([](Tensor t) { return -t; }).run({x}, {x});
  EXPECT_EQ(floats(square), (Floats{1, 4, 9}));
  EXPECT_EQ(floats(x), (Floats{-1, -2, -3}));
}

TEST_P(Assign, OverlappingReadsShareOneCopy) {
  Tensor x = reshape(counting({64 * 8}), {64, 8});
  std::vector<Tensor> columns;
  for (int column = 0; column < 7; ++column)
    columns.push_back(x.view(1, column, column + 1) + 0);
  Tensor unrelated = counting({100}) + 1;
  int64_t allocations = counter(Counter::allocations);
  x.assign(-1);
  EXPECT_EQ(counter(Counter::allocations), allocations + 1);
  for (int column = 0; column < 7; ++column)
    EXPECT_EQ(floats(columns[column])[63], 63 * 8 + column);
}

TEST_P(Assign, AValueDoesNotDependOnTheBorrowedMemoryThatItWasCopiedTo) {
  Tensor memory = counting({3}), y = counting({3}) * 2, z = y + 1;
  Tensor::borrow(memory.data(), DType::f32, {3}, device).assign(y);
  Stream::current(device).synchronize();
  EXPECT_EQ(floats(memory), (Floats{0, 2, 4}));
  int64_t allocations = counter(Counter::allocations);
  memory.assign(9);
  EXPECT_EQ(counter(Counter::allocations), allocations) << "something still reads that memory";
  EXPECT_EQ(floats(z), (Floats{1, 3, 5}));
}

TEST_P(Assign, ABadIndexSpoilsOnlyItsOwnValue) {
  Tensor x = counting({3}), next = x + 1, picked = counting({1});
  auto update = [&] {
    assign({{x, next}, {picked, take(x, Tensor::from<int64_t>({3}, {1}, device), 0)}});
    Stream::current(device).synchronize();
  };
  EXPECT_REFUSED(update(), "out of range");
  EXPECT_EQ(floats(next), (Floats{1, 2, 3}));
}

TEST_P(Assign, OtherNumbersAndSizesReuseThePlan) {
  Tensor x = counting({64});
  auto step = [&](int n) {
    x.view(0, 0, n).assign(n);
    x.assign(x * (1 - Tensor(n / 16.0)));
  };
  step(3);
  step(5);
  int64_t plans = plansNeeded();
  step(7);
  EXPECT_EQ(plansNeeded(), plans);
  EXPECT_EQ(floats(x)[6], 7 * (1 - 7 / 16.0));
}

TEST_P(Assign, AWriteThatNothingWouldSeeIsRefused) {
  Tensor x = counting({4});
  Function negate = compile([](Tensor t) { return -t; });
  EXPECT_REFUSED(slice(x, 0, 1).assign(5), "Tensor::view");
  EXPECT_REFUSED(reshape(x, {2, 2}).view(0, 1).view(1, 1).assign(5), "Tensor::view");
  EXPECT_REFUSED(assign({{x, 1}, {flip(x), 5}}), "Tensor::view");
  EXPECT_REFUSED(negate.run({x}, {flip(x)}), "Tensor::view");
  EXPECT_REFUSED(negate.run(x, flip(x)), "Tensor::view");
  EXPECT_EQ(floats(x), (Floats{0, 1, 2, 3}));

  Tensor part = slice(x, 0, 2), flipped = flip(x);
  part.assign(5);
  negate.run(x, flipped);
  EXPECT_EQ(floats(part), (Floats{5, 5}));
  EXPECT_EQ(floats(flipped), (Floats{0, -1, -2, -3}));
}

TEST_P(Assign, ReadOnlyMemoryIsNeverWritten) {
  Tensor x = counting({4}), locked = x.read_only();
  EXPECT_REFUSED(locked.assign(1), "read-only");
  EXPECT_REFUSED(locked.view(0, 1).assign(1), "read-only");
  EXPECT_REFUSED(compile([](Tensor t) { return -t; }).run({x}, {locked}), "read-only");
  EXPECT_REFUSED(locked.to_dlpack(), "read-only");
  EXPECT_FALSE(locked.copy().is_read_only());

  const void *memory = x.data();
  x = Tensor();
  Tensor sole = std::move(locked) + 1;
  EXPECT_NE(sole.data(), memory);
  EXPECT_EQ(floats(sole), (Floats{1, 2, 3, 4}));
}

TEST_P(Assign, ACopyKeepsItsElementsWhateverTheStrides) {
  using Strides = std::vector<int64_t>;
  for (const Strides &strides : {Strides{2, 1}, {1, 2}, {0, 1}, {4, 1}, {3, -2}}) {
    Tensor memory = counting({8});
    Tensor x = Tensor::borrow(static_cast<float *>(memory.data()) + 2, DType::f32, {2, 2}, strides,
                              device);
    Floats expected = floats(x);
    Tensor copied = x.copy();
    memory.assign(-1);
    EXPECT_EQ(floats(copied), expected);
    EXPECT_EQ(copied.is_read_only(), strides[0] == 0);
  }
}

TEST_P(Assign, ANumberMustFitItsTarget) {
  Tensor bytes = full({2}, 0, DType::u8, device);
  bytes.assign(255);
  EXPECT_REFUSED(bytes.assign(256), "assign: the number 256 overflows u8");
  EXPECT_REFUSED(bytes.assign(-1.5), "overflows u8");
  EXPECT_EQ(integers(bytes), (Integers{255, 255}));
}

TEST_P(Assign, ARefusalChangesNothing) {
  Tensor x = counting({3});
  EXPECT_REFUSED(x.assign(arange(3)), "the target is f32 and the value i64");
  EXPECT_REFUSED(x.assign(counting({2})), "assign: broadcast_to: cannot broadcast [2] to [3]");
  EXPECT_THROW(assign({{x, 1}, {x.view(0, 1), 2}}), Error);
  EXPECT_THROW(Tensor::borrow(x.data(), DType::f32, {3}, {0}, device).assign(x), Error);
  EXPECT_EQ(floats(x), (Floats{0, 1, 2}));
}

} // namespace
} // namespace solder
