#pragma once

// The part of an inference engine that isn't Solder: memory, a stream, matrix products and graphs.

#include "example.h"

#include <cstdint>
#include <cstring>

class Engine {
public:
  virtual ~Engine() = default;
  /// Memory that lasts as long as the engine.
  virtual void *allocate(std::size_t bytes) = 0;
  virtual void *stream() = 0;
  /// out[m, n] = a[m, k] * transpose(b[n, k]), all in bf16.
  virtual void multiply(void *out, const void *a, const void *b, int m, int n, int k) = 0;
  /// Records `work` in a graph, and launches the graph. False if there are no graphs here.
  virtual bool replay(const std::function<void()> & /*work*/) { return false; }
};

class HostEngine : public Engine {
public:
  void *allocate(std::size_t bytes) override { return blocks.emplace_back(bytes).data(); }
  void *stream() override { return nullptr; }

  void multiply(void *out, const void *a, const void *b, int m, int n, int k) override {
    for (int i = 0; i < m * n; ++i) {
      float total = 0;
      for (int j = 0; j < k; ++j)
        total += load(a, i / n * k + j) * load(b, i % n * k + j);
      std::uint32_t bits = 0;
      std::memcpy(&bits, &total, sizeof bits);
      static_cast<std::uint16_t *>(out)[i] = std::uint16_t((bits + 0x8000) >> 16);
    }
  }

private:
  static float load(const void *bf16, int index) {
    std::uint32_t bits = std::uint32_t(static_cast<const std::uint16_t *>(bf16)[index]) << 16;
    float value = 0;
    std::memcpy(&value, &bits, sizeof value);
    return value;
  }

  std::vector<std::vector<char>> blocks;
};

#ifdef EXAMPLE_HAS_CUBLAS
#include <cublas_v2.h>
#include <cuda_runtime.h>

class CudaEngine : public Engine {
public:
  explicit CudaEngine(int index) {
    check(cudaSetDevice(index));
    check(cudaStreamCreateWithFlags(&queue, cudaStreamNonBlocking));
    check(cublasCreate(&blas));
    check(cublasSetStream(blas, queue));
  }
  ~CudaEngine() override {
    for (void *block : blocks)
      cudaFree(block);
    cublasDestroy(blas);
    cudaStreamDestroy(queue);
  }

  void *allocate(std::size_t bytes) override {
    check(cudaMalloc(&blocks.emplace_back(), bytes));
    return blocks.back();
  }
  void *stream() override { return queue; }

  void multiply(void *out, const void *a, const void *b, int m, int n, int k) override {
    const float one = 1, zero = 0;
    check(cublasGemmEx(blas, CUBLAS_OP_T, CUBLAS_OP_N, n, m, k, &one, b, CUDA_R_16BF, k, a,
                       CUDA_R_16BF, k, &zero, out, CUDA_R_16BF, n, CUBLAS_COMPUTE_32F,
                       CUBLAS_GEMM_DEFAULT));
  }

  bool replay(const std::function<void()> &work) override {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    check(cudaStreamBeginCapture(queue, cudaStreamCaptureModeGlobal));
    work();
    check(cudaStreamEndCapture(queue, &graph));
    check(cudaGraphInstantiate(&executable, graph, 0));
    check(cudaGraphDestroy(graph));
    check(cudaGraphLaunch(executable, queue));
    check(cudaStreamSynchronize(queue));
    check(cudaGraphExecDestroy(executable));
    return true;
  }

private:
  static void check(cudaError_t error) { require(error == cudaSuccess, cudaGetErrorString(error)); }
  static void check(cublasStatus_t status) {
    require(status == CUBLAS_STATUS_SUCCESS, cublasGetStatusString(status));
  }

  cudaStream_t queue = nullptr;
  cublasHandle_t blas = nullptr;
  std::vector<void *> blocks;
};
#endif

inline std::unique_ptr<Engine> makeEngine(solder::Device device) {
  if (device.is_host())
    return std::make_unique<HostEngine>();
#ifdef EXAMPLE_HAS_CUBLAS
  return std::make_unique<CudaEngine>(std::stoi(device.name().substr(std::strlen("cuda:"))));
#else
  throw Skipped("this was built without a CUDA toolkit, so it has no cuBLAS");
#endif
}
