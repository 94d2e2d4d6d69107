// What only large tensors show: several threads, split reductions, tiles and streamed writes.

#include <solder/solder.h>

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <random>

namespace solder {
namespace {

std::vector<float> noise(int64_t count) {
  std::minstd_rand random(count);
  std::vector<float> values(count);
  for (float &value : values)
    value = static_cast<float>(random() % 4096) / 1024 - 2;
  return values;
}

Tensor noise(int64_t rows, int64_t columns) {
  return Tensor::from(noise(rows * columns), {rows, columns}, "cpu");
}

TEST(CpuSchedules, GiveTheSameBitsOnAnyNumberOfThreads) {
  for (const auto &[rows, columns, axis] :
       {std::tuple(2, 300007, 1), {3001, 301, 0}, {700, 999, 1}}) {
    const Tensor x = noise(rows, columns);
    std::vector<float> first;
    for (const int threads : {1, 2, 5}) {
      set_cpu_threads(threads);
      const std::vector<float> result =
          (nn::softmax(x, axis) + var(x, {axis}, true)).to_vector<float>();
      if (first.empty())
        first = result;
      EXPECT_TRUE(result == first) << rows << " x " << columns << " on " << threads;
    }
  }
  set_cpu_threads(0);
}

TEST(CpuSchedules, SumWithAnErrorThatDoesNotGrowWithLength) {
  constexpr int64_t kLength = 1 << 22;
  const Tensor tenths = Tensor::from(std::vector(kLength, 0.1F), {kLength}, "cpu");
  for (const int64_t outputs : {1, 32}) {
    const int64_t terms = kLength / outputs;
    const double exact = double{0.1F} * static_cast<double>(terms);
    for (const float total : sum(reshape(tenths, {-1, outputs}), {0}).to_vector<float>())
      EXPECT_NEAR(total / exact, 1, 2e-6) << outputs;
  }
}

TEST(CpuSchedules, TransposeInTilesWithRaggedEdges) {
  constexpr int64_t kRows = 133, kColumns = 1031;
  const std::vector<float> values = noise(kRows * kColumns);
  for (const DType dtype : {DType::f16, DType::f32, DType::f64}) {
    const Tensor x = astype(Tensor::from(values, {kColumns, kRows}, "cpu"), dtype);
    eval(x);
    const Tensor y = -permute_dims(x, {1, 0});
    EXPECT_NE(explain(y).find("tiled transpose"), std::string::npos);
    const std::vector<float> result = y.to_vector<float>();
    for (int64_t i = 0; i < kRows * kColumns; ++i)
      ASSERT_EQ(result[i], -values[i % kColumns * kRows + i / kColumns]) << i;
  }
}

TEST(CpuSchedules, StreamLargeOutputsAtAnyAlignment) {
  constexpr int64_t kRows = 1300, kColumns = 5003, kCount = kRows * kColumns;
  const Tensor x = noise(kRows, kColumns);
  const std::vector<float> values = x.to_vector<float>(), tops = max(x, {1}).to_vector<float>();
  const auto elementwise = compile([](const Tensor &t) { return t - 3; });
  const auto byRow = compile([](const Tensor &t) { return t - max(t, {1}, true); });
  for (const bool isByRow : {false, true}) {
    std::vector<float> memory(kCount + 2, 77);
    const Tensor y = Tensor::borrow(&memory[1], DType::f32, {kRows, kColumns}, "cpu");
    (isByRow ? byRow : elementwise).run(x, y);
    for (int64_t i = 0; i < kCount; ++i)
      ASSERT_EQ(memory[i + 1], values[i] - (isByRow ? tops[i / kColumns] : 3)) << i;
    EXPECT_EQ(memory.front(), 77);
    EXPECT_EQ(memory.back(), 77);
  }
}

TEST(CpuSchedules, SumColumnsWhileReducingRows) {
  constexpr int64_t kRows = 4501, kColumns = 259;
  const Tensor x = noise(kRows, kColumns);
  const Tensor byRow = sum(x, {1}), byColumn = sum(x, {0});
  EXPECT_NE(explain({byRow, byColumn}).find("column sums"), std::string::npos);
  eval({byRow, byColumn});

  std::vector<float> rows(kRows), columns(kColumns);
  const std::vector<float> values = x.to_vector<float>();
  for (int64_t i = 0; i < kRows * kColumns; ++i) { // Exact, since the values have few bits.
    rows[i / kColumns] += values[i];
    columns[i % kColumns] += values[i];
  }
  EXPECT_EQ(byRow.to_vector<float>(), rows);
  EXPECT_EQ(byColumn.to_vector<float>(), columns);
}

} // namespace
} // namespace solder
