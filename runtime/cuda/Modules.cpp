// Loading and launching kernels.

#include "runtime/cuda/Modules.h"

#include <solder/error.h>

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

namespace solder::runtime::cuda {
namespace {

constexpr int kPortableClusterBlocks = 8;

CUtensorMapDataType elementTypeOf(const TileMap &map) {
  switch (map.elementBytes) {
  case 1:
    return CU_TENSOR_MAP_DATA_TYPE_UINT8;
  case 2:
    return CU_TENSOR_MAP_DATA_TYPE_UINT16;
  case 4:
    return map.isTf32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 : CU_TENSOR_MAP_DATA_TYPE_UINT32;
  default:
    return CU_TENSOR_MAP_DATA_TYPE_UINT64;
  }
}

CUtensorMap encode(const TileMap &map, std::span<const uint64_t> arguments) {
  constexpr unsigned kLineBytes = 128;
  const uint64_t *offset = &arguments[map.numbers], *extents = offset + 1;
  std::array<cuuint64_t, TileMap::kMostAxes> strideBytes = {};
  for (int axis = 1; axis < map.axes; ++axis)
    strideBytes[axis - 1] = extents[map.axes + axis - 1] * map.elementBytes;
  const std::array<cuuint32_t, TileMap::kMostAxes> steps = {1, 1, 1, 1, 1};
  const std::array<cuuint32_t, TileMap::kMostAxes> box = {
      kLineBytes / std::max(map.elementBytes, 1), unsigned(map.lines), 1, 1, 1};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it is an address on the device.
  auto *start = reinterpret_cast<void *>(arguments[map.buffer] + *offset * map.elementBytes);
  CUtensorMap encoded;
  check(driver().cuTensorMapEncodeTiled(
            &encoded, elementTypeOf(map), map.axes, start, extents, strideBytes.data(), box.data(),
            steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
            CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        "describe a product's factor to the copy engine");
  return encoded;
}

/// A launch's grid and arguments, as the driver takes them.
struct Parameters {
  // NOLINTNEXTLINE(*-member-init): only a few of the pointers are read.
  Parameters(int64_t grid, std::span<const uint64_t> arguments, std::span<const TileMap> tileMaps)
      : blocks(unsigned(grid)) {
    if (grid > std::numeric_limits<int32_t>::max())
      throw Error("cannot launch " + std::to_string(grid) + " blocks: CUDA's limit is 2^31 - 1");
    void **next = pointers.data();
    maps.reserve(tileMaps.size());
    for (const TileMap &map : tileMaps)
      *next++ = &maps.emplace_back(encode(map, arguments));
    for (const uint64_t &argument : arguments)
      *next++ = const_cast<uint64_t *>(&argument);
  }

  unsigned blocks;
  std::vector<CUtensorMap> maps;
  std::array<void *, Launch::kMostArguments> pointers;
};

class CudaKernel final : public Kernel {
public:
  CudaKernel(PrimaryContext &context, CUfunction function, const Launch &launch)
      : context(context), function(function), threads(launch.threads),
        sharedBytes(unsigned(launch.sharedBytes)), clusterBlocks(launch.clusterBlocks),
        tileMaps(launch.tileMaps) {
    if (launch.arguments.size() + tileMaps.size() > Launch::kMostArguments)
      throw Error("kernel " + launch.entry + " has more than " +
                  std::to_string(Launch::kMostArguments) + " parameters");
    // The opt-in is needed once static and dynamic memory together pass 48 KiB, and is harmless
    // below that.
    if (sharedBytes > 0)
      check(driver().cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                        int(sharedBytes)),
            "reserve a kernel's shared memory");
    if (launch.clusterBlocks > kPortableClusterBlocks)
      check(driver().cuFuncSetAttribute(function,
                                        CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1),
            "allow a large cluster");
    if (launch.clusterBlocks > 1)
      addAttribute(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION).clusterDim = {
          unsigned(launch.clusterBlocks), 1, 1};
    if (launch.isCooperative)
      addAttribute(CU_LAUNCH_ATTRIBUTE_COOPERATIVE).cooperative = 1;
    // Only `launchEarly` counts it.
    attributes[attributeCount].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attributes[attributeCount].value.programmaticStreamSerializationAllowed = 1;
  }

  void launch(int64_t blocks, std::span<const uint64_t> arguments, Stream stream) const override {
    enqueue(blocks, arguments, static_cast<CUstream>(stream), attributeCount);
  }

  void launchEarly(int64_t blocks, std::span<const uint64_t> arguments,
                   Stream stream) const override {
    // The stream may be capturing, and a graph has no such edge before CUDA 12.3.
    const bool mayOverlap = driver().cuGraphAddDependencies_v2 != nullptr;
    enqueue(blocks, arguments, static_cast<CUstream>(stream), attributeCount + int(mayOverlap));
  }

  CUgraphNode addNode(CUgraph graph, CUgraphNode after, const Step &step) const {
    const Parameters parameters(step.blocks, step.arguments, tileMaps);
    const CUDA_KERNEL_NODE_PARAMS description = nodeFor(parameters);
    CUgraphNode node = nullptr;
    check(driver().cuGraphAddKernelNode(&node, graph, after ? &after : nullptr, after ? 1 : 0,
                                        &description),
          "add a kernel to a graph");
    for (const CUlaunchAttribute &attribute : std::span(attributes).first(attributeCount))
      check(driver().cuGraphKernelNodeSetAttribute(node, attribute.id, &attribute.value),
            "configure a graph's kernel");
    return node;
  }

  void changeNode(CUgraphExec graph, CUgraphNode node, const Step &step) const {
    const Parameters parameters(step.blocks, step.arguments, tileMaps);
    const CUDA_KERNEL_NODE_PARAMS description = nodeFor(parameters);
    check(driver().cuGraphExecKernelNodeSetParams(graph, node, &description),
          "change a graph's kernel");
  }

  Capacity capacityIn(Stream stream) const override {
    auto *handle = static_cast<CUstream>(stream);
    CUcontext green = context.greenContextOf(handle);
    uint64_t partition = green ? idOf(green) : 0;
    std::lock_guard lock(mutex);
    if (partition != lastPartition) {
      lastCapacity = askCapacity(green, handle);
      lastPartition = partition;
    }
    return lastCapacity;
  }

private:
  Capacity askCapacity(CUcontext green, CUstream stream) const {
    SetupScope scope(green ? green : context.get());
    int multiprocessors = context.multiprocessorsOf(green), each = 0;
    check(driver().cuOccupancyMaxActiveBlocksPerMultiprocessor(&each, function, int(threads),
                                                               sharedBytes),
          "query a kernel's occupancy");
    return {multiprocessors, int64_t(each) * multiprocessors, askClusterBlocks(stream)};
  }

  /// The driver answers a cluster that is too large with an error or with a count of 0.
  int askClusterBlocks(CUstream stream) const {
    if (clusterBlocks == 1)
      return 1;
    CUlaunchConfig config = configFor(unsigned(clusterBlocks), stream);
    int largest = clusterBlocks, clusters = 0;
    if (driver().cuOccupancyMaxPotentialClusterSize(&largest, function, &config) != CUDA_SUCCESS)
      largest = clusterBlocks;
    if (largest >= clusterBlocks &&
        driver().cuOccupancyMaxActiveClusters(&clusters, function, &config) == CUDA_SUCCESS &&
        clusters > 0)
      return clusterBlocks;
    return int(std::bit_floor(unsigned(std::clamp(largest, 1, clusterBlocks - 1))));
  }

  CUlaunchAttributeValue &addAttribute(CUlaunchAttributeID id) {
    attributes[attributeCount].id = id;
    return attributes[attributeCount++].value;
  }

  CUlaunchConfig configFor(unsigned blocks, CUstream stream) const {
    return {.gridDimX = blocks,
            .gridDimY = 1,
            .gridDimZ = 1,
            .blockDimX = threads,
            .blockDimY = 1,
            .blockDimZ = 1,
            .sharedMemBytes = sharedBytes,
            .hStream = stream,
            .attrs = const_cast<CUlaunchAttribute *>(attributes.data()),
            .numAttrs = attributeCount};
  }

  CUDA_KERNEL_NODE_PARAMS nodeFor(const Parameters &parameters) const {
    return {.func = function,
            .gridDimX = parameters.blocks,
            .gridDimY = 1,
            .gridDimZ = 1,
            .blockDimX = threads,
            .blockDimY = 1,
            .blockDimZ = 1,
            .sharedMemBytes = sharedBytes,
            .kernelParams = const_cast<void **>(parameters.pointers.data())};
  }

  void enqueue(int64_t blocks, std::span<const uint64_t> arguments, CUstream stream,
               unsigned attributesUsed) const {
    ContextScope scope(context.forWorkIn(stream));
    const Parameters parameters(blocks, arguments, tileMaps);
    auto **pointers = const_cast<void **>(parameters.pointers.data());
    CUlaunchConfig config = configFor(parameters.blocks, stream);
    config.numAttrs = attributesUsed;
    const CUresult result =
        attributesUsed == 0 ? driver().cuLaunchKernel(function, parameters.blocks, 1, 1, threads, 1,
                                                      1, sharedBytes, stream, pointers, nullptr)
                            : driver().cuLaunchKernelEx(&config, function, pointers, nullptr);
    if (result == CUDA_ERROR_INVALID_HANDLE)
      fail(result, "launch a kernel",
           "The stream must belong to this GPU's primary context, or to a green context of it.");
    check(result, "launch a kernel");
  }

  PrimaryContext &context;
  CUfunction function;
  unsigned threads, sharedBytes;
  int clusterBlocks;
  std::vector<TileMap> tileMaps;
  std::array<CUlaunchAttribute, 3> attributes = {};
  unsigned attributeCount = 0;

  /// The last answer, since a call at new sizes asks again.
  mutable std::mutex mutex;
  mutable std::optional<uint64_t> lastPartition;
  mutable Capacity lastCapacity;
};

class CudaModule final : public LoadedModule {
public:
  CudaModule(PrimaryContext &context, const Module &module) : context(context) {
    SetupScope scope(context.get());
    ErrorLog log;
    log.check(driver().cuModuleLoadDataEx(&handle, module.bytes.c_str(), log.options.size(),
                                          log.options.data(), log.values.data()),
              "load a module");
  }

