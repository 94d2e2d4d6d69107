#include "runtime/exec/Matching.h"
#include "test/runtime/Support.h"

#include <random>

namespace solder::runtime::test {
namespace {

using Sizes = std::vector<int64_t>;
using testing::ElementsAre;

/// A program from x to y and z, all of one shape. No memory is ever touched.
class Matching : public testing::Test {
protected:
  Matching() { declare({Formula::symbol(0), Formula::symbol(1)}, {"rows", "cols"}); }

  void declare(const Shape &shape, std::vector<std::string> symbols) {
    plan.signature = {std::move(symbols),
                      {{"x", DType::f32, shape}},
                      {{"y", DType::f32, shape}, {"z", DType::f32, shape}}};
  }

  /// Element `index` of the buffer numbered `buffer`.
  static void *at(int buffer, int64_t index = 0) {
    return reinterpret_cast<void *>((int64_t(buffer + 1) << 32) + index * 4); // NOLINT(*-to-ptr)
  }

  Operands call(const View &x, View y = {}, View z = {}) {
    y = y.data ? y : View{at(1), x.shape};
    z = z.data ? z : View{at(2), x.shape};
    Operands operands(plan.signature);
    operands.update(List{x}, List{y, z}, Operands::Use::run);
    return operands;
  }

  /// Makes the plan one for this call, and gives x's strides.
  std::string compileFor(const Operands &operands) {
    plan.arrangement = deriveArrangement(operands, symbols);
    std::string text;
    for (const Formula &stride : plan.arrangement.inputs[0].strides)
      text += (text.empty() ? "" : " ") + stride.str(plan.signature.symbols);
    return text;
  }
  std::string stridesFor(Sizes shape, Sizes strides) {
    return compileFor(call({at(0), std::move(shape), std::move(strides)}));
  }
  bool fits(const Operands &operands, Fit fit = Fit::valid) {
    return Matcher(plan).accepts(operands, fit, symbols);
  }

