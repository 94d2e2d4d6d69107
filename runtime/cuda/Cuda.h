#pragma once

// What the rest of the runtime knows of CUDA. It needs no cuda.h.

#include "runtime/Device.h"

namespace solder::runtime::cuda {

/// The indices of the GPUs that Solder supports. Empty without a working driver.
std::vector<int> usableDevices();

/// That of the GPU which the memory was allocated for. Throws if the driver doesn't know it.
int indexHolding(const void *memory);

/// Throws, saying why, if there is no such GPU or Solder doesn't support it.
std::unique_ptr<Device> createDevice(int index);

} // namespace solder::runtime::cuda
