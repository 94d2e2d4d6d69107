#pragma once

#include "runtime/host/Image.h"

namespace solder::runtime::host {

/// What every image may call: the C math and memory functions, and the conversions that LLVM
/// expects of a compiler's runtime. Stored plans name these, so none is ever removed.
std::span<const Import> standardImports();

} // namespace solder::runtime::host
