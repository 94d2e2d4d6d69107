#include "runtime/cuda/Context.h"

#include <solder/error.h>

namespace solder::runtime::cuda {
namespace {

/// For a default stream it is the current context that counts.
CUgreenCtx greenOwnerOf(CUstream stream) {
  CUgreenCtx green = nullptr;
  if (driver().cuStreamGetGreenCtx)
    check(driver().cuStreamGetGreenCtx(stream, &green), "query the stream");
  return green;
}

} // namespace

CUcontext PrimaryContext::get() {
  handle.get([&] {
    CUcontext retained = nullptr;
    check(driver().cuDevicePrimaryCtxRetain(&retained, device), "create the GPU's context");
    id = idOf(retained);
    return retained;
  });
  if (CUcontext context = ifIntact()) [[likely]]
    return context;
  throw Error("the GPU's context was reset, as by cudaDeviceReset, which destroyed Solder's "
              "kernels and tensors; this process can no longer use Solder on that GPU");
}

CUcontext PrimaryContext::ifIntact() const noexcept {
  CUcontext context = handle.peek();
  if (!context)
    return nullptr;
  unsigned long long current = id;
  CUresult result = driver().cuCtxGetId(context, &current);
  bool isGone = result == CUDA_ERROR_CONTEXT_IS_DESTROYED || result == CUDA_ERROR_INVALID_CONTEXT;
  return isGone || current != id ? nullptr : context;
}

CUcontext PrimaryContext::forWorkIn(CUstream stream) {
  CUcontext primary = get(), current = nullptr;
  if (stream && stream != CU_STREAM_LEGACY && stream != CU_STREAM_PER_THREAD)
    return primary;
  driver().cuCtxGetCurrent(&current);
  if (!current || current == primary)
    return primary;
  CUdevice owner = 0;
  bool isOnThisGpu = driver().ctxGetDevice(&owner) == CUDA_SUCCESS && owner == device;
  return isOnThisGpu && greenOwnerOf(stream) ? current : primary;
}

CUcontext PrimaryContext::greenContextOf(CUstream stream) {
  ContextScope scope(forWorkIn(stream));
  // Some queries of a stream end its capture. This one doesn't, and it settles the usual case.
  if (CUcontext owner = nullptr;
      driver().cuStreamGetCtx(stream, &owner) == CUDA_SUCCESS && owner == handle.peek())
    return nullptr;
  CUcontext context = nullptr;
  if (CUgreenCtx green = greenOwnerOf(stream))
    check(driver().cuCtxFromGreenCtx(&context, green), "query the stream's context");
  return context;
}

int PrimaryContext::multiprocessorsOf(CUcontext green) const {
  // Under MIG and MPS the attribute counts only this process's share.
  if (!green)
    return attributeOf(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  CUdevResource resource = {};
  check(driver().cuCtxGetDevResource(green, &resource, CU_DEV_RESOURCE_TYPE_SM),
        "query the stream's context");
  return int(resource.sm.smCount);
}

uint64_t idOf(CUcontext context) {
  unsigned long long id = 0;
  check(driver().cuCtxGetId(context, &id), "identify a context");
  return id;
}

int attributeOf(CUdevice device, CUdevice_attribute attribute) {
  int value = 0;
  check(driver().cuDeviceGetAttribute(&value, attribute, device), "query a GPU");
  return value;
}

ContextScope::ContextScope(CUcontext context) {
  CUcontext current = nullptr;
  if (driver().cuCtxGetCurrent(&current) == CUDA_SUCCESS && current != context)
    isPushed = driver().cuCtxPushCurrent(context) == CUDA_SUCCESS;
}

ContextScope::~ContextScope() {
  CUcontext popped = nullptr;
  if (isPushed)
    driver().cuCtxPopCurrent(&popped);
}

SetupScope::SetupScope(CUcontext context) : scope(context) {
  driver().cuThreadExchangeStreamCaptureMode(&mode);
}

SetupScope::~SetupScope() { driver().cuThreadExchangeStreamCaptureMode(&mode); }

} // namespace solder::runtime::cuda
