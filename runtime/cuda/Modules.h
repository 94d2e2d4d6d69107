#pragma once

#include "runtime/Device.h"
#include "runtime/cuda/Driver.h"

namespace solder::runtime::cuda {

/// The cubin that the driver's compiler makes of `ptx`, for the context's GPU.
std::string assemblePtx(CUcontext context, const std::string &ptx);

std::unique_ptr<LoadedModule> loadModule(CUcontext context, const Module &module);

} // namespace solder::runtime::cuda
