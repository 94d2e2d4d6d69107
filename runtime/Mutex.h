#pragma once

#include <atomic>
#include <mutex>
#include <thread>

namespace solder::runtime {

/// Guards data for a moment. A fork waits until no other thread holds one, so the child finds the
/// data whole and the mutex free. Its holder must not wait for the host's code, which may be what
/// is forking. For work that takes long there is `Turn`.
class Mutex {
public:
  Mutex();
  Mutex(const Mutex &) = delete;
  Mutex &operator=(const Mutex &) = delete;
  ~Mutex();

  void lock() {
    mutex.lock();
    holder.store(std::this_thread::get_id(), std::memory_order_relaxed);
  }
  void unlock() {
    holder.store({}, std::memory_order_relaxed);
    mutex.unlock();
  }

private:
  friend class MutexList;
  std::mutex mutex;
  std::atomic<std::thread::id> holder;
  Mutex *previous = nullptr, *next = nullptr;
};

} // namespace solder::runtime
