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
  const std::string roots = subject.add("sqrt", {vector(DType::f32, {4, 5})});
  const Array &floors = arrayOf(subject.add("floor", {roots}));
  EXPECT_EQ(floors.cells[0].error, 1);
  EXPECT_EQ(floors.cells[1].error, 0);
  const Array &tests = arrayOf(subject.add("less", {roots, 2}));
  EXPECT_FALSE(tests.cells[0].isKnown());
  EXPECT_TRUE(tests.cells[1].isKnown());
}

TEST(Generator, UsesEveryOpAndPinsMostResultsDown) {
  std::set<std::string> used;
  double pinnedShare = 0;
  int outputs = 0;
  for (uint64_t seed = 0; seed < 250; ++seed) {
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
  for (int op = 0; op <= int(trace::Op::argmin); ++op)
    if (trace::Op(op) != trace::Op::input && trace::Op(op) != trace::Op::constant) {
      EXPECT_TRUE(used.contains(std::string(nameOf(trace::Op(op))))) << nameOf(trace::Op(op));
    }
}

} // namespace
} // namespace solder::reference
