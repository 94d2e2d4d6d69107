#pragma once

#include <utility>

namespace solder::runtime {

/// This thread's `T`, one for each `Tag`. Unlike a plain `thread_local`, it may also be used after
/// the thread's objects are destroyed, as when the host's static objects call Solder at exit.
template <typename T, typename Tag = T> T &perThread() {
  thread_local T *object = nullptr;
  thread_local bool isEnding = false;
  struct Owner {
    ~Owner() {
      isEnding = true;
      delete std::exchange(object, nullptr);
    }
  };
  if (!object) [[unlikely]] {
    object = new T();
    if (!isEnding) {
      thread_local Owner owner;
    }
  }
  return *object;
}

} // namespace solder::runtime
