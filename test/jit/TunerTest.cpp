#include "compiler/jit/Tuner.h"
#include "compiler/jit/Request.h"
#include "runtime/file/Files.h"
#include "test/jit/Support.h"

#include <bit>
#include <sstream>

namespace solder::jit::test {
namespace {

using runtime::Argument;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

/// A host device whose kernels are words: "<cost> <value>" adds the cost to its clock, and writes
/// the value to the last output element.
class ScriptedDevice final : public runtime::Device {
public:
  ScriptedDevice() : Device("scripted", {.kind = runtime::Target::Kind::cpu, .model = "A/B 1"}) {}

  std::unique_ptr<runtime::LoadedModule> load(const runtime::Module & /*module*/) override {
    return std::make_unique<Code>();
  }
  double time(runtime::Stream /*stream*/, const std::function<void()> &work) override {
    clock = 0;
    work();
    return clock;
  }

private:
  static inline double clock = 0;
  struct Step final : runtime::Kernel {
    void launch(int64_t /*blocks*/, std::span<const uint64_t> arguments,
                runtime::Stream /*stream*/) const override {
      clock += cost * 1e-6;
      std::bit_cast<float *>(arguments[0])[arguments[1] - 1] = value;
    }
    double cost = 0;
    float value = 0;
  };
  struct Code final : runtime::LoadedModule {
    std::unique_ptr<runtime::Kernel> kernel(const runtime::Launch &launch) override {
      auto step = std::make_unique<Step>();
      if (!(std::istringstream(launch.entry) >> step->cost >> step->value))
        throw Error("cannot compile that");
      return step;
    }
  };
};

class Tuning : public testing::Test {
protected:
  /// Tunes a one-kernel program with these candidates, and gives the schedule that it ends with.
  std::string tuneAmong(const std::vector<std::string> &candidates, const std::string &key = "k") {
    runtime::Operands call(trace.signature);
    call.update(List{{nullptr, {rows, 0}}}, {}, runtime::Operands::Use::describe);
    auto build = [&](const codegen::Request &request) {
      auto forced = request.options.schedules.find(key);
      std::string schedule =
          forced == request.options.schedules.end() ? candidates[0] : forced->second;
      runtime::Plan plan = {device.target(), trace.signature, request.arrangement};
      plan.modules.resize(1);
      plan.launches = {{.entry = schedule,
                        .arguments = {{Argument::Kind::output}, {Argument::Kind::size, 0, rows}},
                        .blocks = 1}};
      KernelReport report = {.schedule = schedule, .tuningKey = key, .candidates = candidates};
      return std::make_shared<CompiledPlan>(codegen::Result{plan, {report}}, device);
    };
    steps.clear();
    return tune({makeRequest(trace, device.target(), call, {}), call, device, nullptr, build,
                 [&](const TuningProgress &step) { steps.push_back(step); }})
        ->kernels[0]
        .schedule;
  }
  std::string path() const { return winnersPath(device.target()); }

