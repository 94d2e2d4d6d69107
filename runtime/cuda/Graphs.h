#pragma once

// CUDA graphs that the host captures, and what they keep alive.

#include "runtime/Device.h"
#include "runtime/cuda/Context.h"

namespace solder::runtime::cuda {

Capture captureIn(PrimaryContext &context, CUstream stream);

/// Holds `object` until the graph and all that was made from it are destroyed and have finished.
void holdInGraph(PrimaryContext &context, CUgraph graph, std::shared_ptr<const void> object);

/// Drops what destroyed graphs held. The driver tells of them on a thread that must not call it, so
/// the objects wait for a call that may be slow.
void releaseWhatGraphsHeld();

} // namespace solder::runtime::cuda
