#include "test/compiler/api/OnDevices.h"

#include <future>

namespace solder {
namespace {

SUITE_ON_DEVICES(Compile);

TEST_P(Compile, TracesOnceAndTakesNumbers) {
  int traces = 0;
  auto function = compile([&](const Tensor &x, Tensor scale) {
    ++traces;
    return std::tuple(x * (1 - scale), sum(x));
  });
  Tensor x = astype(counting({3}), DType::bf16);
  auto [scaled, total] = function(x, 0.5);
  EXPECT_EQ(scaled.dtype(), DType::bf16);
  EXPECT_EQ(total.item<float>(), 3);
  int64_t plans = plansNeeded();
  EXPECT_EQ(floats(std::get<0>(function(x, -2.0))), (Floats{0, 3, 6}));
  EXPECT_EQ(traces, 1);
  EXPECT_EQ(plansNeeded(), plans);
}

TEST_P(Compile, ASizeThatChangesBecomesSymbolic) {
  int traces = 0;
  auto function = compile([&](Tensor x) {
    ++traces;
    return sum(reshape(x, {x.size(0) * 2, x.size(1) / 2}), 1) + arange(2 * x.size(0));
  });
  for (int rows : {2, 3, 7, 1, 0, 4}) {
    Floats want(2 * size_t(rows));
    for (int i = 0; i < 2 * rows; ++i)
      want[i] = float(5 * i + 1);
    EXPECT_EQ(floats(function(counting({rows, 4}))), want);
  }
  EXPECT_EQ(traces, 2);
}

TEST_P(Compile, ASizeThatTheCodeHasSeenIsGuarded) {
  auto function = compile([](Tensor x) { return x.size(0) > 3 ? sum(x) / x.size(0) : max(x); },
                          {.varying = {{0, 0}}});
  for (auto [size, want] : {std::pair(5, 2.0F), {3, 2.0F}, {8, 3.5F}, {5, 2.0F}})
    EXPECT_EQ(function(counting({size})).item<float>(), want);
  EXPECT_REFUSED(function(counting({0})), "max: axis 0 of [0] must not be empty");
}

TEST_P(Compile, SizesThatWereEqualMayDiffer) {
  auto function =
      compile([](Tensor a, Tensor b) { return concat({a, b}); }, {.varying = {{0, 0}, {1, 0}}});
  EXPECT_EQ(floats(function(counting({2}), counting({2}))), (Floats{0, 1, 0, 1}));
  EXPECT_EQ(floats(function(counting({1}), arange(3, DType::f32))), (Floats{0, 0, 1, 2}));
}

TEST_P(Compile, CapturesAreReadAtEachCallAndFunctionsNest) {
  Tensor bias = counting({2});
  auto inner = compile([=](Tensor x) { return x + bias; });
  auto outer = compile([&](Tensor x) { return inner(x * 2) * 2; });
  Tensor x = counting({2});
  int64_t launches = counter(Counter::launches);
  EXPECT_EQ(floats(outer(x)), (Floats{0, 6}));
  EXPECT_EQ(counter(Counter::launches), launches + 1);
  bias.assign(10);
  EXPECT_EQ(floats(outer(x)), (Floats{20, 24}));
}

TEST_P(Compile, APendingCaptureGetsMemoryOfItsOwn) {
  Tensor x = counting({3}), state = full({3}, 0, DType::f32), twice = x * 2;
  auto step = compile([&](Tensor a) { return a + state + twice; });
  state.assign(step(x));
  x.assign(10);
  EXPECT_EQ(floats(step(x)), (Floats{10, 15, 20}));
}

TEST_P(Compile, SoDoesOneThatAnotherFunctionMade) {
  Tensor x = counting({3}), kept;
  compile([&](Tensor a) { return a + (kept = x * 2); })(x);
  auto reader = compile([&](Tensor a) { return a + kept; });
  EXPECT_EQ(floats(reader(x)), (Floats{0, 3, 6}));
  kept.assign(7);
  EXPECT_EQ(floats(reader(x)), (Floats{7, 8, 9}));
}

TEST_P(Compile, ArithmeticOnNumbersIsStillANumber) {
  auto scale = compile([](Tensor x, Tensor factor) { return x * factor; });
  Tensor y = scale(astype(counting({3}), DType::bf16), 1 - Tensor(0.5));
  EXPECT_EQ(y.dtype(), DType::bf16);
  EXPECT_EQ(floats(y), (Floats{0, 0.5, 1}));
}

TEST_P(Compile, DividingByASizeOfZeroIsRefused) {
  auto share = compile([](Tensor x) { return full({12 / x.size(0)}, 1); }, {.varying = {{0, 0}}});
  EXPECT_EQ(share(counting({4})).size(), 3);
  EXPECT_REFUSED(share(counting({0})), "cannot divide a size by 0");
}

TEST_P(Compile, HundredsOfNumbersFit) {
  Function total([](const std::vector<Tensor> &xs) {
    return std::vector{std::accumulate(xs.begin() + 1, xs.end(), xs[0])};
  });
  std::vector<Tensor> arguments(601, 1.0F);
  arguments[0] = counting({2});
  EXPECT_EQ(floats(total.run(arguments)[0]), (Floats{600, 601}));
}

TEST_P(Compile, MisuseIsRefused) {
  Tensor x = counting({2}), leaked;
  EXPECT_REFUSED(compile([](Tensor t) { return t * sum(t).item<float>(); })(x),
                 "while its function is being traced");
  auto function = compile([&](Tensor t) { return leaked = -t; });
  function(x);
  EXPECT_REFUSED(leaked + 1, "used outside it");
  EXPECT_REFUSED(function.run({x, x}), "takes 1 inputs, not 2");
  EXPECT_THROW(function.run({x}, {counting({3})}), Error);
  EXPECT_REFUSED(compile(nn::relu, {.varying = {{0, 1}}})(x), "names axis 1 of argument 0");
  EXPECT_REFUSED(compile(nn::relu, {.settings = "fusoin=off"}), "unknown option");
  EXPECT_EQ(floats(function(x + 1)), (Floats{-1, -2}));
}

TEST_P(Compile, WarmUpServesWhileCompilingIsNotAllowed) {
  auto function = compile([](Tensor x) { return x * 1234; }, {.settings = "disk_cache=off"});
  Tensor x = counting({2});
  allow_compiling(false);
  int64_t launches = counter(Counter::launches);
  EXPECT_THROW(function(x), Error);
  function.warm_up({x});
  EXPECT_EQ(counter(Counter::launches), launches);
  EXPECT_EQ(floats(function(x)), (Floats{0, 1234}));
}

TEST_P(Compile, RmsNormOverEveryRowCountNeedsFewPlans) {
  Tensor x = Tensor::empty({8192, 4096}, DType::bf16, device);
  Tensor weight = Tensor::empty({4096}, DType::bf16, device);
  auto norm = compile([](Tensor t, Tensor w) { return nn::rms_norm(t, w); }, {.varying = {{0, 0}}});
  int64_t plans = plansNeeded();
  for (int rows = 1; rows <= 8192; ++rows)
    norm.warm_up({x.view(0, 0, rows), weight});
  EXPECT_LE(plansNeeded() - plans, 4);
}

TEST_P(Compile, AProductWithAGrowingSideNeedsFewPlans) {
  Tensor queries = Tensor::empty({32, 128}, DType::f32, device);
  Tensor keys = Tensor::empty({12000, 128}, DType::f32, device);
  auto scores = compile([](Tensor q, Tensor k) { return nn::linear(q, k); }, {.varying = {{1, 0}}});
  int64_t plans = plansNeeded();
  for (int length = 1; length <= 12000; ++length)
    scores.warm_up({queries, keys.view(0, 0, length)});
  EXPECT_LE(plansNeeded() - plans, 4);
}

TEST_P(Compile, BatchInvariantRowsKeepTheirBits) {
  auto function = compile([](Tensor x) { return sum(x, -1); }, {.batch_invariant = true});
  Tensor x = sin(counting({300, 3000}));
  Floats all = floats(function(x));
  for (int rows : {1, 2, 17})
    EXPECT_EQ(floats(function(x.view(0, -rows))), Floats(all.end() - rows, all.end()));
}

TEST_P(Compile, BatchInvariantRowsKeepTheirBitsOnceOtherLengthsWereSeen) {
  auto function = compile([](Tensor x) { return sum(x, -1); }, {.batch_invariant = true});
  for (int length : {1000, 5001}) {
    Tensor x = sin(counting({6, length}));
    Floats few = floats(function(x.view(0, 0, 3)));
    function(counting({3, 3008}));
    Floats all = floats(function(x));
    EXPECT_EQ(few, Floats(all.begin(), all.begin() + 3));
  }
}

TEST_P(Compile, BatchInvariantRowsKeepTheirBitsBesideAnotherReaderOfAWeight) {
  auto function =
      compile([](Tensor x, Tensor y,
                 Tensor w) { return std::pair(sum(astype(x, DType::f32) * w, 1), sum(y * w, 1)); },
              {.fixed_sizes = true, .batch_invariant = true});
  Tensor y = sin(counting({8, 4096})), x = astype(y, DType::bf16);
  Tensor w = astype(cos(counting({4096})), DType::bf16);
  Floats all = floats(function(x, y, w).first);
  EXPECT_EQ(floats(function(x.view(0, 0, 4), y.view(0, 0, 4), w).first),
            Floats(all.begin(), all.begin() + 4));
}

TEST_P(Compile, ConcurrentFirstCallsCompileOnce) {
  std::atomic<int> traces = 0;
  auto function = compile([&](Tensor x, Tensor k) { return ++traces, sum(x * k + 4321); },
                          {.settings = "disk_cache=off"});
  Tensor x = counting({4});
  int64_t compilations = counter(Counter::compilations);
  std::vector<std::future<int>> results;
  for (int k = 0; k < 8; ++k)
    results.push_back(std::async(std::launch::async, [&, k] {
      StreamScope scope(Stream::create(device));
      return function(x, k).item<int>();
    }));
  for (int k = 0; k < 8; ++k)
    EXPECT_EQ(results[k].get(), 6 * k + 4 * 4321);
  EXPECT_EQ(traces, 1);
  EXPECT_EQ(counter(Counter::compilations), compilations + 1);
}

TEST_P(Compile, ASavedFunctionKeepsItsSymbolsAndScalars) {
  auto function =
      compile([](Tensor x, Tensor k) { return slice(x, 0, 1) * k; }, {.varying = {{0, 0}}});
  Function loaded = Function::load(function.save_trace({counting({3}), 1.0F}), device);
  EXPECT_EQ(floats(loaded.run({counting({4}), 2})[0]), (Floats{2, 4, 6}));
  EXPECT_REFUSED(loaded.run({counting({4}), counting({})}), "'x1' must be a number");
  EXPECT_THAT(loaded.explain({counting({4}), 2}),
              testing::HasSubstr("1 kernel on " + device.name()));
}

} // namespace
} // namespace solder