  Plan plan;
  Sizes symbols;
};

TEST_F(Matching, DerivesStrideFormulas) {
  EXPECT_EQ(stridesFor({4, 6}, {}), "cols 1");
  EXPECT_EQ(stridesFor({4, 6}, {1, 4}), "1 rows");
  EXPECT_EQ(stridesFor({4, 6}, {0, 1}), "0 1");
  EXPECT_EQ(stridesFor({4, 6}, {-6, -1}), "-cols -1");
  EXPECT_EQ(stridesFor({1, 6}, {77, 1}), "cols 1");
  EXPECT_EQ(stridesFor({0, 6}, {77, 5}), "cols 1");
  EXPECT_EQ(stridesFor({4, 6}, {-8, 1}), "-s2 1");
  EXPECT_THAT(symbols, ElementsAre(4, 6, 8));
  declare({4, 6}, {});
  EXPECT_EQ(stridesFor({4, 6}, {16, 2}), "16 2");
}

TEST_F(Matching, PitchedFramesShareAPlanWhateverTheBatch) {
  declare({Formula::symbol(0), Formula::symbol(1), Formula::symbol(2), 3}, {"n", "h", "w"});
  compileFor(call({at(0), {1, 5, 7, 3}, {1, 32, 3, 1}}));
  EXPECT_TRUE(fits(call({at(0), {4, 9, 20, 3}, {576, 64, 3, 1}}), Fit::good));
  EXPECT_THAT(symbols, ElementsAre(4, 9, 20, 64));
  EXPECT_TRUE(fits(call({at(0), {4, 9, 20, 3}}), Fit::good));
  EXPECT_FALSE(fits(call({at(0), {4, 9, 20, 3}, {640, 64, 3, 1}})));
}

TEST_F(Matching, GuardsDecide) {
  stridesFor({4, 6}, {8, 1});
  plan.guards = {Formula(100) - Formula::symbol(1), Formula::symbol(2) % 4 * -1};
  EXPECT_TRUE(fits(call({at(0), {9, 100}, {104, 1}})));
  EXPECT_FALSE(fits(call({at(0), {9, 101}, {104, 1}})));
  EXPECT_FALSE(fits(call({at(0), {9, 100}, {105, 1}})));
  EXPECT_FALSE(fits(call({at(0), {9, 100}, {-104, 1}})));
  // The stride of a lone row is never used.
  EXPECT_TRUE(fits(call({at(0), {1, 100}, {105, 1}})));
}

TEST_F(Matching, AlignmentMustSuffice) {
  compileFor(call({at(0, 2), {64, 64}}));
  EXPECT_EQ(plan.arrangement.inputs[0].alignment, 8);
  EXPECT_FALSE(fits(call({at(0, 1), {64, 64}})));
  EXPECT_TRUE(fits(call({at(0, 4), {64, 64}})));
  EXPECT_FALSE(fits(call({at(0, 4), {64, 64}}), Fit::good));
  EXPECT_TRUE(fits(call({at(0, 4), {8, 8}}), Fit::good));
}

TEST_F(Matching, AStridedPlanIsAPoorFitForLargeDenseTensors) {
  stridesFor({64, 64}, {128, 2});
  EXPECT_TRUE(fits(call({at(0), {64, 64}})));
  EXPECT_FALSE(fits(call({at(0), {64, 64}}), Fit::good));
}

TEST_F(Matching, OverlapsMayOnlyShrink) {
  View x = {at(0), {4, 4}}, shifted = {at(0, 12), {4, 4}}, transposed = {at(0), {4, 4}, {1, 4}};
  EXPECT_THAT(call(x, {at(0, 16), {4, 4}}).overlaps().size(), 0);
  EXPECT_EQ(call(x, {at(0, -1), {4, 4}, {-4, -1}}).overlaps().size(), 0);
  EXPECT_EQ(call(x, {at(0, 0), {4, 4}, {-4, -1}}).overlaps().size(), 1);
  EXPECT_FALSE(call(x, transposed).overlaps()[0].isExact);

  compileFor(call(x));
  EXPECT_FALSE(fits(call(x, x)));
  compileFor(call(x, x));
  EXPECT_THAT(plan.arrangement.overlaps, ElementsAre(Overlap{0, 0, true}));
  EXPECT_TRUE(fits(call(x)));
  EXPECT_FALSE(fits(call(x), Fit::good));
  EXPECT_FALSE(fits(call(x, shifted)));
  EXPECT_FALSE(fits(call(x, {}, x)));
  compileFor(call(x, shifted));
  EXPECT_TRUE(fits(call(x, x)));
}

TEST_F(Matching, OutputsMustBeApart) {
  View x = {at(0), {4, 4}};
  for (const Sizes &strides : {Sizes{0, 1}, {2, 1}, {-3, 1}, {20, 30}})
    EXPECT_REFUSED(call(x, {at(1), {4, 4}, strides}), "output 0 ('y') overlaps itself");
  EXPECT_REFUSED(call(x, {at(1), {4, 4}}, {at(1, 15), {4, 4}}),
                 "output 1 ('z') overlaps output 0 ('y')");
  EXPECT_NO_THROW(call(x, {at(1), {4, 4}, {5, 4}}));
  EXPECT_NO_THROW(call(x, {at(1), {4, 4}, {8, 2}}, {at(1, 1), {4, 4}, {8, 2}}));
}

TEST_F(Matching, BadTensorsAreNamed) {
  View x = {at(0), {4, 6}};
  EXPECT_REFUSED(call({at(0), {4, 6}, {}, DType::i8}), "input 0 ('x') has dtype i8");
  EXPECT_REFUSED(call({at(0), {4}}), "has rank 1, but the program needs shape [rows, cols]");
  EXPECT_REFUSED(call(x, {at(1), {4, 7}}), "has shape [4, 7], but the program needs shape "
                                           "[rows, cols], where rows = 4, cols = 6");
  EXPECT_REFUSED(call({at(0), {-1, 6}}), "a negative size or too many elements");
  EXPECT_REFUSED(call({at(0), {INT64_MAX, 6}}), "a negative size or too many elements");
  EXPECT_REFUSED(call({at(0), {2, 6}, {INT64_MIN, 1}}), "spans too much memory");
  EXPECT_REFUSED(call({nullptr, {4, 6}}), "null data pointer");
  EXPECT_REFUSED(call({static_cast<char *>(at(0)) + 2, {4, 6}}), "not aligned to its 4-byte");
  EXPECT_FALSE(call({nullptr, {0, 6}}).hasWork());
  plan.signature.checks = {{Formula::symbol(1), SizeCheck::Relation::atLeast, 7, "max: too short"}};
  EXPECT_REFUSED(call(x), "max: too short (the program needs cols >= 7, where cols = 6)");
}

TEST_F(Matching, EveryCallFitsItsOwnArrangement) {
  declare({Formula::symbol(0), Formula::symbol(1), 1, Formula::symbol(2)}, {"a", "b", "c"});
  std::mt19937 random(1);
  auto between = [&](int low, int high) { return low + int64_t(random() % (high - low + 1)); };
  for (int round = 0; round < 3000; ++round) {
    View x = {at(0, between(0, 4)), {between(0, 3), between(1, 3), 1, between(1, 4)}};
    for (int axis = 0; axis < 4; ++axis)
      x.strides.push_back(between(-9, 9));
    compileFor(call(x));
    Sizes derived = symbols;
    ASSERT_TRUE(fits(call(x), Fit::good)) << testing::PrintToString(std::pair(x.shape, x.strides));
    ASSERT_EQ(symbols, derived);
  }
}

} // namespace
} // namespace solder::runtime::test
