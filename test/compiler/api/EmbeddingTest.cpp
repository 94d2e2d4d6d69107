#include "test/compiler/api/OnDevices.h"

#include <dlpack/dlpack.h>

#include <future>
#include <map>

namespace solder {
namespace {

SUITE_ON_DEVICES(Embedding);

/// Without fusion, its intermediate values need a workspace.
Function unfused() {
  return compile([](Tensor x) { return flip(x * 2) + 1; }, {.settings = "fusion=off"});
}

TEST_P(Embedding, BorrowedMemoryHasAnyStrides) {
  Tensor memory = counting({8});
  auto *data = static_cast<float *>(memory.data());
  Tensor x = Tensor::borrow(data + 5, DType::f32, {2, 3}, {0, -2}, device);
  EXPECT_EQ(floats(x), (Floats{5, 3, 1, 5, 3, 1}));
  Tensor::borrow(data + 6, DType::f32, {3}, {-2}, device).assign(sum(x, 0));
  EXPECT_EQ(floats(memory), (Floats{0, 1, 2, 3, 6, 5, 10, 7}));

  EXPECT_REFUSED(Tensor::borrow(nullptr, DType::f32, {1}, device), "the data is null");
  EXPECT_REFUSED(Tensor::borrow(data + 1, DType::f64, {1}, device), "not aligned");
  EXPECT_REFUSED(Tensor::borrow(data, DType::f32, {2}, {INT64_MIN}, device), "reaches past");
  EXPECT_EQ(sum(Tensor::borrow(nullptr, DType::f32, {0, 3}, device)).item<float>(), 0);
}

TEST_P(Embedding, DLPackSharesMemoryAndFreesItOnce) {
  int64_t inUse = counter(Counter::bytes_in_use);
  DLManagedTensor *exported = counting({2, 3}).view(1, 1).to_dlpack();
  DLTensor &description = exported->dl_tensor;
  EXPECT_EQ(description.device.device_type, device.is_host() ? kDLCPU : kDLCUDA);
  EXPECT_EQ(description.strides[0], 3);

  description.dtype.lanes = 4;
  EXPECT_REFUSED(Tensor::from_dlpack(exported, device), "4 lane");
  description.dtype.lanes = 1;
  description.data = static_cast<char *>(description.data) - 4;
  description.byte_offset = 4;
  Tensor pending = Tensor::from_dlpack(exported, device) * 2;
  EXPECT_EQ(floats(pending), (Floats{2, 4, 8, 10}));
  pending = Tensor();
  EXPECT_EQ(counter(Counter::bytes_in_use), inUse);
}

TEST_P(Embedding, AWarmCallAllocatesNothing) {
  Function function = unfused();
  Tensor x = counting({4}), y = counting({4});
  function.warm_up({x}, {y});
  int64_t allocations = counter(Counter::allocations);
  function.run({x}, {y});
  EXPECT_EQ(counter(Counter::allocations), allocations);
  EXPECT_EQ(floats(y), (Floats{7, 5, 3, 1}));
}

TEST_P(Embedding, TheCallerMayGiveTheWorkspace) {
  Function function = unfused();
  Tensor x = counting({4}), y = counting({4});
  size_t bytes = function.workspace_bytes({x}, {y});
  ASSERT_GT(bytes, 0);
  Tensor workspace = Tensor::from(Floats(bytes / 4), {bytes / 4}, device);
  Stream stream = Stream::create(device);
  {
    StreamScope small(stream, workspace.data(), 4);
    EXPECT_REFUSED(function.run({x}, {y}), "workspace");
  }
  StreamScope scope(stream, workspace.data(), bytes);
  function.run({x}, {y});
  EXPECT_EQ(floats(y), (Floats{7, 5, 3, 1}));
  EXPECT_THAT(floats(workspace), testing::Contains(6));
}

TEST_P(Embedding, TheAllocatorServesTensorsAndTemporaries) {
  Tensor arena = Tensor::empty({1 << 16}, DType::u8, device);
  size_t used = 0, limit = arena.size();
  std::map<void *, size_t> live;
  int requests = 0;
  set_allocator({[&](size_t bytes, const Stream &) -> void * {
                   if (used + bytes > limit)
                     return nullptr;
                   ++requests;
                   void *memory = static_cast<char *>(arena.data()) + used;
                   used += (bytes + 255) / 256 * 256;
                   return live.emplace(memory, bytes).first->first;
                 },
                 [&](void *memory, size_t bytes, const Stream &) {
                   EXPECT_EQ(live[memory], bytes);
                   live.erase(memory);
                 }});
  {
    Tensor x = counting({4}), y = unfused().run({x})[0], pending = x + y;
    EXPECT_EQ(requests, 3);
    limit = 0;
    EXPECT_REFUSED(eval(pending), "out of memory");
    set_allocator({});
    EXPECT_EQ(floats(pending), (Floats{7, 6, 5, 4}));
  }
  EXPECT_TRUE(live.empty());
}

TEST_P(Embedding, RunningOutOfMemoryLeavesTheLibraryUsable) {
  EXPECT_REFUSED(Tensor::empty({int64_t(1) << 46}, DType::f64, device), "out of memory");
  EXPECT_EQ(sum(counting({4})).item<int>(), 6);
}

TEST_P(Embedding, ScopesNestAndStreamsCanBeOrdered) {
  Stream first = Stream::create(device), second = Stream::create(device);
  StreamScope outer(first);
  Tensor x = counting({1 << 16}) + 1;
  eval(x);
  {
    second.wait_for(first);
    StreamScope inner(second);
    EXPECT_EQ(Stream::current(device).handle(), second.handle());
    EXPECT_EQ(max(x).item<int>(), 1 << 16);
  }
  EXPECT_EQ(Stream::current(device).handle(), first.handle());
}

TEST_P(Embedding, ThreadsShareStoredTensorsAndKeepTheirOwnErrors) {
  Tensor table = counting({16});
  auto work = [&](int id) {
    StreamScope scope(Stream::create(device));
    Tensor own = counting({16});
    for (int i = 0; i < 20; ++i) {
      Tensor before = sum(own);
      own.assign(own + table);
      EXPECT_EQ(before.item<int>(), 120 * (i + 1));
      Tensor picked = take(table, Tensor::from({id % 2 == 0 ? i % 16 : 16}, {}, device));
      if (id % 2 == 0)
        EXPECT_EQ(picked.item<int>(), i % 16);
      else
        EXPECT_REFUSED(picked.item<int>(), "out of range");
    }
  };
  std::vector<std::future<void>> threads;
  for (int id = 0; id < 4; ++id)
    threads.push_back(std::async(std::launch::async, work, id));
  for (std::future<void> &thread : threads)
    thread.get();
}

} // namespace
} // namespace solder
