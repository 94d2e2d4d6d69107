#include "compiler/codegen/Isolation.h"

#include "runtime/Waiting.h"

#include <solder/error.h>

#include <llvm/Support/ErrorHandling.h>

#include <array>
#include <condition_variable>
#include <cstring>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

#include <pthread.h>
#include <unistd.h>

namespace solder::codegen {
namespace {

using namespace std::chrono_literals;

struct Job {
  std::function<void()> work;
  std::exception_ptr failure;
  std::array<char, 512> reason = {};
  bool isStranded = false;
  std::atomic<bool> isAbandoned = false;

  std::mutex mutex;
  std::condition_variable ended;
  bool hasEnded = false;
};

thread_local Job *current = nullptr;
/// The threads that are between two checkpoints, and the forks that wait for them.
std::atomic<int> workingThreads = 0, pendingForks = 0;

void startWorking() {
  ++workingThreads;
  while (pendingForks > 0) {
    --workingThreads;
    while (pendingForks > 0)
      std::this_thread::sleep_for(1ms);
    ++workingThreads;
  }
}

/// LLVM takes its process-wide locks as it sets a step up. A thread that stays away from a
/// checkpoint for long is deep inside one, so the fork needn't wait for it to the end.
void holdWorkForFork() {
  ++pendingForks;
  const auto deadline = std::chrono::steady_clock::now() + 500ms;
  while (workingThreads > 0 && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(100us);
}

[[gnu::constructor]] void noticeForks() {
  pthread_atfork(
      holdWorkForFork, [] { --pendingForks; }, [] { pendingForks = workingThreads = 0; });
}

void endCurrentJob() {
  --workingThreads;
  Job &job = *std::exchange(current, nullptr);
  std::lock_guard lock(job.mutex);
  job.hasEnded = true;
  job.ended.notify_one();
}

/// LLVM exits if this returns, and its state is unknown, so the thread stays here for good.
[[noreturn]] void onFatalError(void *, const char *reason, bool) {
  // Memory may have run out, so the reason is only copied.
  std::strncpy(current->reason.data(), reason, current->reason.size() - 1);
  current->isStranded = true;
  endCurrentJob();
  while (true)
    pause();
}

/// Fails as `new` does, so that the IR is freed on the way out. What LLVM's own frames hold is not.
[[noreturn]] void onOutOfMemory(void *, const char *, bool) {
  if (std::uncaught_exceptions() > 0)
    onFatalError(nullptr, "the host is out of memory", false);
  throw std::bad_alloc();
}

void *run(void *argument) {
  const std::unique_ptr<std::shared_ptr<Job>> job(static_cast<std::shared_ptr<Job> *>(argument));
  current = job->get();
  // A thread's first throw allocates its record of exceptions, and aborts if it can't.
  [[maybe_unused]] volatile int allocatedNow = std::uncaught_exceptions();
  startWorking();
  try {
    current->work();
  } catch (...) {
    current->failure = std::current_exception();
  }
  endCurrentJob();
  return nullptr;
}

pthread_t start(const std::shared_ptr<Job> &job, size_t stackBytes) {
  auto threadsHold = std::make_unique<std::shared_ptr<Job>>(job);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stackBytes);
  pthread_t thread;
  int error = pthread_create(&thread, &attributes, run, threadsHold.get());
  pthread_attr_destroy(&attributes);
  if (error != 0)
    throw Error(std::string("cannot start a thread to compile on: ") + std::strerror(error));
  std::ignore = threadsHold.release();
  return thread;
}

} // namespace

void runIsolated(std::function<void()> work, size_t stackBytes) {
  static std::once_flag once;
  std::call_once(once, [] {
    llvm::install_fatal_error_handler(onFatalError);
    llvm::install_bad_alloc_error_handler(onOutOfMemory);
  });
  auto job = std::make_shared<Job>();
  job->work = std::move(work);
  const pthread_t thread = start(job, stackBytes);
  try {
    runtime::waitInterruptibly([&](std::chrono::milliseconds limit) {
      std::unique_lock lock(job->mutex);
      return job->ended.wait_for(lock, limit, [&] { return job->hasEnded; });
    });
  } catch (...) {
    job->isAbandoned = true;
    pthread_detach(thread);
    throw;
  }
  if (job->isStranded) {
    pthread_detach(thread);
    throw Error(std::string("the compiler had to stop: ") + job->reason.data());
  }
  pthread_join(thread, nullptr);
  if (job->failure)
    std::rethrow_exception(job->failure);
}

bool checkpoint() {
  if (pendingForks > 0) {
    --workingThreads;
    startWorking();
  }
  return !current->isAbandoned;
}

} // namespace solder::codegen

// MLIR uses what `malloc` gives without looking, so the linker sends its calls here.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" void *__real_malloc(size_t bytes);
extern "C" void *__wrap_malloc(size_t bytes) {
  void *memory = __real_malloc(bytes);
  if (!memory && bytes != 0 && solder::codegen::current)
    solder::codegen::onOutOfMemory(nullptr, nullptr, false);
  return memory;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
