// Pending tensors that several threads share.

#include "test/compiler/api/OnDevices.h"

#include <barrier>
#include <future>

namespace solder {
namespace {

using testing::Each;

SUITE_ON_DEVICES(Threads);

constexpr int kRounds = 100, kElements = 2000;

/// Runs the tasks at the same moment.
void race(const std::vector<std::function<void()>> &tasks) {
  std::barrier start(std::ssize(tasks));
  std::vector<std::future<void>> threads;
  threads.reserve(tasks.size());
  for (const std::function<void()> &task : tasks)
    threads.push_back(std::async(std::launch::async, [&] {
      start.arrive_and_wait();
      task();
    }));
  for (std::future<void> &thread : threads)
    thread.get();
}

TEST_P(Threads, MayRecordFromATensorThatAnotherEvaluatesInPlace) {
  for (int round = 0; round < kRounds; ++round) {
    // Nothing else holds the input, so the result may take its memory.
    Tensor y = Tensor::from(Floats(kElements, 1), {kElements}, device) * 2 + round;
    auto read = [&] { EXPECT_THAT(floats(y), Each(round + 2)); };
    auto derive = [&] { EXPECT_THAT(floats(y + y), Each(2 * round + 4)); };
    race({read, read, derive, derive});
  }
}

TEST_P(Threads, APendingTensorKeepsItsValueWhileAnotherOverwritesWhatItReads) {
  Function increment = compile([](Tensor x) { return x + 1; });
  Tensor x = Tensor::from(Floats(kElements), {kElements}, device);
  for (int round = 0; round < kRounds; ++round) {
    Tensor before = flip(x) * 2, next = x + 1;
    auto write = [&] { round % 2 == 0 ? x.assign(next) : increment.run({x}, {x}); };
    race({write, [&] { EXPECT_THAT(floats(before), Each(2 * round)); },
          [&] { EXPECT_THAT(floats(-next), Each(-round - 1)); }});
  }
  EXPECT_THAT(floats(x), Each(kRounds));
}

TEST_P(Threads, TheHostCanInterruptACompilation) {
  Tensor x = counting({4, 8});
  static bool wasAsked;
  wasAsked = false;
  set_wait_hook([](const std::function<void()> &) { return !(wasAsked = true); });
  // The host has no say in a short wait, so the work grows until it is long on any machine.
  std::string outcome;
  for (int steps = 300; !wasAsked && outcome.empty(); steps *= 2) {
    auto chain = compile(
        [steps](Tensor y) {
          for (int i = 0; i < steps; ++i)
            y = tanh(y) + sum(y, 1, /*keepdims=*/true);
          return y;
        },
        {.settings = "disk_cache=off"});
    try {
      chain(x);
    } catch (const std::exception &error) {
      outcome = error.what();
    }
  }
  EXPECT_THAT(outcome, testing::HasSubstr("interrupted"));
  set_wait_hook(nullptr);
  EXPECT_EQ(sum(x).item<int>(), 496);
}

} // namespace
} // namespace solder
