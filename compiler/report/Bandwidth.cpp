#include "compiler/report/Bandwidth.h"

#include "runtime/Mutex.h"
#include "runtime/cpu/Threads.h"

#include <cmath>
#include <cstring>
#include <map>

namespace solder::report {
namespace {

constexpr size_t kCopiedBytes = size_t{128} << 20, kBytesPerTask = size_t{256} << 10;
constexpr int kRounds = 10;

double measure(runtime::Device &device, runtime::Stream stream, int threads) {
  const std::shared_ptr<void> memory = device.allocateLasting(2 * kCopiedBytes, /*zeroed=*/false);
  char *from = static_cast<char *>(memory.get()), *to = from + kCopiedBytes;
  const auto copy = [&] {
    if (!device.isHost())
      return device.copy(to, from, kCopiedBytes, stream);
    runtime::cpu::forEachTask(kCopiedBytes / kBytesPerTask, threads, [&](int, int64_t task) {
      std::memcpy(to + task * kBytesPerTask, from + task * kBytesPerTask, kBytesPerTask);
    });
  };
  // Pages that were never written would all be the same page of zeros.
  device.fill(from, 1, kCopiedBytes, stream);
  double least = INFINITY;
  for (int round = 0; round < kRounds; ++round) {
    // An idle GPU would count the time that the host takes to put the copy in the stream.
    if (!device.isHost())
      copy();
    least = std::min(least, device.time(stream, copy));
  }
  return 2 * double(kCopiedBytes) / least;
}

} // namespace

double copyBandwidth(runtime::Device &device, runtime::Stream stream) {
  using Key = std::pair<const runtime::Device *, int>;
  // Never destroyed, since other threads may still be at work while the process exits.
  static auto *known = new std::map<Key, double>;
  static auto *mutex = new runtime::Mutex;
  const int threads = device.isHost() ? runtime::cpu::threadLimit() : 0;
  const Key key(&device, threads);
  if (const std::lock_guard lock(*mutex); known->contains(key))
    return known->at(key);
  const double measured = measure(device, stream, threads);
  const std::lock_guard lock(*mutex);
  return known->try_emplace(key, measured).first->second;
}

} // namespace solder::report
