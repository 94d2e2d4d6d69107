// Products. The property test compares their values at large, and test_products.py the composites'.

#include "test/compiler/api/OnDevices.h"

namespace solder {
namespace {

SUITE_ON_DEVICES(Product);

TEST_P(Product, EachSpellingGivesTheSameMatrix) {
  const Tensor a = counting({2, 3}), b = counting({3, 2});
  const Floats expected = {10, 13, 28, 40};
  EXPECT_EQ(floats(matmul(a, b)), expected);
  EXPECT_EQ(floats(tensordot(a, b, 1)), expected);
  EXPECT_EQ(floats(tensordot(a, b, {{1}, {0}})), expected);
  EXPECT_EQ(floats(vecdot(reshape(a, {2, 1, 3}), matrix_transpose(b))), expected);
  EXPECT_EQ(floats(einsum("ij,jk", a, b)), expected);
  EXPECT_EQ(floats(einsum("ij,jk->ik", {a, b})), expected);
  EXPECT_EQ(floats(nn::linear(a, matrix_transpose(b), counting({2})) - counting({2})), expected);
}

TEST_P(Product, OperandsAreRoundedAndTheSumIsNot) {
  // bf16 holds 256 and 258, but not 257.
  const Tensor ones = full({3}, 1, DType::bf16, device), x = ones + 256;
  EXPECT_EQ(astype(matmul(x, ones), DType::f32).item<float>(), 768);
  const Tensor many = full({257}, 1, DType::bf16, device);
  EXPECT_EQ(astype(matmul(many, many), DType::f32).item<float>(), 257);
}

TEST_P(Product, IntegersWrapAtTheirCommonDType) {
  const Tensor x = full({3}, 100, DType::i8, device);
  EXPECT_EQ(matmul(x, x).item<int>(), int8_t(30000));
  EXPECT_EQ(matmul(x, astype(x, DType::u8)).item<int>(), 30000);
}

TEST_P(Product, OnePlanServesEverySize) {
  int traces = 0;
  const auto product = compile([&](Tensor a, Tensor b) { return ++traces, matmul(a, b); },
                               {.varying = {{0, 0}, {0, 1}, {1, 0}}});
  for (const auto [rows, inner] : {std::pair{2, 5}, {3, 7}, {4, 0}})
    EXPECT_EQ(floats(product(full({rows, inner}, 2.0, DType::f32, device), counting({inner}))),
              Floats(rows, float(inner * (inner - 1))));
  EXPECT_EQ(traces, 1);
  EXPECT_REFUSED(product(counting({2, 5}), counting({6})), "matmul: cannot multiply [2,5] and [6]");
}

TEST_P(Product, ASavedTraceKeepsItsAxes) {
  const Tensor x = counting({2, 2, 2});
  const auto all = compile([](Tensor a) {
    return std::array{tensordot(a, a, {{0, -1}, {1, 0}}), tensordot(a, a, 1), vecdot(a, a, -2),
                      matmul(a, matrix_transpose(a))};
  });
  const std::vector<Tensor> loaded = Function::load(all.save_trace({x}), device).run({x});
  for (size_t i = 0; const Tensor &expected : all(x))
    EXPECT_EQ(floats(loaded[i++]), floats(expected));
}

TEST_P(Product, ABadIndexSpoilsOnlyItsOwnRowOrColumn) {
  const Tensor ones = full({2, 2}, 1.0, DType::f32, device);
  const Tensor indices = Tensor::from<int>({1, 9}, {2}, device), isValid = indices < 2;
  const Tensor isValidRow = reshape(isValid, {2, 1});
  const auto rows = [&] { return matmul(take(counting({2, 2}), indices), ones); };
  const auto columns = [&] { return matmul(ones, take(counting({2, 2}), indices, 1)); };
  EXPECT_EQ(floats(where(isValidRow, rows(), -1)), (Floats{5, 5, -1, -1}));
  EXPECT_EQ(floats(where(isValid, columns(), -1)), (Floats{4, -1, 4, -1}));
  EXPECT_REFUSED(floats(where(isValid, rows(), -1)), "out of range");
  EXPECT_REFUSED(floats(where(isValidRow, columns(), -1)), "out of range");
  // One path discards the row, and the other doesn't.
  const Tensor both = rows();
  EXPECT_REFUSED(floats(where(isValidRow, both, -1) + both), "out of range");
}

TEST(ProductErrors, NameTheCause) {
  const Tensor a = full({2, 3}, 1.0), v = full({3}, 1.0);
  EXPECT_REFUSED(matmul(a, a), "axis 1 of the first must be as long as axis 0 of the second");
  EXPECT_REFUSED(matmul(a, sum(a)), "at least one axis");
  EXPECT_REFUSED(matmul(a, 2), "not numbers");
  EXPECT_REFUSED(matmul(v > 0, v > 0), "bool");
  EXPECT_REFUSED(vecdot(a, full({1}, 1.0)), "cannot multiply [2,3] and [1]");
  EXPECT_REFUSED(vecdot(a, v, -2), "out of range");
  EXPECT_REFUSED(tensordot(a, v), "cannot sum along 2 axes");
  EXPECT_REFUSED(tensordot(a, a, {{0, 1}, {0}}), "cannot pair 2 axes with 1");
  EXPECT_REFUSED(tensordot(a, a, {{0, -2}, {0, 1}}), "named twice");
  EXPECT_REFUSED(matrix_transpose(v), "at least two axes");
  EXPECT_REFUSED(nn::linear(a, v), "[out, in]");
  EXPECT_REFUSED(nn::attention(a, a, a, true), "the mask must be a tensor");
}

} // namespace
} // namespace solder
