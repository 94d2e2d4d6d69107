#include "compiler/codegen/Isolation.h"

#include <solder/error.h>

#include <llvm/Support/ErrorHandling.h>

#include <array>
#include <cstring>
#include <exception>

#include <mutex>
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>
#include <utility>

namespace solder::codegen {
namespace {

struct Job {
  const std::function<void()> &work;
  std::exception_ptr failure;
  std::array<char, 512> reason = {};
  bool isStranded = false;
  /// Unlike the standard library's, it may be destroyed as soon as a wait for it ends.
  sem_t done = {};
};

thread_local Job *current = nullptr;

/// LLVM can't be unwound, and exits if this returns, so the thread stays here for good.
[[noreturn]] void onFatalError(void *, const char *reason, bool) {
  // Memory may have run out, so the reason is only copied.
  std::strncpy(current->reason.data(), reason, current->reason.size() - 1);
  current->isStranded = true;
  sem_post(&current->done);
  while (true)
    pause();
}

void *run(void *argument) {
  current = static_cast<Job *>(argument);
  try {
    current->work();
  } catch (...) {
    current->failure = std::current_exception();
  }
  sem_post(&std::exchange(current, nullptr)->done);
  return nullptr;
}

} // namespace

void runIsolated(const std::function<void()> &work) {
  static std::once_flag once;
  std::call_once(once, [] {
    llvm::install_fatal_error_handler(onFatalError);
    llvm::install_bad_alloc_error_handler(onFatalError);
  });
  // The caller's stack may be small, and passes recurse as deep as a fusion is.
  constexpr size_t kStackBytes = 64 << 20;
  Job job{work};
  sem_init(&job.done, 0, 0);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_t thread;
  int error = pthread_create(&thread, &attributes, run, &job);
  pthread_attr_destroy(&attributes);
  if (error != 0)
    throw Error(std::string("cannot start a thread to compile on: ") + std::strerror(error));
  while (sem_wait(&job.done) != 0)
    continue; // A signal came.
  sem_destroy(&job.done);
  if (job.isStranded) {
    pthread_detach(thread);
    throw Error(std::string("the compiler had to stop: ") + job.reason.data());
  }
  pthread_join(thread, nullptr);
  if (job.failure)
    std::rethrow_exception(job.failure);
}

} // namespace solder::codegen

// MLIR uses what `malloc` gives without looking, so the linker sends its calls here.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" void *__real_malloc(size_t bytes);
extern "C" void *__wrap_malloc(size_t bytes) {
  void *memory = __real_malloc(bytes);
  if (!memory && bytes != 0 && solder::codegen::current)
    solder::codegen::onFatalError(nullptr, "the host is out of memory", false);
  return memory;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
