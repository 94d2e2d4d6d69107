#include "runtime/cuda/Driver.h"

#include <solder/error.h>

#include <dlfcn.h>

namespace solder::runtime::cuda {
namespace {

std::string describe(const Driver &cu, CUresult result) {
  const char *name = nullptr, *text = nullptr;
  cu.cuGetErrorName(result, &name);
  cu.cuGetErrorString(result, &text);
  return std::string(text ? text : "unknown error") + " (" +
         (name ? name : std::to_string(result)) + ")";
}

Driver load() {
  Driver cu;
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    cu.problem = "NVIDIA's driver (libcuda.so.1) is not installed";
    return cu;
  }
  auto find = [&]<typename Function>(Function &function, const std::string &name) {
    function = reinterpret_cast<Function>(dlsym(library, name.c_str()));
    if (!function)
      cu.problem = "NVIDIA's driver lacks " + name + "; Solder needs one for CUDA 12.0 or later";
  };
#define SOLDER_QUOTE(name) #name
#define SOLDER_FIND(name) find(cu.name, SOLDER_QUOTE(name));
  SOLDER_DRIVER_FUNCTIONS(SOLDER_FIND)
#define SOLDER_FIND_LATER(name)                                                                    \
  cu.name = reinterpret_cast<decltype(cu.name)>(dlsym(library, SOLDER_QUOTE(name)));
  SOLDER_LATER_DRIVER_FUNCTIONS(SOLDER_FIND_LATER)
  find(cu.ctxGetDevice, "cuCtxGetDevice");
  find(cu.ctxSynchronize, "cuCtxSynchronize");
  find(cu.eventElapsedTime, "cuEventElapsedTime");
  find(cu.streamGetCaptureInfo, "cuStreamGetCaptureInfo_v2");
  if (!cu.problem.empty())
    return cu;
  if (CUresult result = cu.cuInit(0); result != CUDA_SUCCESS)
    cu.problem = "NVIDIA's driver did not start: " + describe(cu, result);
  return cu;
}

} // namespace

const Driver &driver() {
  static const auto *instance = new Driver(load());
  return *instance;
}

void fail(CUresult result, const char *action, const std::string &details) {
  throw Error(std::string("cannot ") + action + ": " + describe(driver(), result) +
              (details.empty() ? "" : "\n" + details));
}

} // namespace solder::runtime::cuda
