// Loading and launching kernels.

#include "runtime/cuda/Modules.h"

#include <solder/error.h>

#include <array>
#include <limits>

namespace solder::runtime::cuda {
namespace {

constexpr int kPortableClusterBlocks = 8;
/// A kernel's parameters may fill 4 KiB.
constexpr size_t kMaxArguments = 512;

class CudaKernel final : public Kernel {
public:
  CudaKernel(CUcontext context, CUfunction function, const Launch &launch)
      : context(context), function(function), threads(launch.threads),
        sharedBytes(unsigned(launch.sharedBytes)) {
    if (launch.arguments.size() > kMaxArguments)
      throw Error("kernel " + launch.entry + " has more than " + std::to_string(kMaxArguments) +
                  " parameters");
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
  }

  void launch(int64_t blocks, std::span<const uint64_t> arguments, Stream stream) const override {
    if (blocks > std::numeric_limits<int32_t>::max())
      throw Error("cannot launch " + std::to_string(blocks) + " blocks: CUDA's limit is 2^31 - 1");
    std::array<void *, kMaxArguments> parameters; // NOLINT(*-member-init): only a few are read.
    for (size_t i = 0; i < arguments.size(); ++i)
      parameters[i] = const_cast<uint64_t *>(&arguments[i]);
    ContextScope scope(context);
    check(enqueue(unsigned(blocks), parameters.data(), static_cast<CUstream>(stream)),
          "launch a kernel");
  }

private:
  CUlaunchAttributeValue &addAttribute(CUlaunchAttributeID id) {
    attributes[attributeCount].id = id;
    return attributes[attributeCount++].value;
  }

  CUresult enqueue(unsigned blocks, void **parameters, CUstream stream) const {
    if (attributeCount == 0)
      return driver().cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, sharedBytes, stream,
                                     parameters, nullptr);
    CUlaunchConfig config = {
        blocks,        1,      1,
        threads,       1,      1,
        sharedBytes,   stream, const_cast<CUlaunchAttribute *>(attributes.data()),
        attributeCount};
    return driver().cuLaunchKernelEx(&config, function, parameters, nullptr);
  }

  CUcontext context;
  CUfunction function;
  unsigned threads, sharedBytes;
  std::array<CUlaunchAttribute, 2> attributes = {};
  unsigned attributeCount = 0;
};

class CudaModule final : public LoadedModule {
public:
  CudaModule(CUcontext context, const Module &module) : context(context) {
    SetupScope scope(context);
    ErrorLog log;
    log.check(driver().cuModuleLoadDataEx(&handle, module.bytes.c_str(), log.options.size(),
                                          log.options.data(), log.values.data()),
              "load a module");
  }

  ~CudaModule() override {
    SetupScope scope(context);
    driver().cuModuleUnload(handle);
  }

  std::unique_ptr<Kernel> kernel(const Launch &launch) override {
    SetupScope scope(context);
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
  CUcontext context;
  CUmodule handle = nullptr;
};

} // namespace

std::unique_ptr<LoadedModule> loadModule(CUcontext context, const Module &module) {
  if (module.format == Module::Format::hostImage)
    throw Error("cannot load host code on a GPU");
  return std::make_unique<CudaModule>(context, module);
}

} // namespace solder::runtime::cuda
