#pragma once

// What a program that embeds Solder does with CUDA by itself, on the first GPU.

#include <cuda.h>

#include <chrono>
#include <functional>
#include <stdexcept>
#include <string>
#include <thread>

#include <dlfcn.h>

namespace solder::runtime::test {

inline void *driverFunction(const char *name) {
  static void *library = dlopen("libcuda.so.1", RTLD_NOW);
  return dlsym(library, name);
}

template <typename... Args> void callDriver(const char *name, Args... args) {
  if (CUresult result = reinterpret_cast<CUresult (*)(Args...)>(driverFunction(name))(args...))
    throw std::runtime_error(name + (" failed with " + std::to_string(result)));
}

/// Makes the primary context current while it lives.
class HostContext {
public:
  HostContext() {
    callDriver("cuDevicePrimaryCtxRetain", &context, 0);
    callDriver("cuCtxPushCurrent_v2", context);
  }
  HostContext(const HostContext &) = delete;
  ~HostContext() { callDriver("cuCtxPopCurrent_v2", &context); }

private:
  CUcontext context = nullptr;
};

class HostStream {
public:
  HostStream() { callDriver("cuStreamCreate", &stream, unsigned(CU_STREAM_NON_BLOCKING)); }
  HostStream(const HostStream &) = delete;
  ~HostStream() { callDriver("cuStreamDestroy_v2", stream); }
  operator void *() const { return stream; } // NOLINT(google-explicit-constructor)

private:
  void *stream = nullptr;
};

/// Holds the stream's later work back for long enough that a missing order would show.
inline void delay(void *stream) {
  CUhostFn sleep = [](void *) { std::this_thread::sleep_for(std::chrono::milliseconds(200)); };
  callDriver("cuLaunchHostFunc", stream, sleep, nullptr);
}

/// What `work` puts in the stream, captured in the strictest mode.
class HostGraph {
public:
  HostGraph(void *stream, const std::function<void()> &work) {
    CUgraph graph = nullptr;
    callDriver("cuStreamBeginCapture_v2", stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    work();
    callDriver("cuStreamEndCapture", stream, &graph);
    callDriver("cuGraphInstantiateWithFlags", &executable, graph, 0ULL);
    callDriver("cuGraphDestroy", graph);
  }
  HostGraph(const HostGraph &) = delete;
  ~HostGraph() { callDriver("cuGraphExecDestroy", executable); }

  void launch(void *stream) const { callDriver("cuGraphLaunch", executable, stream); }

private:
  CUgraphExec executable = nullptr;
};

/// Some of the GPU's multiprocessors, and a stream that runs on them.
class GreenContext {
public:
  static bool isSupported() { return driverFunction("cuGreenCtxStreamCreate") != nullptr; }

  explicit GreenContext(unsigned multiprocessors) {
    CUdevResource all = {}, part = {}, rest = {};
    CUdevResourceDesc description = nullptr;
    unsigned groups = 1;
    callDriver("cuDeviceGetDevResource", 0, &all, CU_DEV_RESOURCE_TYPE_SM);
    callDriver("cuDevSmResourceSplitByCount", &part, &groups, &all, &rest, 0U, multiprocessors);
    callDriver("cuDevResourceGenerateDesc", &description, &part, 1U);
    callDriver("cuGreenCtxCreate", &green, description, 0, unsigned(CU_GREEN_CTX_DEFAULT_STREAM));
    callDriver("cuGreenCtxStreamCreate", &own, green, unsigned(CU_STREAM_NON_BLOCKING), 0);
  }
  GreenContext(const GreenContext &) = delete;
  ~GreenContext() {
    callDriver("cuStreamDestroy_v2", own);
    callDriver("cuGreenCtxDestroy", green);
  }

  void *stream() const { return own; }
  CUcontext context() const {
    CUcontext converted = nullptr;
    callDriver("cuCtxFromGreenCtx", &converted, green);
    return converted;
  }

private:
  CUgreenCtx green = nullptr;
  void *own = nullptr;
};

} // namespace solder::runtime::test
