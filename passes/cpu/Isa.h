#pragma once

#include "passes/analysis/Sizes.h"
#include "runtime/host/Features.h"

namespace solder::cpu {

inline constexpr int kCacheLineBytes = 64;

/// What the passes know of the processor. With every flag false, the code that they emit is
/// portable to any target with 16-byte vectors.
struct Isa {
  explicit Isa(mlir::ModuleOp module) {
    const std::string features = targetOf(module).hostFeatures;
    const auto has = [&](const char *name) { return runtime::host::hasFeature(features, name); };
    isX86 = has("sse2");
    hasFma = has("fma");
    hasAvx2 = has("avx2");
    hasAvx512 = has("avx512f") && has("avx512bw") && has("avx512dq") && has("avx512vl");
    hasBf16 = hasAvx512 && has("avx512bf16");
  }

  int registerBytes() const { return hasAvx512 ? 64 : 16 << int(hasAvx2); }
  /// Whether loads and stores of such elements can be masked lane by lane.
  bool masks(int elementBytes) const { return hasAvx512 || (hasAvx2 && elementBytes >= 4); }

  bool isX86, hasFma, hasAvx2, hasAvx512, hasBf16;
};

} // namespace solder::cpu
