#pragma once

#include <nanobind/nanobind.h>
#include <solder/tensor.h>

#include <memory>
#include <mutex>
#include <unistd.h>
#include <utility>
#include <vector>

namespace solder::python {

/// Lets other Python threads run while the library compiles, launches or waits.
class WithoutGil {
public:
  WithoutGil() : outer(std::exchange(innermost, this)) {}
  WithoutGil(const WithoutGil &) = delete;
  WithoutGil &operator=(const WithoutGil &) = delete;
  ~WithoutGil() {
    innermost = outer;
    try {
      PyEval_RestoreThread(state);
    } catch (...) {
      // Python ends a daemon thread at exit by unwinding it, which from here would abort.
      while (true)
        pause();
    }
  }

  /// Evaluates tensors that other threads may be reading too.
  static void evaluate(Tensors tensors) {
    static auto *mutex = new std::mutex;
    std::lock_guard lock(*mutex);
    eval(tensors);
  }

  /// Drops something that belongs to Python. Taking the GIL here could deadlock, since the library
  /// may hold a lock that a Python thread wants, so the drop waits for the end of the scope.
  static void drop(std::shared_ptr<void> owner) {
    if (innermost != nullptr)
      innermost->dropped.push_back(std::move(owner));
  }

private:
  static inline thread_local WithoutGil *innermost = nullptr;
  WithoutGil *outer;
  std::vector<std::shared_ptr<void>> dropped;
  PyThreadState *state = PyEval_SaveThread();
};

} // namespace solder::python
