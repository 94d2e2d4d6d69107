#pragma once

#include "compiler/trace/Trace.h"
#include "tools/solder/Commands.h"
#include "tools/solder/HostTensor.h"

namespace solder::cli {

/// One tensor for each of the trace's inputs: what --input gives, else random values. The files'
/// shapes and --size decide the symbolic sizes.
std::vector<HostTensor> gatherInputs(const trace::Trace &trace, const Settings &settings);

} // namespace solder::cli
