#include "compiler/jit/DiskCache.h"
#include "runtime/Counters.h"
#include "runtime/file/Files.h"
#include "test/jit/Support.h"
#include "test/runtime/ScalePlan.h"

#include <csignal>

#include <sys/resource.h>
#include <sys/wait.h>

namespace solder::jit::test {
namespace {

namespace fs = std::filesystem;
using testing::Each;
using testing::ElementsAre;
using testing::IsEmpty;

class Disk : public testing::Test {
protected:
  DiskCache cache(const std::string &key, const std::string &build = "build") const {
    return {key, caches.folder, maxBytes, build};
  }
  /// Stores a plan that is known by its code.
  static void store(const DiskCache &cache, const std::string &code) {
    runtime::Plan plan = scalePlan();
    plan.modules[0].bytes = code;
    cache.store(plan, {{.name = "scale"}});
  }
  static std::vector<std::string> contents(const DiskCache &cache, bool takesFirst = false) {
    std::vector<std::string> codes;
    cache.search([&](codegen::Result &result) {
      EXPECT_EQ(result.kernels.at(0).name, "scale");
      codes.push_back(result.plan.modules[0].bytes);
      return takesFirst;
    });
    return codes;
  }
  /// Starts a process that exits with 0 if `body` passes its checks.
  static pid_t spawn(const std::function<void()> &body) {
    std::fflush(nullptr);
    pid_t child = fork();
    if (child == 0) {
      body();
      _exit(HasFailure() ? 1 : 0);
    }
    return child;
  }
  static void expectSuccess(pid_t child) {
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }

