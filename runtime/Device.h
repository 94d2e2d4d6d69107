#pragma once

#include "runtime/Plan.h"

#include <chrono>
#include <climits>
#include <functional>
#include <memory>

namespace solder::runtime {

/// A `CUstream` on `cuda`, where null is the default stream. Host devices ignore it.
using Stream = void *;

/// Memory that a launch may touch.
struct Region {
  const char *begin = nullptr, *end = nullptr;
  bool isWritable = false;
  bool isFresh = false; ///< It holds nothing yet that a kernel may read.
};

constexpr std::string_view nameOf(Target::Kind kind) {
  return kind == Target::Kind::cuda ? "cuda" : kind == Target::Kind::cpu ? "cpu" : "cuda-sim";
}
using solder::nameOf;

/// A CUDA graph that a stream is recording into.
struct Capture {
  uint64_t id = 0;
  void *graph = nullptr;
  explicit operator bool() const { return graph != nullptr; }
};

/// A point in a stream's work. It may outlive the stream.
using Fence = std::shared_ptr<void>;

/// Memory that both the host and kernels reach.
struct MappedMemory {
  void *host = nullptr;
  uint64_t address = 0; ///< For kernels.
};

/// What the part of a GPU that runs a stream can hold of one kernel.
struct Capacity {
  int multiprocessors = INT_MAX;
  int64_t residentBlocks = INT64_MAX;
  /// The launch's own cluster size if that fits, else a smaller one to try.
  int clusterBlocks = INT_MAX;
};

/// A kernel that is ready to launch. Safe to launch from several threads at once.
class Kernel {
public:
  virtual ~Kernel() = default;
  /// Runs `blocks` blocks, at least one. `arguments` holds one slot for each of the launch's
  /// arguments, and may be reused as soon as this returns.
  virtual void launch(int64_t blocks, std::span<const uint64_t> arguments, Stream stream) const = 0;
  /// A launch on `cuda-sim`, where an access outside `regions` is an error.
  virtual void launchWithin(int64_t blocks, std::span<const uint64_t> arguments,
                            std::span<const Region> /*regions*/) const {
    launch(blocks, arguments, nullptr);
  }
  /// A launch that may start as soon as the kernel before it in the stream lets it.
  virtual void launchEarly(int64_t blocks, std::span<const uint64_t> arguments,
                           Stream stream) const {
    launch(blocks, arguments, stream);
  }
  virtual Capacity capacityIn(Stream /*stream*/) const { return {}; }
};

/// One launch of a run, with its formulas worked out and its addresses filled in.
struct Step {
  const Kernel *kernel = nullptr;
  int64_t blocks = 0;
  std::span<const uint64_t> arguments;
  bool startsEarly = false;
};

/// Steps that a device launches as one. Their kernels must outlive it, and one thread uses it at a
/// time.
class Recording {
public:
  virtual ~Recording() = default;
  /// Gives step `index` other blocks and arguments, from the next launch on.
  virtual void change(size_t index, const Step &step) = 0;
  virtual void launch(Stream stream) = 0;
};

/// Code on a device. It outlives its kernels.
class LoadedModule {
public:
  virtual ~LoadedModule() = default;
  /// Prepares `launch.entry` for that launch's threads, cluster, shared memory and cooperation.
  virtual std::unique_ptr<Kernel> kernel(const Launch &launch) = 0;
};

/// Where plans run. Every method is thread-safe and throws `Error`. A device lives until the
/// process ends. The methods that have a body here have the one that suits a host device, whose
/// memory is the process's and whose work is finished when the call that starts it returns.
class Device {
public:
  /// The device called "cuda", "cuda:N", "cpu" or "cuda-sim"; for "", the default one.
  static Device &named(std::string_view name);
  /// The one that SOLDER_DEVICE names, else "cuda" if there is a GPU, else "cpu".
  static Device &preferred();
  /// The names of the devices present: the GPUs, "cpu", "cuda-sim".
  static std::vector<std::string> present();
  /// The GPU that CUDA's managed memory at this address was allocated for.
  static Device &holding(const void *managed);

  Device(const Device &) = delete;
  Device &operator=(const Device &) = delete;
  virtual ~Device() = default;

