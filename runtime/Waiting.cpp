#include "runtime/Waiting.h"

#include <pthread.h>

#include <thread>

namespace solder::runtime {
namespace {

using namespace std::chrono_literals;

/// How long the host goes without a say.
constexpr std::chrono::milliseconds kBriefWait = 50ms;

std::atomic<WaitHook> waitHook = nullptr;
std::atomic<uint64_t> nextThreadNumber = 1;
// A fork sets these, while the child has only one thread.
uint64_t firstThreadSinceFork = 1, threadThatForked = 0;
int forks = 0;

/// Unlike a thread's id, it is never given to another thread.
uint64_t threadNumber() {
  thread_local const uint64_t number = nextThreadNumber++;
  return number;
}

bool isInThisProcess(uint64_t thread) {
  return thread >= firstThreadSinceFork || (thread != 0 && thread == threadThatForked);
}

[[gnu::constructor]] void noticeForks() {
  pthread_atfork(nullptr, nullptr, [] {
    threadThatForked = threadNumber();
    firstThreadSinceFork = nextThreadNumber;
    ++forks;
  });
}

} // namespace

void setWaitHook(WaitHook hook) { waitHook = hook; }
int forkDepth() { return forks; }

void waitInterruptibly(const std::function<bool(std::chrono::milliseconds)> &attempt) {
  bool isDone = false;
  const auto waitBriefly = [&] { isDone = attempt(kBriefWait); };
  // Most waits are over by then, and cost the host nothing.
  waitBriefly();
  while (!isDone) {
    const WaitHook hook = waitHook;
    if (!hook)
      waitBriefly();
    else if (!hook(waitBriefly))
      throw Interrupted();
  }
}

void waitUntil(const std::function<bool()> &isReady) {
  if (isReady())
    return;
  waitInterruptibly([&](std::chrono::milliseconds limit) {
    const auto deadline = std::chrono::steady_clock::now() + limit;
    for (auto pause = 20us; std::chrono::steady_clock::now() < deadline; pause *= 2) {
      std::this_thread::sleep_for(std::min<std::chrono::microseconds>(pause, 5ms));
      if (isReady())
        return true;
    }
    return false;
  });
}

void Turn::lock() {
  const uint64_t self = threadNumber();
  if (holder != self) {
    waitUntil([&] {
      uint64_t last = holder;
      return !isInThisProcess(last) && holder.compare_exchange_strong(last, self);
    });
    depth = 0;
  }
  ++depth;
}

void Turn::unlock() {
  if (--depth == 0)
    holder = 0;
}

} // namespace solder::runtime
