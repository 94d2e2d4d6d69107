#include "runtime/cpu/Threads.h"

#include "runtime/Waiting.h"

#include <solder/error.h>

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cfenv>
#include <charconv>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#ifdef __SANITIZE_THREAD__
#define SOLDER_THREAD_SANITIZER
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define SOLDER_THREAD_SANITIZER
#endif
#endif
#ifdef SOLDER_THREAD_SANITIZER
#include <thread>
#endif

namespace solder::runtime::cpu {
namespace {

constexpr int kMaxThreads = 1024, kMaxShares = 64;

std::atomic<int> chosenLimit = 0;

/// Whether a fork made this process, even one from before Solder was loaded.
bool isForkedProcess() {
  constexpr unsigned long kForkedWithoutExec = 0x40;
  std::string status, skipped;
  std::getline(std::ifstream("/proc/self/stat"), status, '\0');
  // The flags are the seventh field after the program's name, which may hold anything.
  std::istringstream fields(status.substr(status.rfind(')') + 1));
  for (int field = 0; field < 6; ++field)
    fields >> skipped;
  unsigned long flags = 0;
  fields >> flags;
  return forkDepth() > 0 || (flags & kForkedWithoutExec) != 0;
}

/// OpenMP through the entry points of libgomp, which LLVM's and Intel's runtimes offer too. It is
/// loaded at run time so that Solder shares the pool of a host that has one, such as PyTorch.
struct OpenMp {
  void (*parallel)(void (*body)(void *), void *data, unsigned threads, unsigned flags) = nullptr;
  int (*maxThreads)() = nullptr;
  int (*threadNumber)() = nullptr;

  /// libgomp's threads don't survive a fork, and the child would wait for them forever.
  bool isUsable() const { return parallel && forkDepthWhenFound == forkDepth(); }

  static const OpenMp &get() {
    static const OpenMp loaded = load();
    return loaded;
  }

private:
  int forkDepthWhenFound = forkDepth();

  static OpenMp load() {
    OpenMp present = findIn(RTLD_DEFAULT);
    if (!present.parallel)
      present = open(RTLD_NOLOAD);
    if (!present.parallel)
      return open(0);
    // There is no asking whether the parent process had started its threads.
    return isForkedProcess() ? OpenMp{} : present;
  }

  static OpenMp open(int presence) {
    for (const char *name : {"libgomp.so.1", "libomp.so.5", "libomp.so", "libiomp5.so"})
      if (void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE | presence))
        return findIn(library);
    return {};
  }

  static OpenMp findIn(void *library) {
    OpenMp found;
    found.parallel = reinterpret_cast<decltype(parallel)>(dlsym(library, "GOMP_parallel"));
    found.maxThreads = reinterpret_cast<int (*)()>(dlsym(library, "omp_get_max_threads"));
    found.threadNumber = reinterpret_cast<int (*)()>(dlsym(library, "omp_get_thread_num"));
    return found.parallel && found.maxThreads && found.threadNumber ? found : OpenMp{};
  }
};

int limitFromEnvironment() {
  const char *setting = std::getenv("SOLDER_NUM_THREADS"); // NOLINT(concurrency-mt-unsafe)
  const std::string text = setting ? setting : "";
  int limit = 0;
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), limit);
  if (!text.empty() && (failure != std::errc() || *end != '\0' || limit < 0))
    throw Error("SOLDER_NUM_THREADS is '" + text + "'; it must be a count, or 0 for the default");
  return limit;
}

/// Each thread starts with a contiguous share of the tasks, which suits the prefetchers and its own
/// cache on a repeated call, and then helps with the others' shares.
class Team {
public:
  Team(int64_t tasks, int threads, const std::function<void(int, int64_t)> &work)
      : threads(threads), count(std::min(threads, kMaxShares)), work(work) {
    for (int i = 0; i < count; ++i) {
      shares[i].next.store(tasks * i / count, std::memory_order_relaxed);
      shares[i].end = tasks * (i + 1) / count;
    }
    fegetmode(&callersMode);
  }

  /// The caller is thread 0. Those that aren't needed leave at once.
  void join(int thread) {
    if (thread == 0)
      return takeTasks(0);
    if (thread >= threads)
      return;
    // Rounding and flushing must not depend on which thread runs a task.
    femode_t ownMode;
    fegetmode(&ownMode);
    fesetmode(&callersMode);
    takeTasks(thread);
    fesetmode(&ownMode);
  }

private:
  struct alignas(64) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };

  void takeTasks(int thread) {
    for (int i = 0; i < count; ++i) {
      Share &share = shares[(thread + i) % count];
      // Looking first leaves a finished share's line in every thread's cache.
      while (share.next.load(std::memory_order_relaxed) < share.end)
        if (const int64_t task = share.next++; task < share.end)
          work(thread, task);
    }
  }

  std::array<Share, kMaxShares> shares; ///< In place, so that a launch allocates nothing.
  int threads, count;
  const std::function<void(int, int64_t)> &work;
  femode_t callersMode{};
};

void runTeam(Team &team, int threads) {
#ifdef SOLDER_THREAD_SANITIZER
  // The sanitizer can't see the barriers inside an OpenMP runtime that was built without it.
  std::vector<std::jthread> helpers;
  for (int i = 1; i < threads; ++i)
    helpers.emplace_back(&Team::join, &team, i);
  team.join(0);
#else
  // libgomp ends the threads that a smaller team leaves out, and the next launch would have to
  // start new ones. So every team has the same size.
  OpenMp::get().parallel(
      [](void *own) { static_cast<Team *>(own)->join(OpenMp::get().threadNumber()); }, &team,
      std::max(threads, threadLimit()), 0);
#endif
}

} // namespace

void setThreadLimit(int limit) {
  if (limit < 0)
    throw Error("the thread limit is " + std::to_string(limit) +
                "; it must be a count, or 0 for the default");
  chosenLimit = limit;
}

int threadLimit() {
  static const int environmentLimit = limitFromEnvironment();
  const OpenMp &openMp = OpenMp::get();
  if (!openMp.isUsable())
    return 1;
  const int chosen = chosenLimit;
  const int limit = chosen > 0 ? chosen : environmentLimit;
  return std::min(limit > 0 ? limit : openMp.maxThreads(), kMaxThreads);
}

void forEachTask(int64_t tasks, int threads, const std::function<void(int, int64_t)> &work) {
  if (threads <= 1 || !OpenMp::get().isUsable()) {
    for (int64_t task = 0; task < tasks; ++task)
      work(0, task);
    return;
  }
  Team team(tasks, threads, work);
  runTeam(team, threads);
}

} // namespace solder::runtime::cpu
