#include "compiler/jit/Parallel.h"

#include <atomic>
#include <future>
#include <thread>
#include <vector>

namespace solder::jit {

void forEachInParallel(size_t count, const std::function<void(size_t)> &task) {
  std::atomic<size_t> next = 0;
  auto work = [&] {
    try {
      for (size_t index = next++; index < count; index = next++)
        task(index);
    } catch (...) {
      next = count;
      throw;
    }
  };
  // A helper for which no thread can be started is deferred, and then finds nothing left to do.
  std::vector<std::future<void>> helpers;
  for (size_t i = 1; i < count && i < std::thread::hardware_concurrency(); ++i)
    helpers.push_back(std::async(std::launch::async | std::launch::deferred, work));
  work();
  for (std::future<void> &helper : helpers)
    helper.get();
}

} // namespace solder::jit
