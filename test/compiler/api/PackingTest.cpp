// Compiled functions of more than plain tensors.

#include "test/compiler/api/OnDevices.h"

namespace solder {
namespace {

SUITE_ON_DEVICES(Packing);

struct Layer {
  Tensor weight;
  std::optional<Tensor> bias;
  int repeats = 1;
};

struct Cache {
  std::vector<Tensor> keys, values;
  std::size_t length = 0;
};

TEST_P(Packing, EachValueOfANumberHasItsTrace) {
  int traces = 0;
  const auto scaled = compile([&](Tensor x, float factor, int axis, bool isNegated) {
    ++traces;
    return sum(x, axis) * (isNegated ? -factor : factor);
  });
  const Tensor x = counting({2, 2});
  for (int turn = 0; turn < 2; ++turn) {
    EXPECT_EQ(floats(scaled(x, 2, 0, false)), (Floats{4, 8}));
    EXPECT_EQ(floats(scaled(x, 0.5, 1, true)), (Floats{-0.5, -2.5}));
  }
  EXPECT_EQ(traces, 2);
}

TEST_P(Packing, VectorsOfStructs) {
  const auto model = compile([](Tensor x, const std::vector<Layer> &layers) {
    for (const Layer &layer : layers)
      for (int turn = 0; turn < layer.repeats; ++turn)
        x = x * layer.weight + layer.bias.value_or(0);
    return x;
  });
  const Tensor x = counting({3});
  EXPECT_EQ(floats(model(x, {{x, x}, {x}})), (Floats{0, 2, 12}));
  EXPECT_EQ(floats(model(x, {{x}, {x, x}})), (Floats{0, 2, 10}));
  EXPECT_EQ(floats(model(x, {{x, std::nullopt, 3}})), (Floats{0, 1, 16}));
  EXPECT_EQ(floats(model(x, {})), (Floats{0, 1, 2}));
}

TEST_P(Packing, ResultsKeepTheirStructureWhenTheTraceIsReused) {
  int traces = 0;
  const auto append = compile([&](Cache cache, Tensor key) {
    ++traces;
    cache.keys.push_back(key + 1);
    cache.length = cache.keys.size();
    return std::pair(cache, std::map<std::string, Tensor>{{"total", sum(key)}});
  });
  const Tensor x = counting({2});
  for (int turn = 0; turn < 2; ++turn) {
    const auto [two, extras] = append({{x}, {x * 2}}, x);
    ASSERT_EQ(two.length, 2);
    EXPECT_EQ(floats(concat(two.keys)), (Floats{0, 1, 1, 2}));
    EXPECT_EQ(floats(concat(two.values)), (Floats{0, 2}));
    EXPECT_EQ(extras.at("total").item<int>(), 1);
    EXPECT_EQ(append({{}, {x, x}}, x).first.values.size(), 2);
  }
  EXPECT_EQ(traces, 2);
}

TEST_P(Packing, MembersCanBeAssignedToAndCallsInlined) {
  const auto scale = compile([](const std::vector<Tensor> &all, int factor) {
    for (const Tensor &x : all)
      x.assign(x * factor);
  });
  const std::vector<Tensor> all = {counting({2}), counting({3})};
  scale(all, 2);
  compile([&](const Layer &layer) { scale({layer.weight}, layer.repeats); })({all[1], {}, 5});
  EXPECT_EQ(floats(concat(all)), (Floats{0, 2, 0, 10, 20}));
  std::vector<Tensor> unseen = {all[0] + 1};
  EXPECT_REFUSED(scale(std::move(unseen), 2), "temporary");
}

TEST_P(Packing, InputsListsTheArgumentsForTheOtherMethods) {
  const auto shifted =
      compile([](std::array<Tensor, 2> pair, int shift) { return pair[0] * pair[1] + shift; });
  const Tensor x = counting({3}), y = Tensor::empty({3}, DType::f32, device);
  shifted.warm_up(shifted.inputs({x, x}, 1), {y});
  allow_compiling(false);
  shifted.run(shifted.inputs({x, x}, 1), {y});
  EXPECT_EQ(floats(y), (Floats{1, 2, 5}));
  EXPECT_REFUSED(shifted.run({x, x}), "list its arguments by `inputs`");
}

} // namespace
} // namespace solder
