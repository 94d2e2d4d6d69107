// How the array API standard's functions are spelled in C++. test_array_api.py checks their values.

#include "test/compiler/api/OnDevices.h"

#include <solder/array_api.h>

#include <cmath>

// As a user's program has it, beside the C library's names.
using namespace solder;

namespace {

SUITE_ON_DEVICES(ArrayApi);

TEST_P(ArrayApi, OverloadsAreToldApart) {
  const Tensor x = counting({2, 3});
  EXPECT_EQ(arange(0, 6, 2).dtype(), DType::i64);
  EXPECT_EQ(arange(0, x.size(1)).dtype(), DType::i64);
  EXPECT_EQ(floats(arange(0, 1, 0.25, std::nullopt, device)), (Floats{0, 0.25, 0.5, 0.75}));
  EXPECT_EQ(floats(clip(x[1], 4)), (Floats{4, 4, 5}));
  EXPECT_EQ(floats(clip(x[1], std::nullopt, 4)), (Floats{3, 4, 4}));
  EXPECT_EQ(floats(clip(x[0], 1, 1.5)), (Floats{1, 1, 1.5}));
  EXPECT_EQ(argmax(x).item<int>(), 5);
  EXPECT_EQ(integers(argmax(x, 1)), (Integers{2, 2}));
  EXPECT_EQ(argmin(x, std::nullopt, true).shape(), (Shape{1, 1}));
  EXPECT_EQ(argmax(matrix_transpose(x) == 1).item<int>(), 2);
  EXPECT_EQ(argmin(x[1][1]).item<int>(), 0);
  EXPECT_EQ(take(x, 4, std::nullopt).item<float>(), 4);
  EXPECT_EQ(sum(x, 0, DType::f64).dtype(), DType::f64);
  EXPECT_EQ(concat({x, x[0]}, std::nullopt).shape(), Shape{9});
  EXPECT_EQ(floats(solder::std(x, 0)), (Floats{1.5, 1.5, 1.5}));
  EXPECT_EQ(hypot(x[1][0], 4).item<float>(), hypot(3.0, 4.0));
  EXPECT_EQ(result_type({x, DType::i64, 0.5}), DType::f32);
  EXPECT_TRUE(std::isnan(full({}, solder::nan).item<float>()));
}

TEST_P(ArrayApi, ResultsAreValues) {
  const Tensor x = counting({2});
  const std::vector<Tensor> results = {positive(x), real(x), diff(x, 0, 0), x[Slice{}], squeeze(x)};
  x.assign(7);
  for (const Tensor &result : results)
    EXPECT_EQ(floats(result), (Floats{0, 1}));
}

TEST_P(ArrayApi, SizesStayFreeToVary) {
  int traces = 0;
  const auto f = compile(
      [&](Tensor x) {
        ++traces;
        const Tensor square = tril(ones_like(x) + expand_dims(x, 1)) + eye(x.size(0));
        const Tensor kept = x.at({x > 1}).set(0);
        return sum(square) + sum(diff(repeat(x, 2))) + sum(stack({kept, kept})) + argmax(square);
      },
      {.varying = {{0, 0}}});
  EXPECT_EQ(f(counting({2})).item<int>(), 7 + 1 + 2 + 3);
  EXPECT_EQ(f(counting({3})).item<int>(), 17 + 2 + 2 + 8);
  EXPECT_EQ(traces, 1);
}

TEST_P(ArrayApi, AShapeThatDependsOnDataIsRefusedWhenCompiling) {
  const Tensor x = floor(counting({5}) / 2);
  const auto [values, counts] = unique_counts(x);
  EXPECT_EQ(floats(values), (Floats{0, 1, 2}));
  EXPECT_EQ(integers(counts), (Integers{2, 2, 1}));
  EXPECT_REFUSED(compile([&](Tensor y) { return y + sum(nonzero(x)[0]); })(x),
                 "nonzero: the result's shape depends on the elements");
}

} // namespace
