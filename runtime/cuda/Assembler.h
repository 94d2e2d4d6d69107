#pragma once

#include "runtime/Plan.h"
#include "runtime/cuda/Context.h"

namespace solder::runtime::cuda {

/// The cubin that the driver's compiler makes of `ptx`, for the context's GPU.
std::string assemblePtx(PrimaryContext &context, const std::string &ptx);

/// Removes `.reqntid` from each kernel that has no `.minnctapersm`, and gives those kernels' names
/// and threads.
std::vector<Launch> removeLoneBlockSizes(std::string &ptx);

} // namespace solder::runtime::cuda
