// Scans and selection. The property test compares their values at large.

#include "test/compiler/api/OnDevices.h"

#include <cmath>

namespace solder {
namespace {

SUITE_ON_DEVICES(Ordering);
using Tuple = std::vector<Tensor>;

TEST_P(Ordering, ACombinerTakesTheEarlierTupleFirst) {
  const auto affine = [](const Tuple &earlier, const Tuple &later) {
    return Tuple{earlier[0] * later[0], earlier[1] * later[0] + later[1]};
  };
  const Tuple given = {full({4}, 10, DType::f32, device), counting({4}) + 1};
  EXPECT_EQ(floats(associative_scan(affine, given)[1]), (Floats{1, 12, 123, 1234}));
  EXPECT_EQ(floats(associative_scan(affine, given, 0, true)[1]), (Floats{4321, 432, 43, 4}));
}

TEST_P(Ordering, ACombinerWorksOnSingleElements) {
  const Tensor x = counting({4});
  const auto wide = [&](const Tuple &a, const Tuple &b) { return Tuple{a[0] + b[0] + x}; };
  EXPECT_REFUSED(associative_scan(wide, {x}), "single elements");
  const auto narrow = [](const Tuple &a, const Tuple &b) { return Tuple{a[0] < b[0]}; };
  EXPECT_THROW(associative_scan(narrow, {x, x}), Error);
}

TEST_P(Ordering, LongScansAreRepeatable) {
  const Tensor terms = sin(counting({200000}));
  auto scan = compile([](Tensor x) { return cumulative_sum(x); });
  const Floats first = floats(scan(terms));
  for (int run = 0; run < 3; ++run)
    EXPECT_EQ(floats(scan(terms)), first);
}

TEST_P(Ordering, NanSortsLastAndZerosAreEqual) {
  const Tensor x = Tensor::from<float>({NAN, 0, -INFINITY, -0.0F, 0, -NAN, INFINITY}, {7}, device);
  EXPECT_EQ(integers(argsort(x)), (Integers{2, 1, 3, 4, 6, 0, 5}));
  EXPECT_EQ(integers(argsort(x, 0, true)), (Integers{0, 5, 6, 1, 3, 4, 2}));
  EXPECT_TRUE(std::signbit(floats(sort(x))[2]));
  const auto [values, indices] = top_k(x, 4);
  EXPECT_EQ(integers(indices), (Integers{0, 5, 6, 1}));
  EXPECT_REFUSED(top_k(x, 8), "top_k");
}

TEST_P(Ordering, NarrowFloatsKeepTheirSignsWithoutFusion) {
  for (const DType dtype : {DType::bf16, DType::f16}) {
    const Tensor x = astype(2 - counting({5}), dtype);
    EXPECT_EQ(floats(compile([](Tensor t) { return sort(t); }, {.settings = "fusion=off"})(x)),
              (Floats{-2, -1, 0, 1, 2}));
  }
}

} // namespace
} // namespace solder
