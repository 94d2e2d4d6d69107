#pragma once

#include <cstddef>
#include <cstdint>

namespace solder::runtime {

/// What the process has done so far.
struct Counters {
  int64_t compilations = 0;   ///< Runs of the code generator.
  int64_t memoryHits = 0;     ///< Plans that a program found in the process's cache.
  int64_t diskHits = 0;       ///< Plans read from the disk cache.
  int64_t launches = 0;       ///< Kernel launches.
  int64_t allocations = 0;    ///< Of device memory, for tensors and workspaces.
  int64_t bytesAllocated = 0; ///< Their sum.
  int64_t bytesInUse = 0;     ///< What has not been freed.
};

Counters counters();

/// Adds to one of the process's counters. Cheap enough for a warm call.
void count(int64_t Counters::*counter, int64_t amount = 1);
void countAllocation(const void *memory, size_t bytes);
void countRelease(const void *memory) noexcept;

} // namespace solder::runtime
