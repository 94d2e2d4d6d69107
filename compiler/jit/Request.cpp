#include "compiler/jit/Request.h"
#include "runtime/exec/Matching.h"

#include <solder/error.h>

#include <array>

namespace solder::jit {
namespace {

struct Gpu {
  int capability;
  const char *model;
  int multiprocessors, threadsPerMultiprocessor, sharedKiB, l2MiB, maxClusterBlocks;
};

constexpr std::array<Gpu, 6> kGpus = {{
    {80, "NVIDIA A100-SXM4-80GB", 108, 2048, 164, 40, 1},
    {86, "NVIDIA A10", 72, 1536, 100, 6, 1},
    {89, "NVIDIA L40S", 142, 1536, 100, 96, 1},
    {90, "NVIDIA H100 80GB HBM3", 132, 2048, 228, 50, 16},
    {100, "NVIDIA B200", 148, 2048, 228, 126, 16},
    {120, "NVIDIA GeForce RTX 5090", 170, 1536, 100, 96, 8},
}};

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
  std::string known;
  for (const Gpu &gpu : kGpus) {
    std::string name = "sm_" + std::to_string(gpu.capability);
    (known += known.empty() ? "" : ", ") += name;
    if (name == architecture)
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
  throw Error("unknown architecture '" + std::string(architecture) + "'; the known ones are " +
              known);
}

} // namespace solder::jit
