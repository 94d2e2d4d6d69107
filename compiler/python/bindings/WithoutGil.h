#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <unistd.h>
#include <utility>
#include <vector>

namespace solder::python {

[[noreturn]] inline void sleepUntilExit() {
  while (true)
    pause();
}

/// Calls into Python's C API where Python may end the thread, as it does a daemon thread at exit.
/// It would unwind it, and the frames above would then abort or work without the GIL.
template <typename Call> auto callOrSleep(const Call &call) {
  try {
    return call();
  } catch (...) {
    sleepUntilExit();
  }
}

/// Lets other Python threads run while the library compiles, launches or waits.
class WithoutGil {
public:
  WithoutGil() { leave(); }
  WithoutGil(const WithoutGil &) = delete;
  WithoutGil &operator=(const WithoutGil &) = delete;
  ~WithoutGil() { enter(); }

  /// Whether this thread has given up the GIL here.
  static bool isActive() { return active != nullptr; }

  /// Drops something that belongs to Python. That can run any code, and the library may be in the
  /// middle of something, so the drop waits for the end of the scope.
  static void drop(std::shared_ptr<void> owner) {
    if (active != nullptr)
      active->dropped.push_back(std::move(owner));
  }

private:
  friend class WithGil;

  void leave() {
    state = PyEval_SaveThread();
    active = this;
  }
  void enter() {
    active = nullptr;
    callOrSleep([this] { PyEval_RestoreThread(state); });
  }

  static inline thread_local WithoutGil *active = nullptr;
  std::vector<std::shared_ptr<void>> dropped;
  PyThreadState *state = nullptr;
};

/// Takes the GIL back for a while, inside a `WithoutGil`.
class WithGil {
public:
  WithGil() { outer->enter(); }
  WithGil(const WithGil &) = delete;
  WithGil &operator=(const WithGil &) = delete;
  ~WithGil() { outer->leave(); }

private:
  WithoutGil *outer = WithoutGil::active;
};

} // namespace solder::python
