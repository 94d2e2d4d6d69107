#include "compiler/jit/Request.h"
#include "runtime/exec/Matching.h"

#include <solder/error.h>

#include <algorithm>
#include <array>
#include <charconv>

namespace solder::jit {
namespace {

struct Gpu {
  int capability;
  const char *model;
  int multiprocessors, threadsPerMultiprocessor, sharedKiB, l2MiB, maxClusterBlocks;
};

/// What a block may have on every architecture.
constexpr int64_t kPortableSharedBytes = 99 << 10;

constexpr std::array<Gpu, 10> kGpus = {{
    {80, "NVIDIA A100-SXM4-80GB", 108, 2048, 164, 40, 1},
    {86, "NVIDIA A10", 72, 1536, 100, 6, 1},
    {87, "NVIDIA Jetson AGX Orin", 16, 1536, 164, 4, 1},
    {89, "NVIDIA L40S", 142, 1536, 100, 96, 1},
    {90, "NVIDIA H100 80GB HBM3", 132, 2048, 228, 50, 16},
    {100, "NVIDIA B200", 148, 2048, 228, 126, 16},
    {103, "NVIDIA B300", 148, 2048, 228, 126, 16},
    {110, "NVIDIA Jetson Thor", 20, 1536, 228, 32, 8},
    {120, "NVIDIA GeForce RTX 5090", 170, 1536, 100, 96, 8},
    {121, "NVIDIA GB10", 48, 1536, 100, 24, 8},
}};

/// The NN of "sm_NN". A letter after it, as in sm_90a, only adds instructions that Solder can skip.
int capabilityOf(std::string_view architecture) {
  std::string_view name = architecture;
  if (name.ends_with('a') || name.ends_with('f'))
    name.remove_suffix(1);
  int capability = 0;
  if (name.starts_with("sm_") &&
      std::from_chars(name.begin() + 3, name.end(), capability).ptr == name.end() &&
      capability >= kGpus[0].capability)
    return capability;
  throw Error("unknown architecture '" + std::string(architecture) +
              "'; give sm_80 or a later one, such as sm_90");
}

Gpu gpuFor(int capability) {
  const auto *known = std::ranges::find(kGpus, capability, &Gpu::capability);
  if (known != kGpus.end())
    return *known;
  // Limits that every architecture so far has reached.
  return {capability, "NVIDIA GPU", 48, 1536, 100, 24, capability >= 90 ? 8 : 1};
}

} // namespace

codegen::Request makeRequest(const trace::Trace &trace, const runtime::Target &target,
                             const runtime::Operands &operands, const CompileOptions &options) {
  codegen::Request request = {.trace = &trace, .target = target, .options = options};
  request.arrangement = runtime::deriveArrangement(operands, request.symbols);
  return request;
}

codegen::Request makeRequest(const trace::Trace &trace, const runtime::Target &target,
                             runtime::Views inputs, runtime::Views outputs,
                             const CompileOptions &options) {
  runtime::Operands operands(trace.signature);
  operands.update(inputs, outputs, runtime::Operands::Use::describe);
  return makeRequest(trace, target, operands, options);
}

codegen::Request makeRequest(const trace::Trace &trace, const runtime::Target &target,
                             std::span<const int64_t> sizes, const CompileOptions &options) {
  const runtime::Signature &signature = trace.signature;
  if (sizes.size() != signature.symbols.size())
    throw Error("the program has " + std::to_string(signature.symbols.size()) +
                " symbolic size(s), but " + std::to_string(sizes.size()) + " were given");
  std::vector<std::vector<int64_t>> shapes;
  std::vector<runtime::TensorView> inputs;
  shapes.reserve(signature.inputs.size());
  for (const runtime::Parameter &input : signature.inputs) {
    shapes.push_back(runtime::evaluateShape(input, sizes));
    inputs.push_back({nullptr, input.dtype, int(input.shape.size()), shapes.back().data()});
  }
  return makeRequest(trace, target, inputs, {}, options);
}

runtime::Target targetFor(std::string_view architecture) {
  Gpu gpu = gpuFor(capabilityOf(architecture));
  return {.model = gpu.model,
          .computeCapability = gpu.capability,
          .multiprocessors = gpu.multiprocessors,
          .threadsPerMultiprocessor = gpu.threadsPerMultiprocessor,
          .sharedBytesPerMultiprocessor = int64_t(gpu.sharedKiB) << 10,
          // The system keeps 1 KiB of each block's share.
          .sharedBytesPerBlock = int64_t(gpu.sharedKiB - 1) << 10,
          .l2Bytes = int64_t(gpu.l2MiB) << 20,
          .maxClusterBlocks = gpu.maxClusterBlocks};
}

runtime::Target portable(runtime::Target target) {
  target.sharedBytesPerBlock = std::min(target.sharedBytesPerBlock, kPortableSharedBytes);
  target.maxClusterBlocks = 1;
  target.hasCooperativeLaunch = false;
  return target;
}

bool isPortable(const runtime::Plan &plan) {
  return std::ranges::all_of(plan.launches, [](const runtime::Launch &launch) {
    return launch.clusterBlocks == 1 && !launch.isCooperative &&
           launch.sharedBytes <= kPortableSharedBytes;
  });
}

} // namespace solder::jit