  /// "cuda:N", "cpu" or "cuda-sim".
  const std::string &name() const { return label; }
  const Target &target() const { return description; }
  bool isHost() const { return description.kind != Target::Kind::cuda; }
  /// The N of "cuda:N"; 0 for a host device.
  virtual int index() const { return 0; }
  /// The size of a GPU's memory.
  virtual size_t memoryBytes() const { return SIZE_MAX; }

  virtual std::unique_ptr<LoadedModule> load(const Module &module) = 0;
  /// Turns a module into the form that loads fastest here, for caching: PTX into a cubin.
  virtual void assemble(Module & /*module*/) {}

  /// Memory aligned to 256 bytes, usable in `stream`'s order. Gives null for 0 bytes. Neither this
  /// nor `free` is for a capturing stream.
  virtual void *allocate(size_t bytes, Stream stream);
  /// The same, but usable at once in every stream, and allowed during a capture.
  virtual void *allocateAtOnce(size_t bytes) { return allocate(bytes, nullptr); }
  /// Gives the memory back once `stream`'s earlier work is done. Accepts null.
  virtual void free(void *memory, Stream stream) noexcept;
  /// The copies and the fill are in `stream`'s order. `host` may be reused, or read, on return.
  virtual void upload(void *device, const void *host, size_t bytes, Stream stream);
  virtual void download(void *host, const void *device, size_t bytes, Stream stream);
  virtual void copy(void *to, const void *from, size_t bytes, Stream stream);
  virtual void fill(void *memory, uint8_t byte, size_t bytes, Stream stream);
  /// Like `allocateAtOnce`, but freed without a stream: its users must have finished by then.
  virtual std::shared_ptr<void> allocateLasting(size_t bytes, bool zeroed);
  /// Zeroed. It is never freed, and the host can read it whatever becomes of the device.
  virtual MappedMemory allocateMapped(size_t bytes);

  /// A stream that doesn't synchronize with the default one.
  virtual Stream createStream() { return nullptr; }
  virtual void destroyStream(Stream /*stream*/) noexcept {}
  /// Throws for a capturing stream, as `upload` and `download` do, and leaves the capture valid.
  virtual void synchronize(Stream /*stream*/) {}
  virtual bool isIdle(Stream /*stream*/) { return true; }
  /// Waits for every stream. A last resort, since CUDA then ends any capture that is under way.
  virtual void waitForAll() {}
  virtual void waitForAllUntil(std::chrono::steady_clock::time_point /*deadline*/) noexcept {}
  /// The end of what a stream that isn't capturing holds now.
  virtual Fence mark(Stream /*stream*/) { return nullptr; }
  /// Makes the stream's future work wait for the fence. Only during a capture does the host wait.
  virtual void await(const Fence & /*fence*/, Stream /*stream*/) {}
  /// Makes `later`'s future work wait for what `earlier` holds now. The host doesn't wait.
  virtual void order(Stream /*earlier*/, Stream /*later*/) {}
  /// Tells apart the parts of a GPU that streams are confined to. It is 0 for all of the device.
  virtual uint64_t partitionOf(Stream /*stream*/) { return 0; }
  /// Tells streams apart even where a handle has been reused. Not for a capturing stream.
  virtual uint64_t identify(Stream /*stream*/) { return 0; }
  virtual Capture captureOf(Stream /*stream*/) { return {}; }
  /// Holds `object` for as long as the graph, or anything made from it, exists.
  virtual void attach(const Capture & /*capture*/, const std::shared_ptr<const void> & /*object*/) {
  }
  /// The steps as one unit, for launches in `stream`. Null where the device has no such thing.
  virtual std::unique_ptr<Recording> record(std::span<const Step> /*steps*/, Stream /*stream*/) {
    return nullptr;
  }
  /// Like `mark`, but it also notes when the device gets there.
  virtual Fence stamp(Stream stream);
  /// Takes two stamps of one stream, and waits for the later one.
  virtual double secondsBetween(const Fence &start, const Fence &end);
  /// The seconds that the device spends on what `work` puts in `stream`. Waits for it.
  virtual double time(Stream stream, const std::function<void()> &work);

protected:
  Device(std::string name, Target target)
      : label(std::move(name)), description(std::move(target)) {}
  [[noreturn]] void throwOutOfMemory(size_t bytes) const;

private:
  std::string label;
  Target description;
};

/// Each is called at most once, by the registry. Defined in runtime/cpu and runtime/sim.
std::unique_ptr<Device> createCpuDevice();
std::unique_ptr<Device> createSimDevice();

} // namespace solder::runtime
