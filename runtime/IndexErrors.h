#pragma once

// How an index out of range gets from a kernel to the thread that launched it.
//
// Each thread has a flag for each device, which its kernels raise and its later calls look at. The
// flag of a thread that has ended, and a graph's, which any thread may launch, also answer to any
// wait on their stream. A flag that is still raised at exit is reported on standard error.

#include "runtime/Device.h"

namespace solder::runtime {

/// The address of the `FaultRecord` that the kernels which this thread now puts in `stream` raise.
uint64_t errorFlagFor(Device &device, Stream stream, bool isCapturing);

/// Throws `Error`, once, if a kernel of this thread's has met an index out of range. Doesn't wait.
void reportIndexErrors();
/// The same after a wait on `stream`, which also covers its graphs and the threads that have ended.
void reportIndexErrors(Device &device, Stream stream);

} // namespace solder::runtime
