#include "compiler/api/StreamState.h"
#include "compiler/api/Access.h"
#include "runtime/Mutex.h"

#include <map>

namespace solder::detail {
namespace {

/// The tasks that wait for their streams, in the whole process.
class Backlog {
public:
  struct Queue {
    std::vector<StreamState::Task> tasks;
    size_t bytes = 0;
  };
  using Queues = std::map<std::shared_ptr<StreamState>, Queue>;

  static Backlog &instance() {
    static auto *backlog = new Backlog;
    return *backlog;
  }

  void add(StreamState &stream, size_t bytes, StreamState::Task task) {
    std::lock_guard lock(mutex);
    Waiting &waiting = devices[&stream.device];
    Queue &queue = waiting.queues[stream.shared_from_this()];
    queue.tasks.push_back(std::move(task));
    queue.bytes += bytes;
    waiting.bytes += bytes;
  }

  Queue take(StreamState &stream) {
    std::lock_guard lock(mutex);
    Waiting &waiting = devices[&stream.device];
    auto entry = waiting.queues.extract(stream.shared_from_this());
    Queue queue = entry ? std::move(entry.mapped()) : Queue();
    waiting.bytes -= queue.bytes;
    return queue;
  }

  Queues takeAll(runtime::Device &device) {
    std::lock_guard lock(mutex);
    return std::exchange(devices[&device], {}).queues;
  }

  /// Whether they hold more than the pool would keep idle.
  bool isTooLarge(runtime::Device &device) {
    std::lock_guard lock(mutex);
    return devices[&device].bytes > device.memoryBytes() / 8;
  }

private:
  struct Waiting {
    Queues queues;
    size_t bytes = 0;
  };
  runtime::Mutex mutex;
  std::map<runtime::Device *, Waiting> devices;
};

} // namespace

StreamState::~StreamState() {
  if (isOwned)
    device.destroyStream(handle);
}

bool StreamState::isLasting() const {
  constexpr uintptr_t kLegacyStream = 1; // CU_STREAM_LEGACY
  return isOwned || reinterpret_cast<uintptr_t>(handle) <= kLegacyStream;
}

bool StreamState::isAtHand() const noexcept {
  try {
    return isLasting() && !device.captureOf(handle);
  } catch (...) {
    return false; // Its capture has failed, but not yet ended.
  }
}

runtime::Capture StreamState::enter() {
  runtime::Capture capture = device.captureOf(handle);
  if (!capture && hasTasks && hasTasks.exchange(false))
    for (const Task &task : Backlog::instance().take(*this).tasks)
      task(handle);
  return capture;
}

void StreamState::whenAtHand(size_t bytes, Task task) {
  if (isAtHand()) {
    task(handle);
    return;
  }
  Backlog &backlog = Backlog::instance();
  backlog.add(*this, bytes, std::move(task));
  hasTasks = true;
  if (!backlog.isTooLarge(device))
    return;
  bool isCapturing = bool(Access::state(currentStream(device)).enter());
  if (!isCapturing && backlog.isTooLarge(device))
    runAllTasks(device);
}

bool StreamState::runAllTasks(runtime::Device &device) {
  auto runThoseWaiting = [&] {
    Backlog::Queues queues = Backlog::instance().takeAll(device);
    if (!queues.empty())
      device.waitForAll();
    // Now any stream will do.
    for (const auto &[stream, queue] : queues)
      for (const Task &task : queue.tasks)
        task(nullptr);
    return !queues.empty();
  };
  if (!runThoseWaiting())
    return false;
  // Memory that other streams have just let go of now waits for the one that allocated it.
  runThoseWaiting();
  // Only then may every stream have it.
  device.synchronize(nullptr);
  return true;
}

} // namespace solder::detail
