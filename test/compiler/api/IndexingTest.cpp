// `x[...]`, ranges, and sizes as numbers.

#include "test/compiler/api/OnDevices.h"

#include <cmath>

namespace solder {
namespace {

SUITE_ON_DEVICES(Indexing);

TEST_P(Indexing, PositionsSlicesAndTensors) {
  const Tensor x = counting({3, 2});
  EXPECT_EQ(x[0].shape(), Shape{2});
  EXPECT_EQ(x[-1][0].item<int>(), 4);
  EXPECT_EQ(floats(x[Slice{1}]), (Floats{2, 3, 4, 5}));
  EXPECT_EQ(floats(x[{Slice{{}, {}, -2}, 1}]), (Floats{5, 1}));
  EXPECT_EQ(floats(x[argmax(x, 0)]), (Floats{4, 5, 4, 5}));
  EXPECT_EQ(floats(x[{1, 1 - arange(2)}]), (Floats{3, 2}));
  EXPECT_REFUSED(x[3], "index 3 is out of range for an axis of size 3");
  EXPECT_REFUSED(x[-4], "index -4 is out of range");
  EXPECT_REFUSED(x[0][0][0], "too many");
  EXPECT_EQ(floats(x[{arange(2), 1 - arange(2)}]), (Floats{1, 2}));
  EXPECT_EQ(floats(x[x > 3]), (Floats{4, 5}));
  EXPECT_EQ((counting({2, 3, 4})[{0, Slice{}, arange(2)}].shape()), (Shape{2, 3}));
  EXPECT_REFUSED(x[x[0] > 0], "a mask of shape [2] doesn't fit [3,2]");
  EXPECT_REFUSED(x[0].assign(1), "assign");
}

TEST_P(Indexing, ASizeStaysFreeToVary) {
  int traces = 0;
  const auto ends = compile(
      [&](Tensor x) {
        ++traces;
        return (x[1] + x[-1] + x[x.size(0) - 2]) / std::sqrt(x.size(1)) +
               sum(arange(1, x.size(0), 2));
      },
      {.varying = {{0, 0}}});
  EXPECT_EQ(floats(ends(counting({3, 4})))[0], 9);
  EXPECT_EQ(floats(ends(counting({5, 4})))[0], 20);
  EXPECT_EQ(traces, 1);
  EXPECT_REFUSED(ends(counting({1, 4})), "out of range");
}

TEST_P(Indexing, RangesAreThoseOfPython) {
  EXPECT_EQ(integers(arange(0, 5, 2, DType::i64, device)), (Integers{0, 2, 4}));
  EXPECT_EQ(floats(arange(3, -3, -3, DType::f32, device)), (Floats{3, 0}));
  EXPECT_EQ(integers(arange(-2, 0)), (Integers{-2, -1}));
  EXPECT_EQ(arange(5, 2).size(), 0);
  EXPECT_REFUSED(arange(0, 5, 0), "must not be 0");
  EXPECT_REFUSED(arange(250, 260, 1, DType::u8), "259 overflows u8");
}

} // namespace
} // namespace solder
