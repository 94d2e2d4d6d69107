// The kernels here are C++ functions that call the simulator's hooks as generated code would.

#include "runtime/sim/Cluster.h"
#include "runtime/sim/SimulatedKernel.h"

#include <solder/error.h>

#include <gmock/gmock.h>

#include <bit>
#include <numeric>

namespace solder::runtime::sim {
namespace {

using testing::Each;
using testing::HasSubstr;
using testing::ThrowsMessage;

template <typename Result = void, typename... Arguments>
Result call(std::string_view hook, Arguments... arguments) {
  const void *address = std::ranges::find(Cluster::hooks(), hook, &host::Import::name)->address;
  return reinterpret_cast<Result (*)(Arguments...)>(const_cast<void *>(address))(arguments...);
}

constexpr int64_t kThreads = 64, kWord = sizeof(int32_t), kSharedBytes = kThreads * kWord;

/// What a kernel sees. Its one argument is an array of `kWords` words.
struct Thread {
  static constexpr int64_t kWords = 512;
  const uint64_t *arguments;
  int id, block;
  char *sharedMemory;

  int32_t &global(int64_t word, int64_t access = kStore, int64_t width = kWord) const {
    return *call<int32_t *>(kAccessHook, arguments[0], 0L, word * kWord, width, access);
  }
  int32_t &shared(int64_t word, int64_t access) const {
    return *call<int32_t *>(kAccessHook, sharedMemory, kSharedBytes, word * kWord, kWord,
                            access | kShared);
  }
  int32_t &remote(int64_t word, int64_t rank) const {
    return *call<int32_t *>(kRemoteHook, sharedMemory, kSharedBytes, word * kWord, kWord, rank);
  }
  void gridBarrier(int blocks) const {
    if (id == 0) {
      int32_t &counter = global(kWords - 1);
      const uint32_t old = counter;
      counter = static_cast<int32_t>(old + (block == 0 ? (1U << 31) - (blocks - 1) : 1));
      call(kAwaitFlipHook, &counter, int64_t{old});
    }
    call(kBarrierHook, 9L);
  }
};

void barrier(int64_t site = 0) { call(kBarrierHook, site); }
void clusterBarrier(int64_t isRelaxed = 0) {
  call(kArriveHook, isRelaxed);
  call(kWaitHook);
}

class Simulator : public testing::Test {
protected:
  template <typename Body> void run(Body /*body*/) {
    Entry *entry = [](const uint64_t *arguments, int32_t id, int32_t block, char *shared) {
      Body()(Thread{arguments, id, block, shared});
    };
    region.begin = reinterpret_cast<char *>(words.data());
    region.end = region.begin + sizeof words;
    const auto argument = reinterpret_cast<uint64_t>(words.data());
    SimulatedKernel({}, launch, entry, 4096).launchWithin(blocks, {&argument, 1}, {&region, 1});
  }

  template <typename Body> void expectFault(const char *message, Body body) {
    EXPECT_THAT([&] { run(body); }, ThrowsMessage<Error>(HasSubstr(message)));
  }

  std::span<int32_t> first(size_t count) { return std::span(words).first(count); }

