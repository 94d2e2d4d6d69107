#include "compiler/report/LaunchTimes.h"

#include "compiler/report/Bandwidth.h"
#include "compiler/report/StandIns.h"

#include <algorithm>

namespace solder::report {
namespace {

constexpr int kLeastRounds = 5, kMostRounds = 1000;
/// A fill of `kBeyondCaches` takes a GPU longer than the host takes for this many launches.
constexpr size_t kLaunchesPerFill = 4;

class Timer {
public:
  Timer(runtime::Dispatcher &dispatcher, const TimedCall &call, bool isLarge)
      : dispatcher(dispatcher), device(dispatcher.device()), stream(call.stream), isLarge(isLarge),
        filler(isLarge || !device.isHost() ? device.allocateLasting(kBeyondCaches, false)
                                           : nullptr),
        tensors(dispatcher.signature(), call.inputs, call.outputs, device, stream) {}

  /// The first run loads code and allocates, so its times don't count.
  void warmUp() {
    tensors.restore();
    timeRun();
    for (auto &[launch, seconds] : samples)
      seconds.clear();
  }

  void takeSample() {
    tensors.restore();
    if (filler)
      fill();
    if (filler && !isLarge) { // Back into the cache.
      dispatcher.run(tensors.inputs(), tensors.outputs(), {.stream = stream});
      tensors.restore();
    }
    timeRun();
  }

  std::map<size_t, double> medians() {
    std::map<size_t, double> result;
    for (auto &[launch, seconds] : samples) {
      std::ranges::sort(seconds);
      result[launch] = seconds[seconds.size() / 2];
    }
    return result;
  }

private:
  /// It empties the caches. It also keeps a GPU busy until the whole run is in the stream, so that
  /// no kernel's time includes a wait for the host.
  void fill() {
    const size_t fills = device.isHost() ? 1 : 1 + samples.size() / kLaunchesPerFill;
    for (size_t i = 0; i < fills; ++i)
      device.fill(filler.get(), 1, kBeyondCaches, stream);
  }

  void timeRun() {
    std::vector<size_t> launches;
    std::vector<runtime::Fence> stamps;
    launches.reserve(samples.size());
    stamps.reserve(samples.size() + 1);
    const std::function<void(size_t)> stamp = [&](size_t launch) {
      launches.push_back(launch);
      stamps.push_back(device.stamp(stream));
    };
    dispatcher.run(tensors.inputs(), tensors.outputs(), {.stream = stream, .beforeLaunch = &stamp});
    stamps.push_back(device.stamp(stream));
    dispatcher.synchronize(stream);
    for (size_t i = 0; i < launches.size(); ++i)
      samples[launches[i]].push_back(device.secondsBetween(stamps[i], stamps[i + 1]));
  }

  runtime::Dispatcher &dispatcher;
  runtime::Device &device;
  runtime::Stream stream;
  bool isLarge;
  /// It outlives `tensors`, whose end waits for the stream.
  std::shared_ptr<void> filler;
  StandIns tensors;
  std::map<size_t, std::vector<double>> samples;
};

} // namespace

std::map<size_t, double> timeLaunches(runtime::Dispatcher &dispatcher, const TimedCall &call,
                                      int64_t movedBytes) {
  using Clock = std::chrono::steady_clock;
  Timer timer(dispatcher, call, size_t(movedBytes) >= kLargeBytes);
  timer.warmUp();
  const auto deadline = Clock::now() + std::chrono::duration<double>(call.seconds);
  for (int round = 0; round < kLeastRounds || (round < kMostRounds && Clock::now() < deadline);
       ++round)
    timer.takeSample();
  return timer.medians();
}

} // namespace solder::report
