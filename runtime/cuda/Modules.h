#pragma once

#include "runtime/Device.h"
#include "runtime/cuda/Context.h"

namespace solder::runtime::cuda {

std::unique_ptr<LoadedModule> loadModule(PrimaryContext &context, const Module &module);

} // namespace solder::runtime::cuda