  alignas(16) std::array<int32_t, Thread::kWords> words{};
  Region region{.isWritable = true};
  Launch launch{
      .entry = "test", .arguments = {{}}, .threads = kThreads, .sharedBytes = kSharedBytes};
  int64_t blocks = 1;
};

TEST_F(Simulator, ShufflesWithinAWarp) {
  run([](Thread t) {
    int64_t sum = t.id;
    for (int64_t lanes = 1; lanes < kWarpSize; lanes *= 2)
      sum += call<int64_t>(kShuffleHook, sum, lanes, lanes);
    t.global(t.id) = static_cast<int32_t>(sum) - t.id / kWarpSize * kWarpSize * kWarpSize;
  });
  EXPECT_THAT(first(kThreads), Each(31 * 32 / 2));
}

TEST_F(Simulator, PassesValuesAcrossABarrier) {
  run([](Thread t) {
    t.shared(t.id, kStore) = t.id;
    barrier();
    t.global(t.id) = t.shared(63 - t.id, kLoad) + t.id;
  });
  EXPECT_THAT(first(kThreads), Each(63));
}

TEST_F(Simulator, RunsEachBlockOnceInAShuffledOrder) {
  blocks = 100;
  run([](Thread t) {
    if (t.id == 0)
      t.global(t.block) = t.global(Thread::kWords - 1)++;
  });
  std::vector<int32_t> inOrder(blocks);
  std::iota(inOrder.begin(), inOrder.end(), 0);
  EXPECT_TRUE(std::ranges::is_permutation(first(blocks), inOrder));
  EXPECT_FALSE(std::ranges::is_sorted(first(blocks)));
}

TEST_F(Simulator, PreemptsBlocks) {
  blocks = 100;
  run([](Thread t) {
    const int32_t begun = t.id == 0 ? t.global(Thread::kWords - 1)++ : 0;
    for (int site = 0; site < 20; ++site)
      barrier(site);
    if (t.id == 0)
      t.global(t.block) = t.global(Thread::kWords - 1) - begun;
  });
  EXPECT_GT(std::ranges::max(first(blocks)), 1) << "no block began while another ran";
}

TEST_F(Simulator, LetsABlockWaitForAnEarlierTicket) {
  blocks = 100;
  run([](Thread t) {
    if (t.id != 0)
      return;
    const int64_t ticket = t.global(Thread::kWords - 1)++;
    if (ticket > 0)
      call(kAwaitEpochHook, &t.global(2 * ticket - 2, kLoad, 2 * kWord), 7L);
    t.global(2 * ticket) = ticket > 0 ? t.global(2 * ticket - 2, kLoad) + 1 : 0;
    t.global(2 * ticket + 1) = 7;
  });
  EXPECT_EQ(words[198], 99);
}

TEST_F(Simulator, ReportsAWaitThatNobodyEnds) {
  expectFault("deadlock", [](Thread t) {
    if (t.id == 0)
      call(kAwaitEpochHook, &t.global(0, kLoad, 2 * kWord), 7L);
  });
}

TEST_F(Simulator, ReportsRacesInGlobalMemory) {
  blocks = 2;
  expectFault("race", [](Thread t) { t.global(t.id, kStore | kExclusive) = 1; });
  expectFault("race", [](Thread t) {
    t.global(t.block * kThreads + t.id, kStore | kExclusive) =
        t.global((1 - t.block) * kThreads + t.id, kLoad | kExclusive);
  });
}

TEST_F(Simulator, ReportsAWriteToWhatIsLoadedAsReadOnly) {
  expectFault("read-only", [](Thread t) {
    const int32_t old = t.global(t.id, kReadonly | kExclusive);
    t.global(t.id, kStore | kExclusive) = old + 1;
  });
  expectFault("read-only", [](Thread t) {
    t.global(t.id, kStore) = 1;
    t.global(t.id, kReadonly | kExclusive);
  });
}

TEST_F(Simulator, TheLastBlockToArriveMayReadWhatOthersReleased) {
  blocks = 20;
  run([](Thread t) {
    if (t.id != 0)
      return;
    t.global(t.block, kStore | kExclusive) = 1;
    int32_t &arrivals = t.global(Thread::kWords - 1);
    call(kSynchronizeHook, &arrivals);
    if (++arrivals == 20)
      for (int other = 0; other < 20; ++other)
        t.global(100, kStore | kExclusive) += t.global(other, kLoad | kExclusive);
  });
  EXPECT_EQ(words[100], 20);
}

TEST_F(Simulator, PoisonsFreshMemory) {
  region.isFresh = true;
  run([](Thread t) { t.global(t.id) = t.shared(t.id, kLoad); });
  EXPECT_THAT(words, Each(-1));
}

TEST_F(Simulator, LandsACopyOnlyAtItsWait) {
  words.fill(5);
  run([](Thread t) {
    t.shared(t.id, kStore) = 0;
    call(kCopyHook, &t.shared(t.id, kStore), &t.global(256, kLoad), kWord);
    const int32_t early = t.shared(t.id, kLoad);
    call(kAwaitCopiesHook);
    t.global(t.id) = 10 * t.shared(t.id, kLoad) + early;
  });
  EXPECT_THAT(first(kThreads), Each(49));
}

TEST_F(Simulator, SharesMemoryInACluster) {
  launch.clusterBlocks = 4;
  blocks = 8;
  run([](Thread t) {
    clusterBarrier(/*isRelaxed=*/1);
    t.remote(t.id, (t.block ^ 3) % 4) = t.block;
    clusterBarrier();
    t.global(t.block * kThreads + t.id) = t.shared(t.id, kLoad) ^ t.block;
  });
  EXPECT_THAT(words, Each(3));
}

TEST_F(Simulator, KeepsEveryBlockAliveAcrossGridBarriers) {
  launch.isCooperative = true;
  blocks = 200;
  run([](Thread t) {
    const volatile int onTheStack = t.block;
    t.global(t.block) = t.block;
    t.gridBarrier(200);
    const int32_t opposite = t.global(199 - t.block, kLoad);
    t.gridBarrier(200);
    t.global(t.block) = opposite + onTheStack;
  });
  EXPECT_THAT(first(blocks), Each(199));
}

TEST_F(Simulator, ReportsBadAddresses) {
  expectFault("thread 63: global store of 4 bytes out of bounds",
              [](Thread t) { t.global(Thread::kWords - 63 + t.id) = 0; });
  expectFault("out of bounds, at byte -4 of argument 0", [](Thread t) { t.global(-1, kLoad); });
  expectFault("16 bytes is misaligned", [](Thread t) { t.global(1, kLoad, 16); });
  expectFault("shared load of 4 bytes out of bounds", [](Thread t) { t.shared(t.id + 1, kLoad); });
  region.isWritable = false;
  expectFault("to an input", [](Thread t) { t.global(0) = 1; });
  EXPECT_THAT(words, Each(0));
}

TEST_F(Simulator, ReportsAMissingBarrier) {
  expectFault("race", [](Thread t) {
    t.shared(t.id, kStore) = 0;
    t.shared(63 - t.id, kLoad);
  });
}

TEST_F(Simulator, ReportsBarriersThatSomeThreadsMiss) {
  expectFault("divergent barrier", [](Thread t) { barrier(t.id % 2); });
  expectFault("deadlock at a barrier", [](Thread t) {
    if (t.id != 7)
      barrier();
  });
  expectFault("deadlock at a shuffle", [](Thread t) {
    if (t.id != 7)
      call<int64_t>(kShuffleHook, 0L, 1L, 0L);
  });
}

TEST_F(Simulator, ReportsStoresToABlockThatMayNotExist) {
  launch.clusterBlocks = 2;
  blocks = 2;
  expectFault("started", [](Thread t) { t.remote(t.id, 1 - t.block) = 0; });
  expectFault("end", [](Thread t) {
    clusterBarrier();
    t.remote(t.id, 1 - t.block) = 0;
  });
}

TEST_F(Simulator, ReportsUnsafeGridBarriers) {
  blocks = 3;
  expectFault("not cooperative", [](Thread t) { t.gridBarrier(3); });
  launch.isCooperative = true;
  words.fill(0);
  expectFault("deadlock at a grid barrier", [](Thread t) { t.gridBarrier(4); });
  blocks = 132 * 32 + 1;
  expectFault("must fit on the device", [](Thread) {});
}

/// Thread 0 loads a panel of 8 lines, and the second warp multiplies it by ones.
class Tiles : public Simulator {
protected:
  static constexpr int64_t kPanelBytes = 1024;
  static constexpr int32_t kTwoOnes = 0x3f803f80;

