// A GPU, through its primary context.

#include "runtime/Counters.h"
#include "runtime/cuda/Assembler.h"
#include "runtime/cuda/Cuda.h"
#include "runtime/cuda/Graphs.h"
#include "runtime/cuda/Modules.h"
#include "runtime/cuda/Recordings.h"

#include <solder/error.h>

#include <array>
#include <cstring>
#include <thread>

#include <sys/mman.h>

namespace solder::runtime::cuda {
namespace {

constexpr int kOldestCapability = 80;

CUdeviceptr addressOf(const void *memory) { return reinterpret_cast<CUdeviceptr>(memory); }
// NOLINTNEXTLINE(performance-no-int-to-ptr)
void *pointerTo(CUdeviceptr address) { return reinterpret_cast<void *>(address); }
CUstream handleOf(Stream stream) { return static_cast<CUstream>(stream); }

int deviceCount() {
  int count = 0;
  return driver().problem.empty() && driver().cuDeviceGetCount(&count) == CUDA_SUCCESS ? count : 0;
}

CUdevice deviceAt(int index) {
  CUdevice device = 0;
  check(driver().cuDeviceGet(&device, index), "open a GPU");
  return device;
}

int capabilityOf(CUdevice device) {
  return attributeOf(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
         attributeOf(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

Target targetOf(CUdevice device) {
  auto get = [&](CUdevice_attribute attribute) { return attributeOf(device, attribute); };
  std::array<char, 256> model = {};
  check(driver().cuDeviceGetName(model.data(), model.size() - 1, device), "query a GPU");
  Target target;
  target.model = model.data();
  target.computeCapability = capabilityOf(device);
  target.multiprocessors = get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  target.threadsPerMultiprocessor = get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
  target.sharedBytesPerMultiprocessor =
      get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
  target.sharedBytesPerBlock = get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  target.l2Bytes = get(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
  target.hasCooperativeLaunch = get(CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH) != 0;
  // What fits depends on the kernel and the stream, so the driver is asked about each launch. This
  // is only the size to try first: whole data-centre chips have room for more than 8 blocks.
  bool isLarge = target.computeCapability < 110 && target.multiprocessors >= 100;
  target.maxClusterBlocks = get(CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH) == 0 ? 1 : isLarge ? 16 : 8;
  return target;
}

/// A number that the driver knows of an address. It is 0 or negative for one that isn't CUDA's.
int pointerAttribute(const void *memory, CUpointer_attribute attribute) {
  int value = 0;
  void *result = &value;
  check(driver().cuPointerGetAttributes(1, &attribute, &result, addressOf(memory)),
        "query an address");
  return value;
}

bool isKnownToDriver(const void *memory) {
  return pointerAttribute(memory, CU_POINTER_ATTRIBUTE_MEMORY_TYPE) != 0;
}

CUevent eventOf(const Fence &fence) { return static_cast<CUevent>(fence.get()); }

class CudaDevice final : public Device {
public:
  CudaDevice(int index, CUdevice device)
      : Device("cuda:" + std::to_string(index), targetOf(device)), ordinal(index),
        hasPools(attributeOf(device, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) != 0),
        context(device) {
    check(cu.cuDeviceTotalMem(&totalBytes, device), "query a GPU");
  }

  int index() const override { return ordinal; }
  size_t memoryBytes() const override { return totalBytes; }

  std::unique_ptr<LoadedModule> load(const Module &module) override {
    releaseWhatGraphsHeld();
    return loadModule(context, module);
  }

  void assemble(Module &module) override {
    // The linker would make calls of divisions, and so have each `wgmma` wait for the one before.
    if (module.format == Module::Format::ptx && !module.isForOneArchitecture)
      module = {Module::Format::cubin, assemblePtx(context, module.bytes)};
  }

  void *allocate(size_t bytes, Stream stream) override {
    if (bytes == 0)
      return nullptr;
    SetupScope scope(contextFor(stream));
    return allocateWith(bytes, [&](CUdeviceptr *address) {
      return hasPools ? cu.cuMemAllocFromPoolAsync(address, bytes, pool(), handleOf(stream))
                      : cu.cuMemAlloc(address, bytes);
    });
  }

  void *allocateAtOnce(size_t bytes) override {
    void *memory = allocate(bytes, setupStream());
    wait(setupStream());
    return memory;
  }

  void free(void *memory, Stream stream) noexcept override {
    if (!memory)
      return;
    countRelease(memory);
    try {
      SetupScope scope(contextFor(stream));
      if (hasPools) {
        cu.cuMemFreeAsync(addressOf(memory), handleOf(stream));
      } else {
        wait(stream);
        cu.cuMemFree(addressOf(memory));
      }
    } catch (const Error &) { // NOLINT(bugprone-empty-catch): the context is lost, memory and all.
    }
  }

  std::shared_ptr<void> allocateLasting(size_t bytes, bool zeroed) override {
    if (bytes == 0)
      return nullptr;
    releaseWhatGraphsHeld();
    SetupScope scope(context.get());
    std::shared_ptr<void> memory(
        allocateWith(bytes, [&](CUdeviceptr *address) { return cu.cuMemAlloc(address, bytes); }),
        [this](void *allocated) {
          countRelease(allocated);
          if (CUcontext intact = context.ifIntact()) {
            SetupScope freeing(intact);
            cu.cuMemFree(addressOf(allocated));
          }
        });
    if (zeroed) {
      fill(memory.get(), 0, bytes, setupStream());
      wait(setupStream());
    }
    return memory;
  }

  /// The pages are the process's own, since a reset unmaps those that the driver allocates. But not
  /// every system can register memory.
  MappedMemory allocateMapped(size_t bytes) override {
    SetupScope scope(context.get());
    void *memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
      throw std::bad_alloc();
    if (cu.cuMemHostRegister(memory, bytes, CU_MEMHOSTREGISTER_DEVICEMAP) != CUDA_SUCCESS) {
      munmap(memory, bytes);
      check(cu.cuMemHostAlloc(&memory, bytes, CU_MEMHOSTALLOC_DEVICEMAP), "allocate mapped memory");
      std::memset(memory, 0, bytes);
    }
    CUdeviceptr address = 0;
    check(cu.cuMemHostGetDevicePointer(&address, memory, 0), "map host memory");
    return {memory, address};
  }

  void upload(void *to, const void *host, size_t bytes, Stream stream) override {
    if (bytes == 0)
      return;
    refuseCapture(stream, "copy from the host");
    SetupScope scope(contextFor(stream));
    check(cu.cuMemcpyHtoDAsync(addressOf(to), host, bytes, handleOf(stream)), "copy to the GPU");
    // The driver has already staged ordinary memory, but reads pinned memory later.
    if (isKnownToDriver(host))
      wait(stream);
  }

  void download(void *host, const void *from, size_t bytes, Stream stream) override {
    refuseCapture(stream, "read a tensor");
    SetupScope scope(contextFor(stream));
    if (bytes != 0)
      check(cu.cuMemcpyDtoHAsync(host, addressOf(from), bytes, handleOf(stream)),
            "copy from the GPU");
    wait(stream);
  }

  void copy(void *to, const void *from, size_t bytes, Stream stream) override {
    ContextScope scope(contextFor(stream));
    if (bytes != 0)
      check(cu.cuMemcpyDtoDAsync(addressOf(to), addressOf(from), bytes, handleOf(stream)),
            "copy on the GPU");
  }

  void fill(void *memory, uint8_t byte, size_t bytes, Stream stream) override {
    ContextScope scope(contextFor(stream));
    if (bytes != 0)
      check(cu.cuMemsetD8Async(addressOf(memory), byte, bytes, handleOf(stream)), "fill memory");
  }

  Stream createStream() override {
    SetupScope scope(context.get());
    CUstream stream = nullptr;
    check(cu.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
    return stream;
  }

  void destroyStream(Stream stream) noexcept override {
    if (stream && context.ifIntact())
      cu.cuStreamDestroy(handleOf(stream));
  }

  void synchronize(Stream stream) override {
    refuseCapture(stream, "wait for the stream");
    wait(stream);
    releaseWhatGraphsHeld();
  }

  bool isIdle(Stream stream) override {
    SetupScope scope(contextFor(stream));
    return cu.cuStreamQuery(handleOf(stream)) == CUDA_SUCCESS;
  }

  void waitForAll() override {
    SetupScope scope(context.get());
    check(cu.ctxSynchronize(), "wait for the GPU");
  }

  void waitForAllUntil(std::chrono::steady_clock::time_point deadline) noexcept override {
    try {
      SetupScope scope(context.get());
      Fence end = createEvent(CU_EVENT_DISABLE_TIMING);
      // An older driver can cover only the streams that synchronize with the default one.
      check(cu.cuCtxRecordEvent ? cu.cuCtxRecordEvent(context.get(), eventOf(end))
                                : cu.cuEventRecord(eventOf(end), nullptr),
            "record an event");
      while (cu.cuEventQuery(eventOf(end)) == CUDA_ERROR_NOT_READY &&
             std::chrono::steady_clock::now() < deadline)
        std::this_thread::sleep_for(std::chrono::microseconds(100));
    } catch (...) { // NOLINT(bugprone-empty-catch): a GPU that fails has no work to wait for.
    }
  }

  Fence mark(Stream stream) override { return recordEvent(CU_EVENT_DISABLE_TIMING, stream); }

  void await(const Fence &fence, Stream stream) override {
    SetupScope scope(contextFor(stream));
    check(captureOf(stream) ? cu.cuEventSynchronize(eventOf(fence))
                            : cu.cuStreamWaitEvent(handleOf(stream), eventOf(fence), 0),
          "order two streams");
  }

  void order(Stream earlier, Stream later) override {
    if (earlier == later)
      return;
    if (Capture capture = captureOf(later); capture && capture.id != captureOf(earlier).id)
      throw Error("a stream that is capturing a graph cannot wait for work outside the graph; "
                  "wait before the capture begins");
    Fence end = mark(earlier);
    ContextScope scope(contextFor(later));
    check(cu.cuStreamWaitEvent(handleOf(later), eventOf(end), 0), "order two streams");
  }

  uint64_t partitionOf(Stream stream) override {
    CUcontext green = context.greenContextOf(handleOf(stream));
    return green ? idOf(green) : 0;
  }

  uint64_t identify(Stream stream) override {
    ContextScope scope(contextFor(stream));
    unsigned long long id = 0;
    check(cu.cuStreamGetId(handleOf(stream), &id), "identify the stream");
    return id;
  }

  Capture captureOf(Stream stream) override { return captureIn(context, handleOf(stream)); }

  void attach(const Capture &capture, const std::shared_ptr<const void> &object) override {
    holdInGraph(context, static_cast<CUgraph>(capture.graph), object);
  }

  /// A graph's kernels run in the context that it was built in, so one would escape a green
  /// context.
  std::unique_ptr<Recording> record(std::span<const Step> steps, Stream stream) override {
    return partitionOf(stream) == 0 ? recordGraph(context, steps) : nullptr;
  }

  Fence stamp(Stream stream) override { return recordEvent(CU_EVENT_DEFAULT, stream); }

  double secondsBetween(const Fence &start, const Fence &end) override {
    SetupScope scope(context.get());
    check(cu.cuEventSynchronize(eventOf(end)), "wait for an event");
    float milliseconds = 0;
    check(cu.eventElapsedTime(&milliseconds, eventOf(start), eventOf(end)), "read a timer");
    return milliseconds * 1e-3;
  }

private:
  CUcontext contextFor(Stream stream) { return context.forWorkIn(handleOf(stream)); }

  /// For work that no capture may record.
  Stream setupStream() {
    return ownStream.get([&] { return createStream(); });
  }

  Fence createEvent(unsigned flags) {
    ContextScope scope(context.get());
    CUevent event = nullptr;
    check(cu.cuEventCreate(&event, flags), "create an event");
    return {event, [this](CUevent created) {
              if (context.ifIntact())
                cu.cuEventDestroy(created);
            }};
  }

  Fence recordEvent(unsigned flags, Stream stream) {
    Fence fence = createEvent(flags);
    ContextScope scope(contextFor(stream));
    check(cu.cuEventRecord(eventOf(fence), handleOf(stream)), "record an event");
    return fence;
  }

  /// The driver would refuse too, but would also end the capture.
  void refuseCapture(Stream stream, const char *action) {
    if (captureOf(stream))
      throw Error(std::string("cannot ") + action + " while the stream is capturing a graph, " +
                  "since nothing in it runs yet; do that before or after the capture");
  }

  /// Solder's own, so that the settings of the host's default pool stay as they are.
  CUmemoryPool pool() {
    return ownPool.get([&] {
      CUmemPoolProps properties = {};
      properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
      properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
      properties.location.id = ordinal;
      CUmemoryPool created = nullptr;
      check(cu.cuMemPoolCreate(&created, &properties), "create a memory pool");
      // With the default of 0, every wait would hand the idle memory back to the system.
      cuuint64_t kept = totalBytes / 8;
      check(cu.cuMemPoolSetAttribute(created, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept),
            "configure a memory pool");
      return created;
    });
  }

  template <typename Attempt> void *allocateWith(size_t bytes, Attempt attempt) {
    CUdeviceptr address = 0;
    CUresult result = attempt(&address);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
      releaseWhatGraphsHeld();
      if (CUmemoryPool idle = ownPool.peek())
        cu.cuMemPoolTrimTo(idle, 0);
      result = attempt(&address);
    }
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
      throwOutOfMemory(bytes);
    check(result, "allocate GPU memory");
    countAllocation(pointerTo(address), bytes);
    return pointerTo(address);
  }

  void wait(Stream stream) {
    SetupScope scope(contextFor(stream));
    check(cu.cuStreamSynchronize(handleOf(stream)), "wait for the stream");
  }

  const Driver &cu = driver();
  int ordinal;
  bool hasPools;
  size_t totalBytes = 0;
  PrimaryContext context;
  Lazy<CUmemoryPool> ownPool;
  Lazy<Stream> ownStream;
};

} // namespace

std::vector<int> usableDevices() {
  std::vector<int> indices;
  for (int index = 0; index < deviceCount(); ++index)
    if (capabilityOf(deviceAt(index)) >= kOldestCapability)
      indices.push_back(index);
  return indices;
}

int indexHolding(const void *memory) {
  if (!driver().problem.empty())
    throw Error("cannot use managed memory: " + driver().problem);
  if (!isKnownToDriver(memory))
    throw Error("the tensor claims to be in managed memory, but CUDA doesn't know its address");
  return pointerAttribute(memory, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
}

std::unique_ptr<Device> createDevice(int index) {
  std::string refusal = "cannot use cuda:" + std::to_string(index) + ": ";
  if (!driver().problem.empty())
    throw Error(refusal + driver().problem + ". The cpu device needs no GPU.");
  if (index >= deviceCount())
    throw Error(refusal + "the driver shows " + std::to_string(deviceCount()) + " GPU(s)");
  CUdevice device = deviceAt(index);
  if (int capability = capabilityOf(device); capability < kOldestCapability)
    throw Error(refusal + "it is an sm_" + std::to_string(capability) + ", and Solder needs sm_" +
                std::to_string(kOldestCapability) + " or later");
  return std::make_unique<CudaDevice>(index, device);
}

} // namespace solder::runtime::cuda
