#pragma once

#include "runtime/Device.h"
#include "runtime/cuda/Context.h"

namespace solder::runtime::cuda {

/// A CUDA graph that runs the steps in order, in the primary context.
std::unique_ptr<Recording> recordGraph(PrimaryContext &context, std::span<const Step> steps);

} // namespace solder::runtime::cuda
