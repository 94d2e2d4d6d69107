// Solder among the streams, graphs and contexts of its host. Each test needs a GPU.

#include "test/compiler/api/OnDevices.h"
#include "test/runtime/HostProgram.h"

#include <future>
#include <optional>

namespace solder {
namespace {

using namespace runtime::test;
using testing::Each;

class Streams : public OnDevices {
protected:
  void SetUp() override {
    OnDevices::SetUp();
    if (!IsSkipped())
      context.emplace();
  }

  Tensor filled(float value, int64_t size = kSize) const {
    return Tensor::from(Floats(size, value), {size}, device);
  }
  /// Writes to the memory that the current stream would hand out next.
  void overwriteFreedMemory() const {
    std::vector<Tensor> takers;
    for (int i = 0; i < 4; ++i)
      twice.run({minusOne}, {takers.emplace_back(Tensor::empty({kSize}, DType::f32, device))});
  }
  /// Compiles ahead, so that the host doesn't outlast a `delay`.
  void warmUp() {
    minusOne = filled(-1);
    floats(twice.run({minusOne})[0]);
  }

  static constexpr int64_t kSize = 1 << 16;
  std::optional<HostContext> context;
  Function twice = compile([](Tensor x) { return x * 2; });
  Tensor minusOne;
};
INSTANTIATE_TEST_SUITE_P(, Streams, testing::Values("cuda"), nameOfDevice);

TEST_P(Streams, ATensorMayOutliveItsBorrowedStream) {
  warmUp();
  int64_t inUse = counter(Counter::bytes_in_use);
  std::vector<Tensor> results;
  {
    HostStream stream;
    StreamScope scope(Stream::borrow(stream, device));
    results = {twice.run({minusOne})[0], twice.run({minusOne})[0]};
    Stream::current(device).synchronize();
  }
  EXPECT_THAT(floats(results[0] + results[1]), Each(-4));
  results.clear();
  EXPECT_EQ(counter(Counter::bytes_in_use), inUse);
  // Running out of memory frees what waits for streams that never come back.
  EXPECT_REFUSED(Tensor::empty({int64_t(1) << 46}, DType::f64, device), "out of memory");
  EXPECT_THAT(floats(twice.run({minusOne})[0]), Each(-2));
}

TEST_P(Streams, ABorrowedStreamUsesItsDroppedMemoryAgain) {
  HostStream stream;
  StreamScope scope(Stream::borrow(stream, device));
  void *first = Tensor::empty({kSize}, DType::f32, device).data();
  EXPECT_EQ(Tensor::empty({kSize}, DType::f32, device).data(), first);
}

TEST_P(Streams, AnotherThreadMayDropATensorOfAPerThreadStream) {
  warmUp();
  Stream perThread = Stream::borrow(CU_STREAM_PER_THREAD, device);
  Tensor result = filled(0);
  std::promise<Tensor> handedOver;
  std::promise<void> overwritten;
  std::jthread worker([&] {
    HostContext own;
    StreamScope scope(perThread);
    Tensor x = filled(3);
    delay(CU_STREAM_PER_THREAD);
    twice.run({x}, {result});
    handedOver.set_value(std::exchange(x, Tensor()));
    overwritten.get_future().wait();
    EXPECT_THAT(floats(result), Each(6));
  });
  StreamScope scope(perThread);
  handedOver.get_future().get();
  overwriteFreedMemory();
  overwritten.set_value();
}

TEST_P(Streams, ATensorMayBeDroppedWhileASecondStreamReadsIt) {
  warmUp();
  HostStream theirs;
  for (const Stream &second : {Stream::create(device), Stream::borrow(theirs, device)}) {
    Tensor x = filled(3), result = filled(0);
    {
      StreamScope scope(second);
      delay(second.handle());
      twice.run({x}, {result});
    }
    x = Tensor();
    overwriteFreedMemory();
    second.synchronize();
    EXPECT_THAT(floats(result), Each(6));
  }
}

TEST_P(Streams, AnEvaluationDoesntOverwriteWhatASecondStreamReads) {
  warmUp();
  floats(twice.run({minusOne})[0] + 1);
  Stream second = Stream::create(device);
  Tensor x = twice.run({filled(3)})[0], result = filled(0);
  {
    StreamScope scope(second);
    delay(second.handle());
    twice.run({x}, {result});
  }
  x = x + 1;
  eval(x);
  second.synchronize();
  EXPECT_THAT(floats(result), Each(12));
}

TEST_P(Streams, ASecondStreamWaitsForTheOneThatMadeATensor) {
  warmUp();
  Tensor x = filled(5), made;
  Stream first = Stream::create(device);
  {
    StreamScope scope(first);
    delay(first.handle());
    made = twice.run({x})[0];
  }
  Stream second = Stream::create(device);
  Tensor result;
  {
    StreamScope scope(second);
    result = twice.run({made})[0];
  }
  EXPECT_THAT(floats(result), Each(20));
}

TEST_P(Streams, ACaptureMayAllocateAndDropTensors) {
  warmUp();
  HostStream stream;
  StreamScope scope(Stream::borrow(stream, device));
  Tensor x = filled(1), offset = twice.run({filled(5)})[0], unused = filled(0), result;
  int64_t allocations = counter(Counter::allocations);
  HostGraph graph(stream, [&] {
    result = x;
    for (int i = 0; i < 10; ++i)
      result = twice.run({result})[0];
    offset = offset + 1;
    eval(offset);
    result = result + offset;
    eval(result);
    offset = unused = Tensor();
    EXPECT_REFUSED(floats(result), "while the stream is capturing");
    EXPECT_REFUSED(filled(1), "while the stream is capturing");
    EXPECT_REFUSED(twice.profile({x}), "while the stream is capturing");
  });
  EXPECT_LE(counter(Counter::allocations) - allocations, 4) << "dropped ones are used again";
  for (float value : {1.0F, 2.0F}) {
    x.assign(value);
    overwriteFreedMemory();
    graph.launch(stream);
    EXPECT_THAT(floats(result), Each(value * 1024 + 11));
  }
}

TEST_P(Streams, AGraphLetsGoOfItsTensors) {
  warmUp();
  Stream stream = Stream::create(device);
  StreamScope scope(stream);
  int64_t inUse = counter(Counter::bytes_in_use);
  Tensor x = filled(1), unused = filled(0), result;
  {
    HostGraph graph(stream.handle(), [&] {
      result = twice.run({twice.run({x})[0]})[0];
      x = unused = Tensor();
    });
    graph.launch(stream.handle());
  }
  EXPECT_THAT(floats(result), Each(4));
  result = Tensor();
  // The driver lets go on a thread of its own.
  for (int tries = 0; tries < 500 && counter(Counter::bytes_in_use) > inUse; ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    stream.synchronize();
  }
  EXPECT_LE(counter(Counter::bytes_in_use), inUse);
}

TEST_P(Streams, OtherThreadsWorkOnDuringACapture) {
  warmUp();
  HostStream stream;
  StreamScope scope(Stream::borrow(stream, device));
  Tensor result;
  HostGraph graph(stream, [&] {
    result = twice.run({minusOne})[0];
    std::jthread([&] {
      StreamScope own(Stream::create(device));
      EXPECT_EQ(sum(filled(1, 1 << 20)).item<float>(), 1 << 20);
    }).join();
  });
  graph.launch(stream);
  EXPECT_THAT(floats(result), Each(-2));
}

TEST_P(Streams, TheNextCallOfAnotherFunctionReportsABadIndex) {
  warmUp();
  eval(take(minusOne, Tensor::from({int(kSize)}, {}, device)));
  callDriver("cuStreamSynchronize", static_cast<void *>(nullptr));
  std::jthread([&] { EXPECT_THAT(floats(twice.run({minusOne})[0]), Each(-2)); }).join();
  EXPECT_REFUSED(twice.run({minusOne}), "out of range");
  EXPECT_THAT(floats(twice.run({minusOne})[0]), Each(-2));
}

TEST_P(Streams, AWaitReportsTheBadIndexOfAGraph) {
  Stream stream = Stream::create(device);
  StreamScope scope(stream);
  Tensor table = counting({8}), index = Tensor::from({3}, {}, device), picked;
  HostGraph graph(stream.handle(), [&] { eval(picked = take(table, index)); });
  for (int position : {3, 8, 5}) {
    index.assign(position);
    graph.launch(stream.handle());
    if (position < 8)
      EXPECT_EQ(picked.item<int>(), position);
    else
      EXPECT_REFUSED(stream.synchronize(), "out of range");
  }
}

TEST_P(Streams, ALongRowRunsOnPartOfTheGpu) {
  if (!GreenContext::isSupported())
    GTEST_SKIP() << "no green contexts";
  Function shares = compile([](Tensor x) { return x / sum(x); }, {.fixed_sizes = true});
  for (unsigned multiprocessors : {8, 16, 64}) {
    GreenContext part(multiprocessors);
    for (int64_t size : {1 << 17, 1 << 19, 1 << 22}) {
      Tensor x = filled(1, size), y;
      std::string whole = shares.explain({x});
      {
        StreamScope scope(Stream::borrow(part.stream(), device));
        EXPECT_THAT(floats(shares.run({x})[0]), Each(1.0F / float(size)));
        HostGraph graph(part.stream(), [&] { y = shares.run({x})[0]; });
        graph.launch(part.stream());
        EXPECT_THAT(floats(y), Each(1.0F / float(size)));
      }
      EXPECT_EQ(shares.explain({x}), whole);
    }
  }
}

TEST_P(Streams, AResetOfTheContextIsAClearErrorAndHarmsNothing) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  auto resetAndExit = [&] {
    {
      StreamScope scope(Stream::create(device));
      Function pick = compile([](Tensor x, Tensor i) { return take(x, i) / sum(x); });
      Tensor x = filled(1, 1 << 22), index = Tensor::from({3}, {}, device);
      floats(pick.run({x, index})[0]);
      callDriver("cuDevicePrimaryCtxReset_v2", 0);
      EXPECT_REFUSED(pick.run({x, index}), "was reset");
      HostContext revived;
      EXPECT_REFUSED(pick.run({x, index}), "was reset");
      EXPECT_REFUSED(floats(x), "was reset");
    }
    std::exit(HasFailure() ? 1 : 0);
  };
  EXPECT_EXIT(resetAndExit(), testing::ExitedWithCode(0), "");
}

} // namespace
} // namespace solder
