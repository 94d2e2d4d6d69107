#pragma once

#include "compiler/trace/Trace.h"
#include "tools/solder/Commands.h"
#include "tools/solder/HostTensor.h"

namespace solder::cli {

/// One tensor for each of the trace's inputs: what --input gives, else random values. The files'
/// shapes and --size decide the symbolic sizes.
std::vector<HostTensor> gatherInputs(const trace::Trace &trace, const Settings &settings);
/// The same for a plan file, which doesn't say which integers are indices, nor into what. If any
/// are, all random ones are 0 or 1.
std::vector<HostTensor> gatherInputs(const runtime::Signature &signature, bool takesIndices,
                                     const Settings &settings);

} // namespace solder::cli
