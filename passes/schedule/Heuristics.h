#pragma once

// What the default schedules are built from. The aim throughout is enough 16-byte loads in flight
// on every multiprocessor, with each byte read once.

#include "dialects/kernel/KernelOps.h"
#include "passes/schedule/Scheduler.h"

namespace solder::schedule {

using Keep = Schedule::Keep;
using Lanes = Schedule::Lanes;

/// The bytes that one thread should have in flight in a reduction.
inline constexpr int kBytesInFlight = 64;
/// The threads that a multiprocessor holds when each has 64 registers.
inline constexpr int kResidentThreads = 1024;

/// The largest cluster that every GPU with clusters can run.
inline constexpr int kPortableCluster = 8;

inline int ceilPow2(int64_t x) {
  return int(llvm::PowerOf2Ceil(std::clamp<int64_t>(x, 1, 1 << 30)));
}
inline int floorPow2(int64_t x) {
  return int(llvm::bit_floor(uint64_t(std::clamp<int64_t>(x, 1, 1 << 30))));
}

} // namespace solder::schedule