  FreshCaches caches;
  int64_t maxBytes = 1 << 24;
};

TEST_F(Disk, IsKeyedByFamilyAndBuild) {
  store(cache("a"), "one");
  store(cache("a"), "two");
  store(cache("a"), "two");
  EXPECT_THAT(contents(cache("a")), testing::UnorderedElementsAre("one", "two"));
  EXPECT_THAT(contents(cache("b")), IsEmpty());
  EXPECT_THAT(contents(cache("a", "upgrade")), IsEmpty());
  EXPECT_EQ(caches.files().size(), 2);
}

TEST_F(Disk, DropsDamagedEntries) {
  store(cache("a"), "code");
  std::string path = caches.files().at(0), whole = runtime::readFile(path), flipped = whole;
  flipped[whole.size() / 2] ^= 1;
  for (const std::string &damaged : {std::string(), whole.substr(0, whole.size() - 1), flipped}) {
    runtime::replaceFile(path, damaged);
    EXPECT_THAT(contents(cache("a")), IsEmpty());
    EXPECT_THAT(caches.files(), IsEmpty());
  }
}

TEST_F(Disk, DropsAnEntryThatWontLoad) {
  store(cache("a"), "code");
  cache("a").search([](codegen::Result &) -> bool { throw Error("the driver has changed"); });
  EXPECT_THAT(caches.files(), IsEmpty());
}

TEST_F(Disk, StaysUnderItsCapAndKeepsWhatIsUsed) {
  maxBytes = 16 * 4000;
  std::string code(1000, 'x');
  store(cache("favourite"), code);
  for (int i = 0; i < 120; ++i) {
    // The file system's clock is coarser than this loop.
    for (const fs::path &path : caches.files())
      fs::last_write_time(path, fs::last_write_time(path) - std::chrono::seconds(1));
    ASSERT_THAT(contents(cache("favourite"), /*takesFirst=*/true), ElementsAre(code));
    store(cache(std::to_string(i)), code);
  }
  store(cache("huge"), std::string(maxBytes, 'x'));
  int64_t bytes = 0;
  for (const fs::path &path : caches.files())
    bytes += int64_t(fs::file_size(path));
  EXPECT_LE(bytes, maxBytes);
  EXPECT_GT(bytes, maxBytes / 2);
}

TEST_F(Disk, RacingProcessesSeeOnlyWholeEntries) {
  std::string code(100000, 'x');
  std::vector<pid_t> children;
  for (int i = 0; i < 4; ++i)
    children.push_back(spawn([&] {
      for (int round = 0; round < 20; ++round) {
        store(cache("a"), code);
        EXPECT_TRUE(contents(cache("a")) == std::vector{code});
      }
    }));
  std::ranges::for_each(children, expectSuccess);
  EXPECT_EQ(caches.files().size(), 1);
}

TEST_F(Disk, AFullDiskLeavesNothingBehind) {
  expectSuccess(spawn([&] {
    std::signal(SIGXFSZ, SIG_IGN);
    rlimit limit = {100, 100};
    setrlimit(RLIMIT_FSIZE, &limit);
    store(cache("a"), std::string(1000, 'x'));
  }));
  EXPECT_THAT(caches.files(), IsEmpty());
}

TEST_F(Disk, AReadOnlyFolderStillServes) {
  store(cache("a"), "old");
  fs::path shard = caches.files().at(0).parent_path();
  for (const fs::path &folder : {fs::path(caches.folder), shard.parent_path(), shard})
    fs::permissions(folder, fs::perms(0555));
  expectSuccess(spawn([&] {
    constexpr uid_t kNobody = 65534; // Permissions don't hold for root.
    ASSERT_TRUE(getuid() != 0 || setuid(kNobody) == 0);
    store(cache("a"), "new");
    EXPECT_THAT(contents(cache("a")), ElementsAre("old"));
  }));
  for (const fs::path &folder : {fs::path(caches.folder), shard.parent_path(), shard})
    fs::permissions(folder, fs::perms::owner_all);
}

TEST_F(Disk, TheEnvironmentNamesTheFolderAndTheCap) {
  EXPECT_EQ(cacheFolder(), caches.folder);
  {
    Variable cap("SOLDER_CACHE_MAX_MB", "1 GB");
    EXPECT_REFUSED(DiskCache("a"), "SOLDER_CACHE_MAX_MB must be a whole number");
  }
  Variable own("SOLDER_CACHE_DIR", ""), home("HOME", "/home/user"), shared("XDG_CACHE_HOME", "/x");
  EXPECT_EQ(cacheFolder(), "/x/solder");
  Variable unset("XDG_CACHE_HOME", "");
  EXPECT_EQ(cacheFolder(), "/home/user/.cache/solder");
}

class CachedPrograms : public OnEachDevice {
protected:
  /// As a new process would: with nothing in memory.
  static int64_t compilationsOfARun(const Options &options = {}) {
    clearPlanCache();
    Program program(rowSums(), device(), options);
    EXPECT_THAT(sumOnes(program, 4, 8), Each(8));
    EXPECT_FALSE(program.explain(List{{nullptr, {4, 8}}}).at(0).name.empty());
    return program.compilations();
  }

  FreshCaches caches;
};
SOLDER_ON_EACH_DEVICE(CachedPrograms);

TEST_P(CachedPrograms, ComeFromDiskUntilTheEntryIsDamaged) {
  int64_t hits = runtime::counters().diskHits;
  EXPECT_EQ(compilationsOfARun(), 1);
  EXPECT_EQ(compilationsOfARun({.mayCompile = false}), 0);
  EXPECT_EQ(runtime::counters().diskHits, hits + 1);
  fs::resize_file(caches.files().at(0), 100);
  EXPECT_EQ(compilationsOfARun(), 1);
  EXPECT_EQ(compilationsOfARun(), 0);
}

TEST_P(CachedPrograms, RunWithoutAUsableFolder) {
  runtime::replaceFile(caches.folder + "/file", "");
  Variable variable("SOLDER_CACHE_DIR", caches.folder + "/file/cache");
  EXPECT_EQ(compilationsOfARun(), 1);
}

} // namespace
} // namespace solder::jit::test
