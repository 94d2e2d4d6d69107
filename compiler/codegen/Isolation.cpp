#include "compiler/codegen/Isolation.h"

#include <solder/error.h>

#include <llvm/Support/ErrorHandling.h>

#include <cstring>
#include <exception>
#include <memory>
#include <mutex>
#include <pthread.h>
#include <semaphore>
#include <unistd.h>

namespace solder::codegen {
namespace {

struct Job {
  const std::function<void()> &work;
  std::exception_ptr failure;
  bool isStranded = false;
  std::binary_semaphore done{0};
};

thread_local Job *current = nullptr;

/// LLVM can't be unwound, and exits if this returns, so the thread stays here for good.
[[noreturn]] void onFatalError(void *, const char *reason, bool) {
  current->failure =
      std::make_exception_ptr(Error(std::string("internal error in LLVM: ") + reason));
  current->isStranded = true;
  current->done.release();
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
  current->done.release();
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
  std::unique_ptr<Job> job(new Job{work});
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_t thread;
  int error = pthread_create(&thread, &attributes, run, job.get());
  pthread_attr_destroy(&attributes);
  if (error != 0)
    throw Error(std::string("cannot start a thread to compile on: ") + std::strerror(error));
  job->done.acquire();
  std::exception_ptr failure = job->failure;
  if (job->isStranded) {
    pthread_detach(thread);
    std::ignore = job.release(); // Its thread may still be inside `release`.
  } else {
    pthread_join(thread, nullptr);
  }
  if (failure)
    std::rethrow_exception(failure);
}

} // namespace solder::codegen
