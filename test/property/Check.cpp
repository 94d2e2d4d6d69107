#include "test/property/Check.h"

#include "compiler/jit/Program.h"
#include "compiler/trace/Json.h"
#include "test/property/Memory.h"

#include <solder/error.h>

#include <algorithm>
#include <csignal>

#include <unistd.h>

namespace solder::reference {
namespace {

/// Makes a crash, or the interruption of a hang, print `text`, so that it too names its trace.
void leaveLastWords(std::string text) {
  static std::string words;
  words = "\nstopped " + std::move(text);
  for (const int number : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGINT, SIGSEGV, SIGTERM})
    std::signal(number, [](int received) {
      [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, words.data(), words.size());
      std::signal(received, SIG_DFL);
      std::raise(received);
    });
}

std::string describe(const Case &subject, runtime::Device &device, const CompileOptions &options) {
  return "on " + device.name() + " with options \"" + jit::formatOptions(options) + "\"\n" +
         subject.describe();
}

jit::Program programFor(const Case &subject, runtime::Device &device, CompileOptions options) {
  options.verify = true;
  return {
      trace::load(subject.trace.dump()), device, {std::move(options), true, /*diskCache=*/false}};
}

Memory memoryFor(const Case &subject, const Evaluation &run, runtime::Device &device,
                 Random *random) {
  std::vector<const Array *> inputs, outputs;
  for (const Json &input : subject.trace["inputs"])
    inputs.push_back(&run.values.at(input["name"]));
  for (const Json &output : subject.trace["outputs"])
    outputs.push_back(&run.values.at(output));
  return {device, inputs, outputs, random};
}

std::string faultOfRun(jit::Program &program, Memory &memory) {
  const auto launch = [&] {
    memory.upload();
    program.run(memory.inputs, memory.outputs);
    program.synchronize();
    return memory.download();
  };
  try {
    const std::vector<std::string> first = launch();
    std::string fault = memory.mismatch();
    if (fault.empty() && launch() != first)
      fault = "a second launch gave other bits\n" + memory.mismatch();
    if (!fault.empty())
      for (const KernelReport &kernel : program.explain(memory.inputs, memory.outputs))
        fault += kernel.name + " over " + kernel.space + ": " + kernel.schedule + "\n";
    return fault;
  } catch (const Error &error) {
    return std::string(error.what()) + "\n";
  }
}

/// Empty if every run is right.
std::string faultOf(const Case &subject, runtime::Device &device, const CompileOptions &options,
                    std::optional<uint64_t> layoutSeed) {
  try {
    jit::Program program = programFor(subject, device, options);
    for (size_t run = 0; run < subject.runs.size(); ++run) {
      // Mostly the runs share their kind of layout, so that a plan can meet sizes other than its
      // own.
      Random random(layoutSeed.value_or(0) + (layoutSeed.value_or(0) % 4 == 0 ? run : 0));
      Memory memory = memoryFor(subject, subject.runs[run], device, layoutSeed ? &random : nullptr);
      leaveLastWords(describe(subject, device, options) + memory.describe());
      if (const std::string fault = faultOfRun(program, memory); !fault.empty())
        return "in run " + std::to_string(run) + ": " + fault + memory.describe();
    }
    return "";
  } catch (const Error &error) {
    return std::string(error.what()) + "\n";
  }
}

} // namespace

std::string nameOfDevice(const testing::TestParamInfo<std::string> &info) {
  return info.param == "cuda-sim" ? "sim" : info.param;
}

void DeviceTest::SetUp() {
  if (GetParam() == "cuda" && std::ranges::count(runtime::Device::present(), "cuda:0") == 0)
    GTEST_SKIP() << "there is no GPU";
}

std::vector<KernelReport> DeviceTest::explain(const Case &subject,
                                              const CompileOptions &options) const {
  runtime::Device &device = runtime::Device::named(GetParam());
  const Memory memory = memoryFor(subject, subject.runs[0], device, nullptr);
  return programFor(subject, device, options).explain(memory.inputs, memory.outputs);
}

std::map<std::string, std::vector<Number>>
DeviceTest::outputsOf(const Case &subject, const CompileOptions &options) const {
  runtime::Device &device = runtime::Device::named(GetParam());
  leaveLastWords(describe(subject, device, options));
  Memory memory = memoryFor(subject, subject.runs[0], device, nullptr);
  jit::Program program = programFor(subject, device, options);
  memory.upload();
  program.run(memory.inputs, memory.outputs);
  program.synchronize();
  memory.download();
  std::map<std::string, std::vector<Number>> outputs;
  for (size_t output = 0; output < memory.outputs.size(); ++output)
    outputs[subject.trace["outputs"][output]] = memory.valuesOf(output);
  return outputs;
}

testing::AssertionResult DeviceTest::agrees(const Case &subject, CompileOptions options,
                                            std::optional<uint64_t> layoutSeed) const {
  runtime::Device &device = runtime::Device::named(GetParam());
  std::string fault = faultOf(subject, device, options, layoutSeed);
  if (fault.empty())
    return testing::AssertionSuccess();

  Case smallest = subject;
  const auto stillFails = [&](const Case &candidate, const CompileOptions &settings,
                              std::optional<uint64_t> seed) {
    const std::string found = faultOf(candidate, device, settings, seed);
    fault = found.empty() ? fault : found;
    return !found.empty();
  };
  if (layoutSeed && stillFails(subject, options, {}))
    layoutSeed.reset();
  if (stillFails(subject, {}, layoutSeed))
    options = {};
  for (const Json &op : subject.trace["ops"]) {
    if (Case start = subject.narrowedTo({resultOf(op)}); stillFails(start, options, layoutSeed)) {
      smallest = std::move(start);
      break;
    }
  }
  return testing::AssertionFailure() << describe(smallest, device, options) << fault;
}

} // namespace solder::reference
