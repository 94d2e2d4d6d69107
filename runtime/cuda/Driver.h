#pragma once

// NVIDIA's driver, loaded at run time so that the library also loads where there is none.

#include <cuda.h>

#include <array>
#include <string>

namespace solder::runtime::cuda {

// cuda.h maps each of these names to the version of the function that it declares. All of those
// versions exist from CUDA 12.0 on.
// clang-format off
#define SOLDER_DRIVER_FUNCTIONS(X)                                                                 \
  X(cuCtxGetCurrent) X(cuCtxGetId) X(cuCtxPopCurrent) X(cuCtxPushCurrent) X(cuDeviceGet)           \
  X(cuDeviceGetAttribute) X(cuDeviceGetCount) X(cuDeviceGetName) X(cuDevicePrimaryCtxRetain)       \
  X(cuDeviceTotalMem) X(cuEventCreate) X(cuEventDestroy) X(cuEventQuery) X(cuEventRecord)          \
  X(cuEventSynchronize) X(cuFuncGetAttribute) X(cuFuncSetAttribute) X(cuGetErrorName)              \
  X(cuGetErrorString) X(cuGraphRetainUserObject) X(cuInit) X(cuLaunchKernel) X(cuLaunchKernelEx)   \
  X(cuLinkAddData) X(cuLinkComplete) X(cuLinkCreate) X(cuLinkDestroy) X(cuMemAlloc)                \
  X(cuMemAllocFromPoolAsync) X(cuMemFree) X(cuMemFreeAsync) X(cuMemHostGetDevicePointer)           \
  X(cuMemHostRegister) X(cuMemPoolCreate) X(cuMemPoolSetAttribute) X(cuMemPoolTrimTo)              \
  X(cuMemcpyDtoDAsync) X(cuMemcpyDtoHAsync) X(cuMemcpyHtoDAsync) X(cuMemsetD8Async)                \
  X(cuModuleGetFunction) X(cuModuleLoadDataEx) X(cuModuleUnload)                                   \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessor) X(cuOccupancyMaxActiveClusters)                   \
  X(cuOccupancyMaxPotentialClusterSize) X(cuPointerGetAttributes) X(cuStreamCreate)                \
  X(cuStreamDestroy) X(cuStreamGetId) X(cuStreamQuery) X(cuStreamSynchronize) X(cuStreamWaitEvent) \
  X(cuThreadExchangeStreamCaptureMode) X(cuUserObjectCreate) X(cuUserObjectRelease)                \
  X(cuGraphAddKernelNode) X(cuGraphCreate) X(cuGraphDestroy) X(cuGraphExecDestroy)                 \
  X(cuGraphExecKernelNodeSetParams) X(cuGraphInstantiate) X(cuGraphKernelNodeSetAttribute)         \
  X(cuGraphLaunch) X(cuMemHostAlloc) X(cuStreamGetCtx) X(cuTensorMapEncodeTiled)
// These came in CUDA 12.3 to 12.5, most with green contexts, and are null in an older driver.
#define SOLDER_LATER_DRIVER_FUNCTIONS(X)                                                           \
  X(cuCtxFromGreenCtx) X(cuCtxGetDevResource) X(cuCtxRecordEvent) X(cuStreamGetGreenCtx)           \
  X(cuGraphAddDependencies_v2)
// clang-format on

struct Driver {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is the member's name.
#define SOLDER_DECLARE(name) decltype(&::name) name = nullptr;
  SOLDER_DRIVER_FUNCTIONS(SOLDER_DECLARE)
  SOLDER_LATER_DRIVER_FUNCTIONS(SOLDER_DECLARE)
#undef SOLDER_DECLARE
  // A recent cuda.h declares only versions of these that CUDA 12.0 lacks.
  CUresult (*ctxGetDevice)(CUdevice *) = nullptr;
  CUresult (*ctxSynchronize)() = nullptr;
  CUresult (*eventElapsedTime)(float *, CUevent, CUevent) = nullptr;
  CUresult (*streamGetCaptureInfo)(CUstream, CUstreamCaptureStatus *, cuuint64_t *, CUgraph *,
                                   const CUgraphNode **, size_t *) = nullptr;

  /// Why the driver can't be used, or empty.
  std::string problem;
};

/// Loads and initializes the driver on first use.
const Driver &driver();

[[noreturn]] void fail(CUresult result, const char *action, const std::string &details = "");

/// Throws "cannot `action`: ..." for any result but success.
inline void check(CUresult result, const char *action) {
  if (result != CUDA_SUCCESS) [[unlikely]]
    fail(result, action);
}

/// The options that make the driver's compiler say why it failed.
struct ErrorLog {
  std::array<char, 4096> text = {};
  std::array<CUjit_option, 2> options = {CU_JIT_ERROR_LOG_BUFFER,
                                         CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes the size in a pointer's place.
  std::array<void *, 2> values = {text.data(), reinterpret_cast<void *>(text.size() - 1)};

  void check(CUresult result, const char *action) const {
    if (result != CUDA_SUCCESS)
      fail(result, action, text.data());
  }
};

} // namespace solder::runtime::cuda
