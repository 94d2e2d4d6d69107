// Recordings and early starts, on a device that only notes what would run.

#include "runtime/Counters.h"
#include "runtime/aot/StoredProgram.h"
#include "test/runtime/ScalePlan.h"
#include "test/runtime/Support.h"

#include <thread>

namespace solder::runtime::test {
namespace {

using testing::ElementsAre;
using testing::Field;

struct Ran {
  const Kernel *kernel = nullptr;
  int64_t blocks = 0;
  std::vector<uint64_t> arguments;
  bool startsEarly = false;

  static Ran of(const Step &step) {
    return {
        step.kernel, step.blocks, {step.arguments.begin(), step.arguments.end()}, step.startsEarly};
  }
  bool operator==(const Ran &) const = default;
};

/// What this thread has had the device do.
struct Log {
  std::vector<Ran> ran;
  int recordings = 0, changes = 0, replays = 0;
};
thread_local Log noted;

class RecordingDevice final : public Device {
public:
  RecordingDevice() : Device("recording", {}) {}

  std::unique_ptr<LoadedModule> load(const Module & /*module*/) override {
    return std::make_unique<Code>();
  }
  uint64_t identify(Stream stream) override { return reinterpret_cast<uintptr_t>(stream); }
  std::unique_ptr<Recording> record(std::span<const Step> steps, Stream stream) override {
    ++noted.recordings;
    return std::make_unique<Tape>(steps, stream);
  }

private:
  struct Note final : Kernel {
    void launch(int64_t blocks, std::span<const uint64_t> slots, Stream /*stream*/) const override {
      noted.ran.push_back(Ran::of({this, blocks, slots, false}));
    }
    void launchEarly(int64_t blocks, std::span<const uint64_t> slots,
                     Stream /*stream*/) const override {
      noted.ran.push_back(Ran::of({this, blocks, slots, true}));
    }
  };
  struct Code final : LoadedModule {
    std::unique_ptr<Kernel> kernel(const Launch & /*launch*/) override {
      return std::make_unique<Note>();
    }
  };
  struct Tape final : Recording {
    Tape(std::span<const Step> given, Stream stream) : own(stream) {
      std::ranges::transform(given, std::back_inserter(steps), Ran::of);
    }
    void change(size_t index, const Step &step) override {
      ++noted.changes;
      steps.at(index).blocks = step.blocks;
      steps.at(index).arguments = Ran::of(step).arguments;
    }
    void launch(Stream stream) override {
      EXPECT_EQ(stream, own);
      ++noted.replays;
      noted.ran.insert(noted.ran.end(), steps.begin(), steps.end());
    }
    Stream own;
    std::vector<Ran> steps;
  };
};

class Replaying : public testing::Test {
protected:
  /// The first launch is skipped below 128 elements, and the last has no scalar.
  void SetUp() override {
    noted = {};
    plan.launches.resize(3, plan.launches[0]);
    plan.launches[0].blocks = Formula::symbol(0) / 128;
    plan.launches[2].arguments[2] = {Argument::Kind::size};
    load();
  }
  void load() { program = StoredProgram::load({plan}, &device); }

  std::vector<Ran> run(int64_t size, float factor, const RunOptions &options) {
    program->run(List{{x.data(), {size}}, {&factor}}, List{{y.data(), {size}}}, options);
    return std::exchange(noted.ran, {});
  }
  /// With the option, just the same must run as without.
  void check(int64_t size, float factor = 2, RunOptions options = {}) {
    const std::vector<Ran> expected = run(size, factor, options);
    options.replays = true;
    EXPECT_EQ(run(size, factor, options), expected);
  }

  static inline RecordingDevice &device = *new RecordingDevice;
  Plan plan = scalePlan();
  std::unique_ptr<StoredProgram> program;
  std::vector<float> x = std::vector<float>(1000), y = x;
  std::array<char, 20> streams = {};
};

TEST_F(Replaying, RecordsARunThatComesAgain) {
  check(300);
  EXPECT_EQ(noted.recordings, 0);
  check(300);
  const int64_t launches = counters().launches;
  run(300, 2, {.replays = true});
  EXPECT_EQ(counters().launches, launches + 3);
  EXPECT_EQ(noted.recordings, 1);
  EXPECT_EQ(noted.replays, 2);
  EXPECT_EQ(noted.changes, 0);
}

TEST_F(Replaying, ChangesOnlyTheStepsThatDiffer) {
  check(300);
  check(300);
  check(300, -1);
  EXPECT_EQ(noted.changes, 2);
  x.swap(y);
  check(300, -1);
  check(900);
  check(300);
  EXPECT_EQ(noted.changes, 11);
  EXPECT_EQ(noted.recordings, 1);
}

TEST_F(Replaying, KeepsOneForEachStreamAndSetOfLaunches) {
  for (int round = 0; round < 3; ++round) {
    check(300);
    check(5);
    check(300, 2, {.stream = streams.data()});
  }
  EXPECT_EQ(noted.recordings, 3);
  EXPECT_EQ(noted.changes, 0);
}

TEST_F(Replaying, RecordsNothingThatItCouldNotKeep) {
  for (int round = 0; round < 3; ++round)
    for (char &stream : streams)
      check(300, 2, {.stream = &stream});
  EXPECT_EQ(noted.recordings, 0);
}

TEST_F(Replaying, LeavesACaptureToTheCaller) {
  check(300);
  check(300);
  check(300, 3, {.capture = Capture{1, streams.data()}});
  EXPECT_EQ(noted.replays, 1);
}

TEST_F(Replaying, ServesSeveralThreads) {
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int i = 0; i < 4; ++i)
    threads.emplace_back([this, i] {
      for (int round = 0; round < 300; ++round)
        check(128 + round % 3, float(i), {.stream = &streams[i % 2]});
      EXPECT_GT(noted.replays, 0);
    });
}

TEST_F(Replaying, OnlyAStepAfterOneThatMayOverlapStartsEarly) {
  const auto early = Field(&Ran::startsEarly, true), late = Field(&Ran::startsEarly, false);
  for (Launch &launch : plan.launches)
    launch.mayOverlap = true;
  load();
  EXPECT_THAT(run(300, 2, {}), ElementsAre(late, early, early));
  EXPECT_THAT(run(5, 2, {}), ElementsAre(late, early));
  check(300);
  check(300);
  plan.launches[1].mayOverlap = false;
  load();
  EXPECT_THAT(run(300, 2, {}), ElementsAre(late, late, late));
}

} // namespace
} // namespace solder::runtime::test
