// The property test proves only as much as its oracle and its generator are worth.

#include "compiler/trace/Json.h"
#include "compiler/trace/Names.h"
#include "test/property/Case.h"

#include <gtest/gtest.h>

#include <set>

namespace solder::reference {
namespace {

class Reference : public testing::Test {
protected:
  std::string vector(DType dtype, std::vector<Number> values) {
    subject.runs.resize(1);
    return subject.input(dtype, Json::array({values.size()}), [&](const Index &shape) {
      return Array::build(dtype, shape, [&](const Index &at) { return Cell{values[at[0]]}; });
    });
  }
  const Array &arrayOf(const std::string &name) { return subject.runs[0].values.at(name); }
  std::vector<Number> exactly(const std::string &name) {
    std::vector<Number> values;
    for (const Cell &cell : arrayOf(name).cells) {
      EXPECT_EQ(cell.error, 0);
      values.push_back(cell.value);
    }
    return values;
  }

  Case subject;
};

using Numbers = std::vector<Number>;

TEST_F(Reference, IntegersWrapAndDivideLikePython) {
  const std::string x = vector(DType::i8, {-128, -7, 7, 100});
  const std::string y = vector(DType::i8, {-1, 2, 0, -3});
  EXPECT_EQ(exactly(subject.add("floor_divide", {x, y})), (Numbers{-128, -4, 0, -34}));
  EXPECT_EQ(exactly(subject.add("remainder", {x, y})), (Numbers{0, 1, 0, -2}));
  EXPECT_EQ(exactly(subject.add("multiply", {x, y})), (Numbers{-128, -14, 0, -44}));
  EXPECT_EQ(exactly(subject.add("bitwise_right_shift", {x, y})), (Numbers{-1, -2, 7, 0}));
}

TEST_F(Reference, NarrowFloatsRoundOnlyAtACast) {
  const std::string sum = subject.add("add", {vector(DType::bf16, {256, 258}), 1});
  EXPECT_EQ(exactly(sum), (Numbers{257, 259}));
  EXPECT_EQ(exactly(subject.add("astype", {sum}, {{"dtype", "bf16"}})), (Numbers{256, 260}));
}

TEST_F(Reference, LeavesOpenOnlyWhatRoundingCanDecide) {
  const std::string logs = subject.add("log2", {vector(DType::f32, {4, 5})});
  const Array &floors = arrayOf(subject.add("floor", {logs}));
  EXPECT_EQ(floors.cells[0].error, 1);
  EXPECT_EQ(floors.cells[1].error, 0);
  const Array &tests = arrayOf(subject.add("less", {logs, 2}));
  EXPECT_FALSE(tests.cells[0].isKnown());
  EXPECT_TRUE(tests.cells[1].isKnown());
}

// From the file of known answers in Random123, by D. E. Shaw Research.
TEST(Philox, GivesThePublishedAnswers) {
  using Words = std::array<uint32_t, 4>;
  EXPECT_EQ(philox({}, {}), (Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(philox({~0U, ~0U, ~0U, ~0U}, {~0U, ~0U}),
            (Words{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}));
  EXPECT_EQ(philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, {0xa4093822, 0x299f31d0}),
            (Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

TEST(Generator, UsesEveryOpAndPinsMostResultsDown) {
  std::set<std::string> used;
  double pinnedShare = 0;
  int outputs = 0;
  for (uint64_t seed = 0; seed < 500; ++seed) {
    const Case subject = randomCase(seed);
    for (const Json &op : subject.trace["ops"])
      used.insert(op["op"]);
    const trace::Trace loaded = trace::load(subject.trace.dump());
    for (const runtime::Parameter &output : loaded.signature.outputs) {
      const Array &array = subject.runs[0].values.at(output.name);
      ASSERT_EQ(nameOf(output.dtype), nameOf(array.dtype)) << output.name << subject.describe();
      ++outputs;
      pinnedShare += array.tellingShare();
    }
  }
  EXPECT_GT(pinnedShare / outputs, 0.9);
  for (int op = 0; op < int(trace::Op::input); ++op)
    EXPECT_TRUE(used.contains(std::string(nameOf(trace::Op(op))))) << nameOf(trace::Op(op));
}

} // namespace
} // namespace solder::reference