  ~CudaModule() override {
    if (CUcontext intact = context.ifIntact()) {
      SetupScope scope(intact);
      driver().cuModuleUnload(handle);
    }
  }

  std::unique_ptr<Kernel> kernel(const Launch &launch) override {
    SetupScope scope(context.get());
    CUfunction function = nullptr;
    check(driver().cuModuleGetFunction(&function, handle, launch.entry.c_str()),
          ("find kernel " + launch.entry).c_str());
    int mostThreads = 0;
    check(driver().cuFuncGetAttribute(&mostThreads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
                                      function),
          "query a kernel");
    if (launch.threads > mostThreads)
      throw Error("kernel " + launch.entry + " needs too many registers for " +
                  std::to_string(launch.threads) + " threads");
    return std::make_unique<CudaKernel>(context, function, launch);
  }

private:
  PrimaryContext &context;
  CUmodule handle = nullptr;
};

} // namespace

std::unique_ptr<LoadedModule> loadModule(PrimaryContext &context, const Module &module) {
  if (module.format == Module::Format::hostImage)
    throw Error("cannot load host code on a GPU");
  return std::make_unique<CudaModule>(context, module);
}

CUgraphNode addKernelNode(CUgraph graph, CUgraphNode after, const Step &step) {
  return static_cast<const CudaKernel *>(step.kernel)->addNode(graph, after, step);
}

void changeKernelNode(CUgraphExec graph, CUgraphNode node, const Step &step) {
  static_cast<const CudaKernel *>(step.kernel)->changeNode(graph, node, step);
}

} // namespace solder::runtime::cuda
