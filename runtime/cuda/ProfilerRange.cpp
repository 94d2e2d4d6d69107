#include "runtime/cuda/ProfilerRange.h"

#include <nvtx3/nvToolsExt.h>

namespace solder::runtime {

void ProfilerRange::open(const std::string &label) { nvtxRangePushA(label.c_str()); }
void ProfilerRange::close() { nvtxRangePop(); }

} // namespace solder::runtime
