#include "runtime/Mutex.h"
#include "runtime/Waiting.h"

#include <gtest/gtest.h>

#include <future>

#include <sys/wait.h>
#include <unistd.h>

namespace solder::runtime {
namespace {

/// Whether `work` gives true in a forked child, without hanging.
bool holdsInChild(const std::function<bool()> &work) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    _exit(work() ? 0 : 1);
  }
  int status = 1;
  waitpid(child, &status, 0);
  return status == 0;
}

/// Another thread, which has the turn for as long as this lives.
class Holder {
public:
  explicit Holder(Turn &turn)
      : thread([this, &turn] {
          std::lock_guard lock(turn);
          taken.set_value();
          released.get_future().wait();
        }) {
    taken.get_future().wait();
  }
  Holder(const Holder &) = delete;
  ~Holder() { released.set_value(); }

private:
  std::promise<void> taken, released;
  std::jthread thread;
};

TEST(Mutex, AForkedChildFindsTheDataWhole) {
  Mutex outer, inner;
  int first = 0, second = 0;
  std::jthread writer([&](const std::stop_token &stop) {
    while (!stop.stop_requested()) {
      std::this_thread::sleep_for(std::chrono::microseconds(100));
      std::lock_guard outerLock(outer);
      ++first;
      std::this_thread::sleep_for(std::chrono::microseconds(500));
      std::lock_guard innerLock(inner);
      ++second;
    }
  });
  for (int i = 0; i < 20; ++i)
    EXPECT_TRUE(holdsInChild([&] {
      std::lock_guard outerLock(outer), innerLock(inner);
      return first == second;
    }));
}

TEST(Mutex, ItsHolderMayFork) {
  Mutex mutex;
  std::lock_guard lock(mutex);
  EXPECT_TRUE(holdsInChild([] { return forkDepth() == 1; }));
}

TEST(Turn, IsFreeInAForkedChild) {
  Turn turn;
  Holder holder(turn);
  EXPECT_TRUE(holdsInChild([&] {
    std::lock_guard once(turn), twice(turn);
    return true;
  }));
}

TEST(Turn, TheHostCanEndAWaitForIt) {
  Turn turn;
  Holder holder(turn);
  setWaitHook([](const std::function<void()> &) { return false; });
  EXPECT_THROW(turn.lock(), Interrupted);
  setWaitHook(nullptr);
}

} // namespace
} // namespace solder::runtime
