#include "runtime/Mutex.h"

#include <pthread.h>

#include <utility>

namespace solder::runtime {

/// All the mutexes that exist.
class MutexList {
public:
  static void add(Mutex &added) {
    std::lock_guard lock(listMutex);
    added.next = std::exchange(first, &added);
    if (added.next)
      added.next->previous = &added;
  }

  static void remove(Mutex &removed) {
    std::lock_guard lock(listMutex);
    (removed.previous ? removed.previous->next : first) = removed.next;
    if (removed.next)
      removed.next->previous = removed.previous;
  }

  /// Starts again when one is taken, since its holder may need another, or the list, to finish.
  static void lockAll() {
    while (true) {
      listMutex.lock();
      Mutex *taken = first;
      while (taken && (isOurs(*taken) || taken->mutex.try_lock()))
        taken = taken->next;
      if (!taken)
        return;
      unlockBefore(taken);
      std::this_thread::yield();
    }
  }

  static void unlockAll() { unlockBefore(nullptr); }

private:
  /// The forking thread may hold one: the CUDA driver can start a helper process as it loads.
  static bool isOurs(const Mutex &mutex) { return mutex.holder == std::this_thread::get_id(); }

  static void unlockBefore(const Mutex *end) {
    for (Mutex *each = first; each != end; each = each->next)
      if (!isOurs(*each))
        each->mutex.unlock();
    listMutex.unlock();
  }

  static inline std::mutex listMutex;
  static inline Mutex *first = nullptr;
};

[[gnu::constructor]] static void lockAroundForks() {
  pthread_atfork(MutexList::lockAll, MutexList::unlockAll, MutexList::unlockAll);
}

Mutex::Mutex() { MutexList::add(*this); }
Mutex::~Mutex() { MutexList::remove(*this); }

} // namespace solder::runtime