  Tiles() {
    launch.sharedBytes = kPanelBytes + 2 * sizeof(int64_t);
    words.fill(kTwoOnes);
  }

  static char *full(Thread t) { return t.sharedMemory + kPanelBytes; }
  static char *empty(Thread t) { return full(t) + sizeof(int64_t); }

  static void start(Thread t) {
    if (t.id == 0)
      for (char *mbarrier : {full(t), empty(t)})
        call(kInitializeMbarrierHook, mbarrier, 1L);
    barrier();
  }
  /// Of an array that has 5 lines of 12 elements.
  static void load(Thread t, int64_t expected = kPanelBytes, int64_t pitch = 16) {
    const TileLoad tile{0, 2, 2, 8, 0, {12, 5}, {0, pitch}, {}};
    call(kArriveAtMbarrierHook, full(t), expected);
    call(kLoadTileHook, &tile, t.arguments[0], t.sharedMemory, full(t));
  }
  static GroupMma multiply() {
    const auto format = int64_t(DType::bf16);
    GroupMma mma{{format, format}, 1, 8, {-1, 0, 0}, {0, kPanelBytes, 0}, {}, {}};
    mma.words.fill(kTwoOnes);
    call(kGroupMmaHook, &mma, 1L);
    return mma;
  }
};

TEST_F(Tiles, AreFilledUpWithZeros) {
  run([](Thread t) {
    start(t);
    if (t.id == 0)
      load(t);
    if (t.id < kWarpSize)
      return;
    call(kAwaitMbarrierHook, full(t), 0L);
    const GroupMma mma = multiply();
    if (t.id < kWarpSize + 4)
      for (const int column : {0, 1})
        t.global(2 * (t.id - kWarpSize) + column) =
            static_cast<int32_t>(std::bit_cast<float>(mma.sums[column]));
  });
  EXPECT_THAT(first(8), testing::ElementsAre(12, 12, 12, 12, 12, 0, 0, 0));
}

TEST_F(Tiles, LandOnlyAtTheirMbarrier) {
  expectFault("race at byte", [](Thread t) {
    start(t);
    if (t.id == 0)
      load(t);
    barrier();
    multiply();
  });
}

TEST_F(Tiles, AreInUseUntilTheProductIsWaitedFor) {
  expectFault("race at byte", [](Thread t) {
    start(t);
    if (t.id == 0) {
      load(t);
      call(kAwaitMbarrierHook, empty(t), 0L);
      load(t);
    } else if (t.id >= kWarpSize) {
      call(kAwaitMbarrierHook, full(t), 0L);
      multiply();
      call(kSyncWarpHook, 2L);
      if (t.id == kWarpSize)
        call(kArriveAtMbarrierHook, empty(t), 0L);
      call(kAwaitMmaHook, 0L, 3L);
    }
  });
}

TEST_F(Tiles, MustBringTheBytesThatAreExpected) {
  expectFault("deadlock at an mbarrier", [](Thread t) {
    start(t);
    if (t.id == 0)
      load(t, 2 * kPanelBytes);
    call(kAwaitMbarrierHook, full(t), 0L);
  });
}

TEST_F(Tiles, NeedAlignedLinesAndAnMbarrier) {
  expectFault("no multiple of 16 bytes", [](Thread t) {
    start(t);
    if (t.id == 0)
      load(t, kPanelBytes, 12);
  });
  expectFault("not been initialized", [](Thread t) { load(t); });
}

} // namespace
} // namespace solder::runtime::sim
