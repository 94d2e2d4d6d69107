#include "compiler/trace/Builder.h"
#include "test/compiler/Refusal.h"

namespace solder::trace {
namespace {

using enum DType;

class Rules : public testing::Test {
protected:
  NodeId tensor(Shape shape, DType dtype = f32) {
    return builder.input({"x", dtype, std::move(shape)});
  }
  NodeId scalar(DType dtype) { return builder.input({"s", dtype, {}, /*isScalar=*/true}); }
  NodeId number(Scalar value) { return builder.constant(value); }
  Node add(Op op, std::vector<NodeId> args, const Attributes &attributes = {}) {
    return builder.node(builder.add(op, std::move(args), attributes));
  }
  static Attributes along(int64_t axis) { return {.axes = std::vector{axis}}; }
  static Attributes cut(std::optional<Formula> start, std::optional<Formula> stop,
                        int64_t step = 1) {
    return {.axes = std::vector<int64_t>{0}, .start = start, .stop = stop, .step = step};
  }
  const auto &checks() const { return builder.signature().checks; }

  Builder builder;
  Formula m = builder.symbol("m"), n = builder.symbol("n");
};

TEST_F(Rules, TensorsPromoteAsInPyTorch) {
  for (auto [a, b, common] : std::initializer_list<std::array<DType, 3>>{{boolean, u8, u8},
                                                                         {u8, i8, i16},
                                                                         {u16, i16, i32},
                                                                         {u32, i8, i64},
                                                                         {u8, i64, i64},
                                                                         {u16, u64, u64},
                                                                         {i64, f16, f16},
                                                                         {f16, bf16, f32},
                                                                         {bf16, f64, f64}}) {
    EXPECT_EQ(add(Op::multiply, {tensor({2}, a), tensor({}, b)}).dtype, common);
    EXPECT_EQ(add(Op::multiply, {tensor({}, b), tensor({2}, a)}).dtype, common);
  }
  EXPECT_REFUSED(add(Op::add, {tensor({}, u64), tensor({}, i8)}),
                 "add: no dtype holds both u64 and i8");
}

TEST_F(Rules, ScalarsAreWeak) {
  EXPECT_EQ(add(Op::multiply, {tensor({2}, bf16), number(0.5)}).dtype, bf16);
  EXPECT_EQ(add(Op::multiply, {tensor({2}, i8), number(0.5)}).dtype, f32);
  EXPECT_EQ(add(Op::multiply, {tensor({2}, i8), scalar(i64)}).dtype, i8);
  EXPECT_EQ(add(Op::multiply, {tensor({2}, boolean), number(int64_t(2))}).dtype, i64);
  EXPECT_EQ(add(Op::where, {tensor({2}, boolean), number(1.0), number(int64_t(0))}).dtype, f32);
  NodeId rest = builder.add(Op::subtract, {number(1.0), scalar(f32)});
  EXPECT_EQ(builder.node(rest).dtype, f32);
  EXPECT_EQ(add(Op::multiply, {tensor({2}, f16), rest}).dtype, f16);
}

TEST_F(Rules, IntegersOutOfRangeWidenTheOp) {
  NodeId bytes = tensor({2}, u8);
  EXPECT_EQ(add(Op::less, {bytes, number(int64_t(255))}).operandType, u8);
  EXPECT_EQ(add(Op::less, {bytes, number(int64_t(256))}).operandType, i32);
  EXPECT_EQ(add(Op::less, {bytes, scalar(i64)}).operandType, i64);
  EXPECT_EQ(add(Op::less, {tensor({2}, u64), number(int64_t(-1))}).operandType, f64);
  Node clipped = add(Op::clip, {bytes, number(int64_t(-1)), number(int64_t(300))});
  EXPECT_EQ(clipped.op, Op::astype);
  EXPECT_EQ(clipped.dtype, u8);
  EXPECT_EQ(builder.node(clipped.args[0]).dtype, i32);
}

TEST_F(Rules, ResultTypes) {
  EXPECT_EQ(add(Op::divide, {tensor({2}, i64), tensor({2}, u8)}).dtype, f32);
  EXPECT_EQ(add(Op::sum, {tensor({2}, boolean)}).dtype, i64);
  EXPECT_EQ(add(Op::prod, {tensor({2}, u64)}).dtype, u64);
  EXPECT_EQ(add(Op::mean, {tensor({2}, i16)}).dtype, f32);
  EXPECT_EQ(add(Op::argmax, {tensor({2}, f16)}, along(0)).operandType, f16);
  EXPECT_EQ(add(Op::logical_and, {tensor({2}, u64), tensor({2}, i8)}).dtype, boolean);
  EXPECT_REFUSED(add(Op::negative, {tensor({2}, boolean)}), "not defined for bool");
  EXPECT_REFUSED(add(Op::bitwise_and, {tensor({2}, i8), number(1.0)}), "needs integers");
  EXPECT_REFUSED(add(Op::where, {tensor({2}), number(1.0), number(0.0)}), "must be bool");
  EXPECT_REFUSED(add(Op::take, {tensor({2}), tensor({2})}, along(0)), "must be integers");
}

TEST_F(Rules, Broadcasting) {
  EXPECT_EQ(add(Op::add, {tensor({m, 1, 0}), tensor({n, 1})}).shape, (Shape{m, n, 0}));
  EXPECT_TRUE(checks().empty());
  EXPECT_REFUSED(add(Op::add, {tensor({4, 3}), tensor({5})}),
                 "add: cannot broadcast [4,3] with [5]; trailing sizes must match or be 1");
  EXPECT_REFUSED(add(Op::broadcast_to, {tensor({3})}, {.shape = {1}}),
                 "cannot broadcast [3] to [1]");
}

TEST_F(Rules, UnprovedSizesAreCheckedOnceAndMadeTheSameFormula) {
  add(Op::add, {tensor({m}), tensor({n})});
  Node sum = add(Op::add, {tensor({m}), tensor({n})});
  ASSERT_EQ(checks().size(), 1);
  EXPECT_THAT(checks()[0].message, testing::HasSubstr("add: cannot broadcast [m] with [n]"));
  EXPECT_EQ(builder.node(sum.args[1]).shape, sum.shape);
  EXPECT_EQ(add(Op::add, {tensor({m}), tensor({4})}).shape, Shape{4});
}

TEST_F(Rules, SlicesFollowPython) {
  NodeId whole = tensor({n});
  for (int64_t size = 0; size < 6; ++size) {
    auto clamp = [&](int64_t i) { return std::clamp<int64_t>(i < 0 ? i + size : i, 0, size); };
    for (int64_t bounds = 0; bounds < 15 * 15 * 3; ++bounds) {
      int64_t start = bounds % 15 - 7, stop = bounds / 15 % 15 - 7, step = bounds / 225 + 1;
      int64_t length = std::max<int64_t>(clamp(stop) - clamp(start) + step - 1, 0) / step;
      std::array sizes = {int64_t(0), size};
      for (NodeId x : {whole, tensor({size})}) {
        Node slice = add(Op::slice, {x}, cut(start, stop, step));
        ASSERT_EQ(slice.shape[0].evaluate(sizes), length) << start << ":" << stop << ":" << step;
        ASSERT_TRUE(length == 0 || slice.start.evaluate(sizes) == clamp(start));
      }
    }
  }
  EXPECT_EQ(add(Op::slice, {whole}, cut(INT64_MIN, INT64_MAX)).shape, Shape{n});
  EXPECT_REFUSED(add(Op::slice, {whole}, cut(0, 1, 0)), "the step must be positive");
}

TEST_F(Rules, AStencilsSlicesAreProvedEqual) {
  NodeId x = tensor({n});
  for (int i = 0; i < 40; ++i)
    x = builder.add(Op::add, {builder.add(Op::slice, {x}, cut(2, {})),
                              builder.add(Op::slice, {x}, cut({}, -2))});
  EXPECT_EQ(builder.node(x).shape, Shape{Formula::max(n - 80, 0)});
  EXPECT_TRUE(checks().empty());
}

TEST_F(Rules, Reshape) {
  EXPECT_EQ(add(Op::reshape, {tensor({m, n, 8})}, {.shape = {n, -1, 2}}).shape,
            (Shape{n, m * 4, 2}));
  EXPECT_TRUE(checks().empty());
  EXPECT_EQ(add(Op::reshape, {tensor({m})}, {.shape = {-1, 4}}).shape, (Shape{m / 4, 4}));
  EXPECT_EQ(checks().size(), 1);
  EXPECT_REFUSED(add(Op::reshape, {tensor({3, 4})}, {.shape = {5, -1}}),
                 "cannot turn [3,4] into [5,-1]");
  EXPECT_REFUSED(add(Op::reshape, {tensor({4})}, {.shape = {-1, -1}}), "only one size");
  EXPECT_REFUSED(add(Op::reshape, {tensor({4})}, {.shape = {-2, -2}}), "must not be negative");
  EXPECT_REFUSED(add(Op::reshape, {tensor({0})}, {.shape = {0, -1}}), "any size would do");
}

TEST_F(Rules, Reductions) {
  Node sum =
      add(Op::sum, {tensor({2, n, 4})}, {.axes = std::vector<int64_t>{-1, 0}, .keepdims = true});
  EXPECT_EQ(sum.axes, (std::vector{0, 2}));
  EXPECT_EQ(sum.shape, (Shape{1, n, 1}));
  EXPECT_TRUE(checks().empty());
  add(Op::max, {tensor({n})});
  EXPECT_EQ(checks().size(), 1);
  EXPECT_REFUSED(add(Op::argmin, {tensor({3, 0})}, along(1)), "axis 1 of [3,0] must not be empty");
  EXPECT_REFUSED(add(Op::sum, {tensor({3, 4})}, along(2)), "axis 2 is out of range");
  EXPECT_REFUSED(add(Op::sum, {tensor({3})}, {.axes = std::vector<int64_t>{0, -1}}), "named twice");
}

TEST_F(Rules, JoinsAndGathers) {
  Node joined = add(Op::concat, {tensor({m, 3}, i8), tensor({n, 3}, u8)}, along(0));
  EXPECT_EQ(joined.shape, (Shape{m + n, 3}));
  EXPECT_EQ(joined.dtype, i16);
  EXPECT_REFUSED(add(Op::concat, {tensor({2, 3}), tensor({2, 1})}, along(0)), "cannot join");
  EXPECT_EQ(add(Op::take, {tensor({2, 3, 4}), tensor({m, n}, i32)}, along(1)).shape,
            (Shape{2, m, n, 4}));
  Node picked = add(Op::take_along_axis, {tensor({5, 7}), tensor({1, 2}, i64)}, along(1));
  EXPECT_EQ(picked.shape, (Shape{5, 2}));
  EXPECT_EQ(builder.node(picked.args[1]).shape, picked.shape);
}

TEST_F(Rules, AnUpdateMustFit) {
  NodeId x = tensor({6, 3});
  EXPECT_EQ(add(Op::slice_update, {x, tensor({3, 3})}, cut(1, {}, 2)).shape, (Shape{6, 3}));
  EXPECT_EQ(add(Op::slice_update, {x, tensor({2, 3})}, cut(-2, {})).start, 4);
  EXPECT_REFUSED(add(Op::slice_update, {x, tensor({3, 3})}, cut(2, {}, 2)), "it must fit there");
  EXPECT_REFUSED(add(Op::slice_update, {x, tensor({2, 2})}, cut(0, {})), "cannot put [2,2]");
}

TEST_F(Rules, SeveralIndicesBroadcast) {
  NodeId x = tensor({2, 3, 4}), rows = tensor({m, 1}, i32), columns = tensor({n}, i64);
  EXPECT_EQ(add(Op::take_at, {x, rows, columns}, along(1)).shape, (Shape{2, m, n}));
  EXPECT_REFUSED(add(Op::take_at, {x, rows, columns}, along(2)), "by 2 tensor(s) from axis 2");
  EXPECT_REFUSED(add(Op::take_at, {x, rows, x}, along(0)), "the indices must be integers");
}

TEST_F(Rules, Limits) {
  EXPECT_REFUSED(tensor(Shape(17, 1)), "rank 17 is above the limit of 16");
  EXPECT_REFUSED(tensor({0, INT64_MAX}), "2^48 elements");
  EXPECT_REFUSED(add(Op::add, {tensor({1 << 30, 1}), tensor({1 << 30})}), "2^48 elements");
  NodeId x = tensor({n});
  auto grow = [&] {
    x = builder.add(Op::slice, {builder.add(Op::concat, {x, x, tensor({m})}, along(0))},
                    cut(-9, -1, 2));
  };
  EXPECT_REFUSED(for (int i = 0; i < 100; ++i) grow(), "has grown past the limit");
}

} // namespace
} // namespace solder::trace
