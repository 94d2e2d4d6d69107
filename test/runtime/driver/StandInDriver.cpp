#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include "test/runtime/driver/StandInDriver.h"

#include <deque>
#include <span>

using solder::runtime::test::StandInDriver;
using solder::runtime::test::standInDriver;

StandInDriver &solder::runtime::test::standInDriver() {
  static auto *state = new StandInDriver;
  return *state;
}

// cuda.h leaves these types to the driver, and names the functions' parameters in its own style.
// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
struct CUctx_st {};
struct CUfunc_st {
  unsigned sharedLimit = 48 << 10, clusterLimit = 8;
};
struct CUmod_st {
  std::deque<CUfunc_st> functions;
};
struct CUgraphNode_st {
  StandInDriver::Launch launch;
};
/// It also serves as its own executable.
struct CUgraph_st {
  std::deque<CUgraphNode_st> nodes;
};

namespace {

CUctx_st primary;
thread_local int pushedContexts = 0;

template <typename T, typename Given> CUresult give(T *result, Given value) {
  *result = T(value);
  return CUDA_SUCCESS;
}

/// For a call that the driver doesn't promise to allow during a capture.
CUresult outsideCapture(CUstream stream) {
  if (!stream || stream != standInDriver().capturing)
    return CUDA_SUCCESS;
  standInDriver().isCaptureBroken = true;
  return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

std::vector<uint64_t> argumentsAt(void **pointers) {
  std::vector<uint64_t> arguments;
  for (void *pointer : std::span(pointers, 4))
    arguments.push_back(*static_cast<uint64_t *>(pointer));
  return arguments;
}

} // namespace

CUresult cuDeviceGetCount(int *count) { return give(count, 1); }

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice) {
  switch (attribute) {
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
    return give(value, 9);
  case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
    return give(value, 132);
  case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
    return give(value, 2048);
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
    return give(value, 227 << 10);
  default:
    return give(value, attribute == CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH);
  }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice) { return give(context, &primary); }
CUresult cuCtxGetCurrent(CUcontext *context) {
  return give(context, pushedContexts > 0 ? &primary : nullptr);
}
CUresult cuCtxPushCurrent(CUcontext) { return give(&pushedContexts, pushedContexts + 1); }
CUresult cuCtxPopCurrent(CUcontext *) { return give(&pushedContexts, pushedContexts - 1); }

CUresult cuStreamGetCtx(CUstream, CUcontext *context) { return give(context, &primary); }
CUresult cuStreamGetGreenCtx(CUstream stream, CUgreenCtx *) { return outsideCapture(stream); }
CUresult cuStreamGetId(CUstream stream, unsigned long long *) { return outsideCapture(stream); }
CUresult cuStreamSynchronize(CUstream stream) { return outsideCapture(stream); }

[[gnu::visibility("default")]] CUresult
captureInfo(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
            CUgraph *graph) asm("cuStreamGetCaptureInfo_v2");
CUresult captureInfo(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                     CUgraph *graph) {
  static auto *captured = new CUgraph_st;
  *id = 1;
  *graph = captured;
  return give(status, stream == standInDriver().capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                                          : CU_STREAM_CAPTURE_STATUS_NONE);
}

/// Its graph is gone at once.
CUresult cuUserObjectCreate(CUuserObject *, void *object, CUhostFn destroy, unsigned, unsigned) {
  destroy(object);
  return CUDA_SUCCESS;
}

CUresult cuMemHostRegister(void *, size_t, unsigned) {
  return standInDriver().canRegisterMemory ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
}
CUresult cuMemHostAlloc(void **memory, size_t bytes, unsigned) {
  static auto *allocated = new std::deque<std::vector<char>>;
  return give(memory, allocated->emplace_back(bytes, 'x').data());
}
CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *memory, unsigned) {
  return give(address, memory);
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *, unsigned, CUjit_option *, void **) {
  return pushedContexts > 0 ? give(module, new CUmod_st) : CUDA_ERROR_INVALID_CONTEXT;
}
CUresult cuModuleUnload(CUmodule module) {
  delete module;
  return CUDA_SUCCESS;
}
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *) {
  return give(function, &module->functions.emplace_back());
}
CUresult cuFuncGetAttribute(int *value, CUfunction_attribute, CUfunction) {
  return give(value, 1024);
}
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  return attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED
             ? give(&function->clusterLimit, 16)
             : give(&function->sharedLimit, value);
}
CUresult cuOccupancyMaxActiveClusters(int *count, CUfunction, const CUlaunchConfig *) {
  return give(count, 1);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **pointers,
                          void **) {
  StandInDriver::Launch launch{config->gridDimX, 1, argumentsAt(pointers)};
  for (const CUlaunchAttribute &attribute : std::span(config->attrs, config->numAttrs))
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
      launch.clusterBlocks = attribute.value.clusterDim.x;
  if (pushedContexts == 0)
    return CUDA_ERROR_INVALID_CONTEXT;
  if (config->sharedMemBytes > function->sharedLimit ||
      launch.clusterBlocks > function->clusterLimit || launch.blocks % launch.clusterBlocks != 0)
    return CUDA_ERROR_INVALID_VALUE;
  standInDriver().launches.push_back(launch);
  return CUDA_SUCCESS;
}

CUresult cuGraphCreate(CUgraph *graph, unsigned) { return give(graph, new CUgraph_st); }
CUresult cuGraphDestroy(CUgraph graph) {
  delete graph;
  return CUDA_SUCCESS;
}
CUresult cuGraphAddKernelNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS *kernel) {
  if (!graph->nodes.empty() && (count != 1 || *after != &graph->nodes.back()))
    return CUDA_ERROR_INVALID_VALUE;
  graph->nodes.push_back({{kernel->gridDimX, 1, argumentsAt(kernel->kernelParams), true}});
  return give(node, &graph->nodes.back());
}
CUresult cuGraphKernelNodeSetAttribute(CUgraphNode node, CUkernelNodeAttrID id,
                                       const CUkernelNodeAttrValue *value) {
  return id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
             ? give(&node->launch.clusterBlocks, value->clusterDim.x)
             : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuGraphInstantiate(CUgraphExec *executable, CUgraph graph, unsigned long long) {
  return give(executable, graph);
}
CUresult cuGraphExecKernelNodeSetParams(CUgraphExec, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS *kernel) {
  node->launch.arguments = argumentsAt(kernel->kernelParams);
  return give(&node->launch.blocks, kernel->gridDimX);
}
CUresult cuGraphLaunch(CUgraphExec executable, CUstream) {
  for (const CUgraphNode_st &node : reinterpret_cast<CUgraph>(executable)->nodes)
    standInDriver().launches.push_back(node.launch);
  return CUDA_SUCCESS;
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
