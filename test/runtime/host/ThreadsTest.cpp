#include "runtime/cpu/Threads.h"

#include <solder/error.h>

#include <gmock/gmock.h>

#include <atomic>
#include <cfenv>
#include <filesystem>
#include <set>
#include <thread>

namespace solder::runtime::cpu {
namespace {

TEST(CpuThreads, RunEachTaskOnce) {
  for (const int threads : {1, 2, 5}) {
    std::vector<std::atomic<int>> runs(1003);
    forEachTask(std::ssize(runs), threads, [&](int thread, int64_t task) {
      EXPECT_LT(thread, threads);
      ++runs[task];
    });
    EXPECT_EQ(std::count(runs.begin(), runs.end(), 1), std::ssize(runs));
  }
}

TEST(CpuThreads, LeaveTheWorkToTheCallerWithALimitOfOne) {
  const std::thread::id caller = std::this_thread::get_id();
  forEachTask(9, 1, [&](int, int64_t) { EXPECT_EQ(std::this_thread::get_id(), caller); });
}

TEST(CpuThreads, ShareTheCallersRoundingMode) {
  forEachTask(4, 4, [](int, int64_t) {});
  std::fesetround(FE_UPWARD);
  forEachTask(100000, 4, [](int, int64_t) { ASSERT_EQ(std::fegetround(), FE_UPWARD); });
  std::fesetround(FE_TONEAREST);
}

TEST(CpuThreads, OutliveALaunchThatNeedsFewer) {
  const auto threadsOfProcess = [] {
    using Entries = std::filesystem::directory_iterator;
    return std::set<std::filesystem::path>(Entries("/proc/self/task"), Entries());
  };
  setThreadLimit(4);
  forEachTask(4, 4, [](int, int64_t) {});
  const auto before = threadsOfProcess();
  forEachTask(2, 2, [](int thread, int64_t) { EXPECT_LT(thread, 2); });
  forEachTask(4, 4, [](int, int64_t) {});
  EXPECT_THAT(threadsOfProcess(), testing::IsSubsetOf(before));
  setThreadLimit(0);
}

TEST(CpuThreads, ObeyTheLimit) {
  const int usual = threadLimit();
  setThreadLimit(1);
  EXPECT_EQ(threadLimit(), 1);
  EXPECT_THROW(setThreadLimit(-1), Error);
  setThreadLimit(0);
  EXPECT_EQ(threadLimit(), usual);
}

} // namespace
} // namespace solder::runtime::cpu
