#pragma once

// Waits that may take long, such as for the compiler.

#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <functional>

namespace solder::runtime {

/// The host has ended a wait. It is no `Error`, so that nothing takes it for a failure to work
/// around.
struct Interrupted : std::exception {
  const char *what() const noexcept override { return "the call was interrupted"; }
};

/// Either calls `waitBriefly` and gives true, or gives false to end the wait.
using WaitHook = bool (*)(const std::function<void()> &waitBriefly);
void setWaitHook(WaitHook hook);

/// Calls `attempt`, which may block for the time that it is given, until it gives true. Throws
/// `Interrupted` if the hook says so.
void waitInterruptibly(const std::function<bool(std::chrono::milliseconds)> &attempt);
/// The same for a condition that can only be asked about.
void waitUntil(const std::function<bool()> &isReady);

/// How many forks lie between this process and the one that loaded Solder.
int forkDepth();

/// A recursive lock that keeps threads from doing the same long work at once. It guards no data: in
/// a forked child it is free, since its holder is gone. `lock` may throw `Interrupted`.
class Turn {
public:
  void lock();
  void unlock();

private:
  std::atomic<uint64_t> holder = 0;
  int depth = 0;
};

} // namespace solder::runtime
