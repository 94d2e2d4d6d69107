#pragma once

// How tiles lie in shared memory, as TileOps.td describes it.

#include <cstdint>

namespace solder::runtime::sim {

inline constexpr int64_t kLineBytes = 128, kChunkBytes = 16, kPanelAlignment = 1024;

/// Where a byte of a panel really lies.
inline int64_t swizzled(int64_t byte) { return byte ^ byte / kLineBytes % 8 * kChunkBytes; }

} // namespace solder::runtime::sim
