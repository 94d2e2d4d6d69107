// A GPU, through its primary context.

#include "runtime/Counters.h"
#include "runtime/cuda/Assembler.h"
#include "runtime/cuda/Cuda.h"
#include "runtime/cuda/Modules.h"

#include <solder/error.h>

#include <array>
#include <atomic>
#include <cstring>
#include <mutex>

namespace solder::runtime::cuda {
namespace {

constexpr int kOldestCapability = 80;

CUdeviceptr addressOf(const void *memory) { return reinterpret_cast<CUdeviceptr>(memory); }
// NOLINTNEXTLINE(performance-no-int-to-ptr)
void *pointerTo(CUdeviceptr address) { return reinterpret_cast<void *>(address); }
CUstream handleOf(Stream stream) { return static_cast<CUstream>(stream); }

int attributeOf(CUdevice device, CUdevice_attribute attribute) {
  int value = 0;
  check(driver().cuDeviceGetAttribute(&value, attribute, device), "query a GPU");
  return value;
}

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
  // No attribute gives the limit. Only whole data-centre chips have room for more than 8 blocks.
  bool isLarge = target.computeCapability < 110 && target.multiprocessors >= 100;
  target.maxClusterBlocks = get(CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH) == 0 ? 1 : isLarge ? 16 : 8;
  return target;
}

using Event = std::unique_ptr<CUevent_st, decltype(Driver::cuEventDestroy)>;

Event createEvent(unsigned flags) {
  CUevent event = nullptr;
  check(driver().cuEventCreate(&event, flags), "create an event");
  return {event, driver().cuEventDestroy};
}

/// What destroyed graphs held. The driver says so on a thread that must not call it, so the objects
/// wait here for a call that may be slow.
class Graveyard {
public:
  using Held = std::shared_ptr<const void>;

  static void CUDA_CB bury(void *object) {
    std::lock_guard lock(instance().mutex);
    instance().objects.emplace_back(static_cast<Held *>(object));
  }

  static void clear() {
    std::vector<std::unique_ptr<Held>> dying;
    std::lock_guard lock(instance().mutex);
    dying.swap(instance().objects);
  }

private:
  static Graveyard &instance() {
    static auto *graveyard = new Graveyard;
    return *graveyard;
  }

  std::mutex mutex;
  std::vector<std::unique_ptr<Held>> objects;
};

/// A handle that is made on first use, and again after a failure.
template <typename Handle> class Lazy {
public:
  template <typename Create> Handle get(Create create) {
    if (Handle known = peek())
      return known;
    std::lock_guard lock(mutex);
    if (!handle)
      handle = create();
    return handle;
  }
  Handle peek() const { return handle.load(std::memory_order_acquire); }

private:
  std::mutex mutex;
  std::atomic<Handle> handle = nullptr;
};

class CudaDevice final : public Device {
public:
  CudaDevice(int index, CUdevice device)
      : Device("cuda:" + std::to_string(index), targetOf(device)), ordinal(index), device(device),
        hasPools(attributeOf(device, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) != 0) {}

  int index() const override { return ordinal; }

  std::unique_ptr<LoadedModule> load(const Module &module) override {
    Graveyard::clear();
    return loadModule(context(), module);
  }

  void assemble(Module &module) override {
    if (module.format == Module::Format::ptx)
      module = {Module::Format::cubin, assemblePtx(context(), module.bytes)};
  }

  void *allocate(size_t bytes, Stream stream) override {
    if (bytes == 0)
      return nullptr;
    SetupScope scope(context());
    return allocateWith(bytes, [&](CUdeviceptr *address) {
      return hasPools ? cu.cuMemAllocFromPoolAsync(address, bytes, pool(), handleOf(stream))
                      : cu.cuMemAlloc(address, bytes);
    });
  }

  void free(void *memory, Stream stream) noexcept override {
    if (!memory)
      return;
    SetupScope scope(primary.peek());
    countRelease(memory);
    if (hasPools)
      cu.cuMemFreeAsync(addressOf(memory), handleOf(stream));
    else
      cu.cuMemFree(addressOf(memory));
  }

  std::shared_ptr<void> allocateLasting(size_t bytes, bool zeroed) override {
    if (bytes == 0)
      return nullptr;
    Graveyard::clear();
    SetupScope scope(context());
    std::shared_ptr<void> memory(
        allocateWith(bytes, [&](CUdeviceptr *address) { return cu.cuMemAlloc(address, bytes); }),
        [this](void *allocated) {
          SetupScope freeing(primary.peek());
          countRelease(allocated);
          cu.cuMemFree(addressOf(allocated));
        });
    if (zeroed) {
      Stream stream = setupStream.get([&] { return createStream(); });
      fill(memory.get(), 0, bytes, stream);
      wait(stream);
    }
    return memory;
  }

  void *allocateMapped(size_t bytes) override {
    SetupScope scope(context());
    void *memory = nullptr;
    check(cu.cuMemHostAlloc(&memory, bytes, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP),
          "allocate mapped memory");
    return std::memset(memory, 0, bytes);
  }

  void upload(void *to, const void *host, size_t bytes, Stream stream) override {
    if (bytes == 0)
      return;
    ContextScope scope(context());
    check(cu.cuMemcpyHtoDAsync(addressOf(to), host, bytes, handleOf(stream)), "copy to the GPU");
    // The driver has already staged ordinary memory, but reads pinned memory later.
    if (isKnownToDriver(host))
      wait(stream);
  }

  void download(void *host, const void *from, size_t bytes, Stream stream) override {
    ContextScope scope(context());
    if (bytes != 0)
      check(cu.cuMemcpyDtoHAsync(host, addressOf(from), bytes, handleOf(stream)),
            "copy from the GPU");
    wait(stream);
  }

