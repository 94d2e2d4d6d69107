#include "runtime/exec/Replays.h"

namespace solder::runtime {
namespace {

constexpr size_t kMostRuns = 8;

} // namespace

bool Replays::launch(Device &device, std::shared_ptr<const void> owner, std::span<const Step> steps,
                     Stream stream) {
  if (steps.size() < 2)
    return false;
  const uint64_t id = device.identify(stream);
  // Other sizes may skip other launches, which no change to a recording can do.
  Run *run = runs.use([&](const Run &known) {
    return known.stream == id &&
           std::ranges::equal(known.steps, steps, {}, &Recorded::kernel, &Step::kernel);
  });
  // Recording costs as much as many runs, so it waits until one comes again. A caller that takes
  // turns among more runs than are kept then records none.
  if (!run) {
    Run first{std::move(owner), id};
    for (const Step &step : steps)
      first.steps.push_back({step.kernel, 0, std::vector<uint64_t>(step.arguments.size())});
    if (runs.size() == kMostRuns)
      runs.takeIdlest();
    runs.add(std::move(first));
    return false;
  }

  const bool isNew = !run->recording;
  if (isNew)
    run->recording = device.record(steps, stream);
  if (!run->recording)
    return false;
  for (size_t i = 0; i < steps.size(); ++i) {
    Recorded &last = run->steps[i];
    if (last.blocks == steps[i].blocks && std::ranges::equal(last.arguments, steps[i].arguments))
      continue;
    if (!isNew)
      run->recording->change(i, steps[i]);
    last.blocks = steps[i].blocks;
    std::ranges::copy(steps[i].arguments, last.arguments.begin());
  }
  run->recording->launch(stream);
  return true;
}

} // namespace solder::runtime
