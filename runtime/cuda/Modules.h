#pragma once

#include "runtime/Device.h"
#include "runtime/cuda/Driver.h"

namespace solder::runtime::cuda {

std::unique_ptr<LoadedModule> loadModule(CUcontext context, const Module &module);

} // namespace solder::runtime::cuda