  static inline ScriptedDevice &device = *new ScriptedDevice;
  FreshCaches caches;
  trace::Trace trace = rowSums();
  int64_t rows = 1;
  std::vector<TuningProgress> steps;
};

TEST_F(Tuning, TheFastestCandidateThatAgreesWins) {
  EXPECT_EQ(tuneAmong({"10 1", "1 1.01", "broken", "5 1.00001", "7 1", "2 inf"}), "5 1.00001");
  ASSERT_EQ(steps.size(), 6);
  EXPECT_THAT(steps[1].refusal, HasSubstr("disagrees with the default schedule on 1 of the 1"));
  EXPECT_EQ(steps[2].refusal, "cannot compile that");
  EXPECT_NEAR(steps[4].seconds, 7e-6, 1e-12);
  EXPECT_EQ(steps[5].done, steps[5].total);
  EXPECT_EQ(steps[5].best, "5 1.00001");
}

TEST_F(Tuning, ALargeOutputIsComparedUpToItsEnd) {
  rows = 2500001;
  EXPECT_EQ(tuneAmong({"10 1", "1 1e6", "5 1"}), "5 1");
}

TEST_F(Tuning, ANarrowWinKeepsTheHeuristics) {
  for (size_t timed : {2, 0}) {
    EXPECT_EQ(tuneAmong({"100 1", "99 1"}), "100 1");
    EXPECT_EQ(steps.size(), timed);
  }
  EXPECT_EQ(winnersFor(device.target())->digest, "");
}

TEST_F(Tuning, WinnersAreStoredAndCanBeShipped) {
  tuneAmong({"10 1", "5 1"});
  EXPECT_EQ(path(), caches.folder + "/tuning/cpu-A_B_1.json");
  std::string file = runtime::readFile(path());

  Variable shipped("SOLDER_TUNING_DIR", caches.folder);
  runtime::replaceFile(path(), file);
  EXPECT_EQ(tuneAmong({"10 1", "1 1"}), "5 1");
  EXPECT_TRUE(steps.empty());
}

TEST_F(Tuning, ReadsVersionOneAndKeepsOtherProcessesWinners) {
  Variable shipped("SOLDER_TUNING_DIR", caches.folder);
  tuneAmong({"10 1", "5 1"}, "first");
  runtime::replaceFile(path(), R"({"version": 1, "model": "A/B 1", "winners": {
      "theirs": {"schedule": "3 1", "us": 3.0, "default_us": 4.0}, "plain": {"schedule": null}}})");
  tuneAmong({"10 1", "5 1"}, "second");

  Variable again("SOLDER_TUNING_DIR", caches.folder + "/.");
  CompileOptions options = {.schedules = {{"second", "the user's"}}};
  applyWinners(*winnersFor(device.target()), options);
  EXPECT_THAT(options.schedules,
              ElementsAre(testing::Pair("second", "the user's"), testing::Pair("theirs", "3 1")));
  EXPECT_EQ(winnersFor(device.target())->byKey.at("second").defaultMicroseconds, 10);
}

TEST_F(Tuning, AFileThatCantBeReadIsNeverOverwritten) {
  runtime::createFolder(caches.folder + "/tuning");
  runtime::replaceFile(path(), R"({"version": 2})");
  EXPECT_TRUE(winnersFor(device.target())->byKey.empty());
  EXPECT_NO_THROW(tuneAmong({"10 1", "5 1"}));
  EXPECT_EQ(runtime::readFile(path()), R"({"version": 2})");

  Variable shipped("SOLDER_TUNING_DIR", caches.folder);
  runtime::replaceFile(path(), R"({"version": 2})");
  EXPECT_REFUSED(tuneAmong({"10 1", "5 1"}), "reads only version 1");
  for (const char *text : {"", "[]", R"({"version": 1, "winners": {"k": {"schedule": 4}}})"}) {
    runtime::replaceFile(path(), text);
    EXPECT_REFUSED(winnersFor(device.target()), "cannot read the tuning file " + path());
  }
}

class TunedPrograms : public OnEachDevice {
protected:
  FreshCaches caches;
};
INSTANTIATE_TEST_SUITE_P(Devices, TunedPrograms, testing::Values("cuda", "cuda-sim"),
                         TunedPrograms::label);

TEST_P(TunedPrograms, EveryCandidateAgreesAndTheWinnerIsUsedLater) {
  std::vector<TuningProgress> steps;
  Options options = {
      .tune = true, .onTuningProgress = [&](const TuningProgress &step) { steps.push_back(step); }};
  Program tuned(rowSums(), device(), options);
  EXPECT_THAT(sumOnes(tuned, 8, 256), Each(256));
  ASSERT_GE(steps.size(), 2);
  EXPECT_THAT(steps, Each(testing::Field(&TuningProgress::refusal, "")));

  List call = {{nullptr, {8, 256}}};
  Program later(rowSums(), device());
  EXPECT_EQ(later.explain(call).at(0).schedule, tuned.explain(call).at(0).schedule);

  steps.clear();
  options.compile.batchInvariant = true;
  Program(rowSums(), device(), options).warmUp(List{{nullptr, {64, 32}}});
  EXPECT_TRUE(steps.empty());
}

} // namespace
} // namespace solder::jit::test
