#pragma once

// What a trace may hold. The limits lie far above real use, and keep a refusal quick.

#include <cstddef>
#include <cstdint>

namespace solder::trace {

inline constexpr size_t kMaxRank = 16;
/// Of a tensor, and of each of its sizes.
inline constexpr int64_t kMaxElements = int64_t(1) << 48;
/// Inputs, ops and constants.
inline constexpr size_t kMaxNodes = 2'000'000;
inline constexpr size_t kMaxSymbols = 4096;
/// The tensors that one scan carries, and the ops of its combiner.
inline constexpr size_t kMaxScanMembers = 16, kMaxCombinerOps = 512;
/// The symbols and operations in one size, and how many of those may be a min or a max.
inline constexpr int kMaxSizeParts = 256;
inline constexpr int kMaxSizeExtrema = 16;
inline constexpr size_t kMaxNameBytes = 1024;
inline constexpr size_t kMaxJsonBytes = size_t(256) << 20;
inline constexpr size_t kMaxJsonDepth = 32;

} // namespace solder::trace
