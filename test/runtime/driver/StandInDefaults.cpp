// The driver's functions that StandInDriver.cpp doesn't define succeed, and do nothing.

#include "runtime/cuda/Driver.h"

#define SOLDER_QUOTE(name) #name
#define SOLDER_SUCCEED(name)                                                                       \
  [[gnu::weak, gnu::visibility("default")]] CUresult name##Succeeds() asm(SOLDER_QUOTE(name));     \
  CUresult name##Succeeds() { return CUDA_SUCCESS; }

SOLDER_DRIVER_FUNCTIONS(SOLDER_SUCCEED)
SOLDER_SUCCEED(cuCtxGetDevice)
SOLDER_SUCCEED(cuCtxSynchronize)
[[gnu::visibility("default")]] CUresult elapsedTime() asm("cuEventElapsedTime");
CUresult elapsedTime() { return CUDA_SUCCESS; }
