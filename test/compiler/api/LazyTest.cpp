// Lazy code whose work must not grow: loops, moving slices, and reads that wait through a write.

#include "test/compiler/api/OnDevices.h"

namespace solder {
namespace {

SUITE_ON_DEVICES(LazyWork);

int64_t launchesOf(const std::function<void()> &work) {
  int64_t before = counter(Counter::launches);
  work();
  return counter(Counter::launches) - before;
}

TEST_P(LazyWork, ALoopThatIsWatchedRunsEachTurnOnce) {
  Tensor state = counting({6, 8});
  auto turn = [&] {
    state = roll(state, 1, 1) - mean(state, 0, true) + mean(state, 1, true);
    (void)sum(state).item<float>();
  };
  for (int warm = 0; warm < 6; ++warm)
    turn();
  int64_t launches = launchesOf(turn), plans = plansNeeded();
  for (int later = 0; later < 30; ++later)
    EXPECT_EQ(launchesOf(turn), launches);
  EXPECT_EQ(plansNeeded(), plans);
}

TEST_P(LazyWork, AResidualStreamBesideWritesCostsEachLayerOnce) {
  auto run = [&](int layers) {
    Tensor x = counting({4}), cache = Tensor::empty({layers, 4}, DType::f32, device);
    int64_t launches = launchesOf([&] {
      for (int layer = 0; layer < layers; ++layer) {
        cache.view(0, layer, layer + 1).assign(x - min(x));
        x = x + flip(x) - max(x) + 1;
      }
      eval(x);
    });
    EXPECT_EQ(floats(x), Floats(4, float(layers)));
    return launches;
  };
  EXPECT_LE(run(40), 5 * run(10));
}

TEST_P(LazyWork, StateWithoutADeviceStillGoesWithAny) {
  Tensor clock = arange(4, DType::f32), here = counting({4}), there = here.to("cpu");
  for (int turn = 1; turn < 6; ++turn) {
    clock = clock + 1;
    for (const Tensor &x : {here, there})
      EXPECT_EQ(floats(clock - x), Floats(4, float(turn)));
  }
}

TEST_P(LazyWork, MoreSlicesMayMoveThanAKernelHasParameters) {
  Tensor x = counting({2000});
  for (int pitch : {2, 3}) {
    Tensor total = slice(x, 0, 0, 2);
    for (int i = 1; i < 520; ++i)
      total = total + slice(x, 0, i * pitch, i * pitch + 2);
    EXPECT_EQ(floats(total)[0], pitch * 519 * 520 / 2);
  }
}

TEST_P(LazyWork, AnOpWhoseShapeAloneIsUsedKeepsItsChecks) {
  auto kept = compile([](const Tensor &x, const Tensor &y) {
    return full({slice(x, 0, 0, y.size(0) - 3).size(0)}, 1) + sum(y);
  });
  for (auto [length, expected] : {std::pair(5, 2), {6, 3}, {2, 9}, {1, 8}})
    EXPECT_EQ(int64_t(kept(counting({10}), counting({length})).size(0)), expected);
}

TEST_P(LazyWork, ATemporaryThatIsHeldIsNotStored) {
  Tensor x = counting({1000}), pairs = reshape(x, {-1, 1}) - x;
  for (int turn = 0; turn < 4; ++turn)
    EXPECT_EQ(max(pairs + turn).item<float>(), 999 + turn);
  EXPECT_FALSE(pairs.is_stored());
}

TEST_P(LazyWork, BoundsAndSizesBecomeParameters) {
  Tensor table = counting({200, 4});
  int64_t plans = plansNeeded();
  for (int n = 2; n < 100; ++n) {
    EXPECT_EQ(floats(slice(table, 0, n, n + 1) * 2)[1], 8 * n + 2);
    EXPECT_EQ(sum(arange(n, DType::i64, device)).item<int64_t>(), n * (n - 1) / 2);
    EXPECT_EQ(floats(max(reshape(slice(table, 0, 0, n), {2, 2 * n}), 1)),
              (Floats{float(2 * n - 1), float(4 * n - 1)}));
  }
  EXPECT_LE(plansNeeded() - plans, 16);
}

TEST_P(LazyWork, ShiftsAndWidthsBecomeParameters) {
  Tensor x = counting({64});
  int64_t plans = plansNeeded();
  for (int n = 2; n < 40; ++n) {
    EXPECT_EQ(floats(roll(x, -n, 0) * 2)[0], 2 * n);
    EXPECT_EQ(floats(pad(x, 0, n, 0) * 2)[n + 1], 2);
  }
  EXPECT_LE(plansNeeded() - plans, 16);
}

TEST_P(LazyWork, ANarrowTensorIsUpdatedWhereItLiesOnlyByARoundedPart) {
  auto staysInPlace = [&](auto filler) {
    Tensor x = astype(counting({1024}), DType::f16);
    const void *memory = x.data();
    x = slice_update(x, pad(astype(counting({2}), DType::f16), 0, 1, 0, filler), 0, 8);
    const bool stays = x.data() == memory;
    EXPECT_NEAR(floats(x)[8], filler, 1e-3);
    EXPECT_EQ(floats(x)[10], 1);
    return stays;
  };
  EXPECT_TRUE(staysInPlace(0));
  EXPECT_FALSE(staysInPlace(0.1));
}

TEST_P(LazyWork, AMovingSliceIsStillClampedAtTheEnd) {
  Tensor x = counting({8});
  for (int start = 0; start < 12; ++start) {
    Floats expected;
    for (int i = start; i < std::min(start + 3, 8); ++i)
      expected.push_back(float(i + 1));
    EXPECT_EQ(floats(slice(x, 0, start, start + 3) + 1), expected);
  }
}

TEST_P(LazyWork, APendingColumnKeepsOnlyThatColumn) {
  Tensor field = counting({512, 512}), column = slice(field, 1, 3, 4) + 1;
  int64_t bytes = counter(Counter::bytes_allocated);
  field.assign(0);
  EXPECT_LT(counter(Counter::bytes_allocated) - bytes, 16 << 10);
  EXPECT_EQ(floats(column)[511], 511 * 512 + 4);
}

TEST_P(LazyWork, MaterializeEndsAKernel) {
  Tensor x = counting({4}), fused = (x + 1) * 2, apart = materialize(x + 1) * 2;
  EXPECT_NE(explain(apart).find("materializes"), std::string::npos);
  EXPECT_EQ(launchesOf([&] { eval(fused); }), 1);
  EXPECT_EQ(launchesOf([&] { eval(apart); }), 2);
  EXPECT_EQ(floats(apart), floats(fused));
}

TEST_P(LazyWork, ProgramsThatDifferInOneAttributeShareNoPlan) {
  using Op = Tensor (*)(const Tensor &);
  const std::vector<std::pair<Op, Floats>> cases = {
      {[](const Tensor &x) { return roll(x, 0, 1); }, {0, 1, 2, 3}},
      {[](const Tensor &x) { return roll(x, 1, 1); }, {1, 0, 3, 2}},
      {[](const Tensor &x) { return roll(x, 1, 0); }, {2, 3, 0, 1}},
      {[](const Tensor &x) { return roll(x, 1); }, {3, 0, 1, 2}},
      {[](const Tensor &x) { return roll(x, -1); }, {1, 2, 3, 0}},
      {[](const Tensor &x) { return pad(slice(x, 0, 1), 0, 1, 0); }, {0, 0, 2, 3}},
      {[](const Tensor &x) { return pad(slice(x, 0, 1), 0, 0, 1); }, {2, 3, 0, 0}},
      {[](const Tensor &x) { return tile(slice(x, 0, 1), {2, 1}); }, {2, 3, 2, 3}},
      {[](const Tensor &x) { return slice_update(x, slice(x, 1, 1) * 2, 1, 0); }, {2, 1, 6, 3}},
      {[](const Tensor &x) { return slice_update(x, slice(x, 1, 1) * 2, 1, 1); }, {0, 2, 2, 6}}};
  Tensor x = counting({2, 2});
  for (const auto &[op, expected] : cases) {
    EXPECT_EQ(floats(compile(op)(x)), expected);
    EXPECT_EQ(floats(Function::load(save_trace({op(x)}), device).run({x})[0]), expected);
  }
}

TEST_P(LazyWork, TheFirstRowOfAVaryingAxisBroadcasts) {
  int traces = 0;
  auto relative = compile(
      [&](const Tensor &x) {
        ++traces;
        return x - slice(x, 0, 0, 1);
      },
      {.varying = {{0, 0}}});
  for (int rows : {3, 1, 7})
    EXPECT_EQ(floats(relative(counting({rows, 2}))).back(), 2 * (rows - 1));
  EXPECT_EQ(traces, 1);
}

TEST_P(LazyWork, EdgesOfAVaryingAxisCanBeJoinedAgainAndAgain) {
  auto relax = compile(
      [](Tensor x) {
        for (int step = 0; step < 8; ++step)
          x = concat(
              {slice(x, 0, 0, 1), (slice(x, 0, 0, -2) + slice(x, 0, 2)) / 2, slice(x, 0, -1)}, 0);
        return x;
      },
      {.varying = {{0, 0}}});
  for (int length : {2, 5, 40})
    EXPECT_EQ(floats(relax(counting({length}))), floats(counting({length})));
}

TEST_P(LazyWork, IndependentSizesShareTheirPlans) {
  Function totals(
      [](const std::vector<Tensor> &xs) {
        return std::vector{sum(xs[0]), sum(xs[1]), sum(xs[2]), sum(xs[3])};
      },
      {.varying = {{0, 0}, {1, 0}, {2, 0}, {3, 0}}});
  int64_t plans = plansNeeded();
  for (int call = 0; call < 81; ++call) {
    std::vector<Tensor> xs;
    for (int digit : {1, 3, 9, 27}) {
      int length = std::array{5, 300, 4001}[call / digit % 3];
      xs.push_back(Tensor::from(Floats(length, 1), {length}, device));
    }
    for (size_t i = 0; const Tensor &total : totals.run(xs))
      EXPECT_EQ(total.item<float>(), int64_t(xs[i++].size(0)));
  }
  EXPECT_LE(plansNeeded() - plans, 12);
}

} // namespace
} // namespace solder