  void copy(void *to, const void *from, size_t bytes, Stream stream) override {
    ContextScope scope(context());
    if (bytes != 0)
      check(cu.cuMemcpyDtoDAsync(addressOf(to), addressOf(from), bytes, handleOf(stream)),
            "copy on the GPU");
  }

  void fill(void *memory, uint8_t byte, size_t bytes, Stream stream) override {
    ContextScope scope(context());
    if (bytes != 0)
      check(cu.cuMemsetD8Async(addressOf(memory), byte, bytes, handleOf(stream)), "fill memory");
  }

  Stream createStream() override {
    SetupScope scope(context());
    CUstream stream = nullptr;
    check(cu.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
    return stream;
  }

  void destroyStream(Stream stream) noexcept override {
    if (stream)
      cu.cuStreamDestroy(handleOf(stream));
  }

  void synchronize(Stream stream) override {
    wait(stream);
    Graveyard::clear();
  }

  void order(Stream earlier, Stream later) override {
    if (earlier == later)
      return;
    ContextScope scope(context());
    Event event = createEvent(CU_EVENT_DISABLE_TIMING);
    check(cu.cuEventRecord(event.get(), handleOf(earlier)), "record an event");
    check(cu.cuStreamWaitEvent(handleOf(later), event.get(), 0), "order two streams");
  }

  uint64_t identify(Stream stream) override {
    ContextScope scope(context());
    unsigned long long id = 0;
    check(cu.cuStreamGetId(handleOf(stream), &id), "identify the stream");
    return id;
  }

  Capture captureOf(Stream stream) override {
    if (!stream || stream == CU_STREAM_LEGACY)
      return {};
    ContextScope scope(context());
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    cuuint64_t id = 0;
    CUgraph graph = nullptr;
    check(cu.streamGetCaptureInfo(handleOf(stream), &status, &id, &graph, nullptr, nullptr),
          "query the stream");
    if (status == CU_STREAM_CAPTURE_STATUS_INVALIDATED)
      fail(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "use the stream");
    return status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? Capture{id, graph} : Capture{};
  }

  void attach(const Capture &capture, const std::shared_ptr<const void> &object) override {
    SetupScope scope(context());
    auto held = std::make_unique<Graveyard::Held>(object);
    CUuserObject user = nullptr;
    check(cu.cuUserObjectCreate(&user, held.get(), Graveyard::bury, 1,
                                CU_USER_OBJECT_NO_DESTRUCTOR_SYNC),
          "create a graph's user object");
    std::ignore = held.release();
    CUresult result = cu.cuGraphRetainUserObject(static_cast<CUgraph>(capture.graph), user, 1,
                                                 CU_GRAPH_USER_OBJECT_MOVE);
    if (result != CUDA_SUCCESS)
      cu.cuUserObjectRelease(user, 1);
    check(result, "attach a plan to a graph");
  }

  double time(Stream stream, const std::function<void()> &work) override {
    ContextScope scope(context());
    Event start = createEvent(CU_EVENT_DEFAULT), end = createEvent(CU_EVENT_DEFAULT);
    check(cu.cuEventRecord(start.get(), handleOf(stream)), "record an event");
    work();
    check(cu.cuEventRecord(end.get(), handleOf(stream)), "record an event");
    check(cu.cuEventSynchronize(end.get()), "wait for an event");
    float milliseconds = 0;
    check(cu.eventElapsedTime(&milliseconds, start.get(), end.get()), "read a timer");
    return milliseconds * 1e-3;
  }

private:
  /// Made on first use, since it costs a large part of a second and hundreds of megabytes.
  CUcontext context() {
    return primary.get([&] {
      CUcontext retained = nullptr;
      check(cu.cuDevicePrimaryCtxRetain(&retained, device), "create the GPU's context");
      return retained;
    });
  }

  /// Solder's own, so that the settings of the host's default pool stay as they are.
  CUmemoryPool pool() {
    return ownPool.get([&] {
      size_t total = 0;
      check(cu.cuDeviceTotalMem(&total, device), "query a GPU");
      CUmemPoolProps properties = {};
      properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
      properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
      properties.location.id = ordinal;
      CUmemoryPool created = nullptr;
      check(cu.cuMemPoolCreate(&created, &properties), "create a memory pool");
      // With the default of 0, every wait would hand the idle memory back to the system.
      cuuint64_t kept = total / 8;
      check(cu.cuMemPoolSetAttribute(created, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept),
            "configure a memory pool");
      return created;
    });
  }

  template <typename Attempt> void *allocateWith(size_t bytes, Attempt attempt) {
    CUdeviceptr address = 0;
    CUresult result = attempt(&address);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
      Graveyard::clear();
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
    ContextScope scope(context());
    check(cu.cuStreamSynchronize(handleOf(stream)), "wait for the stream");
  }

  bool isKnownToDriver(const void *host) const {
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    unsigned type = 0;
    void *result = &type;
    return cu.cuPointerGetAttributes(1, &attribute, &result, addressOf(host)) != CUDA_SUCCESS ||
           type != 0;
  }

  const Driver &cu = driver();
  int ordinal;
  CUdevice device;
  bool hasPools;
  Lazy<CUcontext> primary;
  Lazy<CUmemoryPool> ownPool;
  Lazy<Stream> setupStream;
};

} // namespace

std::vector<int> usableDevices() {
  std::vector<int> indices;
  for (int index = 0; index < deviceCount(); ++index)
    if (capabilityOf(deviceAt(index)) >= kOldestCapability)
      indices.push_back(index);
  return indices;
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
